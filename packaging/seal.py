"""Makes one executable of the frozen folder: launcher/unpack.c with the folder inside.

Usage: seal.py FOLDER OUTPUT. The folder is a section of the program and not a tail on it, so a
code signature covers it. It is unpacked under a name that changes with any byte of it.
"""

import hashlib
import json
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

_SOURCES = Path(__file__).resolve().parent / "launcher"
_LINUX = sys.platform == "linux"
_SECTION = ".rodata" if _LINUX else "__TEXT,__const"
_CONTENTS = """\
#define FOLDER "{folder}"
static const struct entry ENTRIES[] = {{
{entries}
}};
extern const unsigned char payload[] __asm__("payload");
__asm__(".pushsection {section}\\n.globl payload\\npayload:\\n"
        ".incbin \\"payload.bin\\"\\n.popsection");
"""


def compile_c(source: str, output: Path, work: Path, *flags: str) -> None:
    platform = ["-static", "-s"] if _LINUX else ["-mmacosx-version-min=11.0"]
    command = [os.environ.get("CC", "cc"), "-O2", "-Wall", "-Wextra", "-I.", *platform]
    subprocess.run([*command, "-o", output, _SOURCES / source, *flags], cwd=work, check=True)
    output.chmod(0o755)
    if not _LINUX:
        subprocess.run(["codesign", "--force", "--sign", "-", output], check=True)


def members(folder: Path) -> Iterator[tuple[str, str, bytes]]:
    """Each path, with its kind and content."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            yield name, "LINK", os.fsencode(os.readlink(path))
        elif path.is_file():
            yield name, "PROGRAM" if path.stat().st_mode & 0o100 else "DATA", path.read_bytes()


def pack(folder: Path, work: Path) -> None:
    entries, digest = [], hashlib.sha256()
    with open(work / "payload.bin", "wb") as payload:
        for name, kind, content in members(folder):
            packed, text = zlib.compress(content), json.dumps(name, ensure_ascii=False)
            entries.append(f"{{{text}, {kind}, {len(content)}, {payload.tell()}, {len(packed)}}},")
            payload.write(packed)
            digest.update(entries[-1].encode() + packed)
    name = digest.hexdigest()[:20]
    contents = _CONTENTS.format(folder=name, entries="\n".join(entries), section=_SECTION)
    (work / "contents.h").write_text(contents, encoding="utf-8")


def main() -> None:
    folder, output = (Path(path).resolve() for path in sys.argv[1:])
    work = folder.parent
    loader = [f'-DLOADER="{path.name}"' for path in folder.glob("ld-*.so.*")]
    compile_c("enter.c", folder / "agentrun", work, *loader)
    pack(folder, work)
    compile_c("unpack.c", output, work, "-lz")


if __name__ == "__main__":
    main()
