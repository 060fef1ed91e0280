"""A fault in a plugin's `private.txt` would expose its keys, so it rejects every run."""

import random

import pytest

from agentrun.errors import Rejected
from agentrun.loading import runtime_secrets
from support.fakes import RUN, fake_claude

LINES = ["path ~/.odd", "path $ODD_HOME", "path $ODD/my files", "key ODD_KEY", "marker ODD_*"]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Read a package's file in this process, and return what it adds to the bundled ones."""
    (tmp_path / "odd_package").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    bundled = runtime_secrets.read_all()

    def read(data):
        (tmp_path / "odd_package/private.txt").write_bytes(data)
        found = runtime_secrets.read_all("odd_package")
        return [set(new) - set(old) for new, old in zip(found, bundled, strict=True)]

    return read


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"# caf\xe9", "not UTF-8"),
        (b"kye ODD_KEY", "must start with path, key or marker"),
        (b"keys ODD_KEY", "did you mean 'key'"),
        (b"key", "one variable name"),
        (b"key ODD_KEY OTHER", "one variable name"),
        (b'key "ODD_KEY"', "one variable name"),
        (b"marker *", "one variable name"),
        (b"path .odd", "starts with ~/ or $"),
        (b"path ${ODD}/x", "starts with ~/ or $"),
        (b"path ~/.odd # its login", "one path"),
        (b"path ~/a\0b", "one path"),
    ],
)
def test_a_faulty_line_is_rejected_with_its_place(read, line, cause):
    with pytest.raises(Rejected, match=r"odd_package/private\.txt, line 3: ") as raised:
        read(b"key FINE\r\n\r\n" + line + b"\r\nkey LATER\r\n")
    assert cause in str(raised.value)


@pytest.mark.parametrize("seed", range(20))
def test_a_file_reads_the_same_however_it_was_saved(read, seed):
    pick = random.Random(seed).choice
    text = pick(["", "\ufeff"])
    for line in LINES:
        line = pick(["", "  "]) + line.replace(" ", pick([" ", "\t", "   "]), 1) + pick(["", " "])
        text += pick(["", "\n", "# café\n", " \t\n"]) + line + "\n"
    paths = {"~/.odd", "$ODD_HOME", "$ODD/my files"}
    saved = text.replace("\n", pick(["\n", "\r\n", "\r"])).encode()
    assert read(saved) == [paths, {"ODD_KEY"}, {"ODD_*"}]


@pytest.mark.parametrize("fault", ["latin-1", "misspelt", "folder", "dangling link"])
def test_no_other_runtime_or_command_starts(cli, install, fault):
    install(private=b"# caf\xe9\n" if fault == "latin-1" else b"kee ODD_KEY\n")
    file = cli.root / "plugins/stranger/private.txt"
    if fault in ("folder", "dangling link"):
        file.unlink()
        file.mkdir() if fault == "folder" else file.symlink_to("gone")
    fake_claude(cli)
    done = cli.run(*RUN)
    assert str(file) in done.rejection() and done.end["failure"] == "incompatible"
    assert str(file) in cli.sh("touch started").expect(2).stderr
    assert list(cli.cwd.iterdir()) == []
