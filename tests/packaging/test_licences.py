"""The licence file holds every package's text, and the build refuses what may not be shipped."""

import json
import shutil
import sys

import pytest

from support.programs import ROOT

MIT = "License-Expression: MIT"


@pytest.fixture
def package(cli):
    def add(name, fields=MIT, text=b"You may.", version="1.0", file="licenses/LICENSE"):
        info = f"{name}-{version}.dist-info"
        cli.write(f"site/{info}/METADATA", f"Name: {name}\nVersion: {version}\n{fields}\n")
        cli.write(f"site/{info}/RECORD", f"{info}/METADATA,,\n{info}/{file},,\n")
        if text is not None:
            cli.write(f"site/{info}/{file}", text)

    return add


@pytest.fixture
def licenses(cli):
    def run(action, *more):
        args = ["-B", ROOT / "packaging/licenses.py", action, cli.folder("site"), "out.txt", *more]
        return cli.run(*args, executable=sys.executable)

    return run


def test_packages_are_grouped_by_licence_with_version_and_full_text(cli, package, licenses):
    package("zebra", text=b"\xef\xbb\xbfZebra's terms,\r\nin two lines.\r\n")
    package("Moth_Wing", "License: BSD-3-Clause", b"\xa9 Moth", "2.5", file="COPYING")
    package("ant", "Classifier: License :: OSI Approved :: MIT License", b"Ant's terms.")
    licenses("write").expect(0)
    body = (cli.cwd / "out.txt").read_bytes().decode().partition("=" * 100)[2]
    lines = [line for line in body.split("\n") if line.strip("=-")]
    assert lines[:11] == [
        *("BSD-3-Clause", "moth-wing 2.5", "© Moth"),
        *("MIT", "ant 1.0", "Ant's terms.", "zebra 1.0", "Zebra's terms,", "in two lines."),
        *("Python-2.0", "CPython 3.11"),
    ]
    assert "PSF LICENSE AGREEMENT" in body


@pytest.mark.parametrize(
    "fields",
    [
        "License-Expression: GPL-3.0-only",
        "License-Expression: MIT AND AGPL-3.0-or-later",
        "License-Expression: (MIT OR ISC) AND SSPL-1.0",
        "License-Expression: LGPL-2.1-or-later",  # for the system's libraries alone
        "License-Expression: MIT WITH Commons-Clause",
        "License-Expression: MIT AND (",
        "License: Proprietary",
        "Classifier: License :: OSI Approved :: BSD License",
        "License: MIT\nClassifier: License :: OSI Approved :: GNU General Public License (GPL)",
        "Summary: It names no licence.",
    ],
)
def test_a_licence_outside_the_allow_list_fails(cli, package, licenses, fields):
    package("fine")
    package("odd", fields)
    (line,) = licenses("write").expect(1).stderr.splitlines()
    assert line.startswith("odd 1.0 has the licence")
    assert not (cli.cwd / "out.txt").exists()


def test_a_choice_that_includes_an_allowed_licence_passes(package, licenses):
    package("either", "License-Expression: (GPL-2.0-only OR MIT) AND Apache-2.0")
    licenses("write").expect(0)


@pytest.mark.parametrize("text", [None, b"", b" \r\n"])
def test_a_missing_text_fails(package, licenses, text):
    package("bare", text=text)
    assert "bare 1.0 comes without the text" in licenses("write").expect(1).stderr


@pytest.mark.parametrize("change", ["upgrade", "addition", "removal", "edit"])
def test_a_stale_file_fails(cli, package, licenses, change):
    package("one")
    licenses("write").expect(0)
    licenses("check").expect(0)
    if change in ("upgrade", "removal"):
        shutil.rmtree(cli.root / "site")
    if change in ("upgrade", "addition"):
        package("one" if change == "upgrade" else "two", version="1.1")
    if change == "edit":
        cli.write(out := cli.cwd / "out.txt", out.read_text().replace("You may.", "You might."))
    assert "run packaging/licenses.sh" in licenses("check").expect(1).stderr


def test_a_native_library_of_unknown_licence_fails(cli, licenses):
    listing = cli.write("native.json", json.dumps(["/usr/lib/libreadline.so.8"]))
    done = licenses("append", "--bundled", cli.folder("site"), "--native", listing).expect(1)
    assert "would contain /usr/lib/libreadline.so.8" in done.stderr
