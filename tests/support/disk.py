"""A small disk that only one command sees. Linux only."""


def on_small_disk(folder, kib, *, before=":", after=":"):
    """The words to put before a command. The shell commands run on that disk too."""
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(kib << 10), "--tmpfs", str(folder)]
    return [*disk, "sh", "-c", f'{before}; "$@"; code=$?; {after}; exit $code', "sh"]
