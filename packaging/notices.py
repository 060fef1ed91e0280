"""Finds the name, version, licence and licence text of all third-party software in a binary."""

import json
import platform
import re
import shutil
import ssl
import subprocess
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path

TEXTS = Path(__file__).resolve().parent / "licenses"
POLICY = tomllib.loads((TEXTS / "policy.toml").read_text(encoding="utf-8"))
_LICENCE_FILE = re.compile(r"LICEN[CS]E|COPYING|NOTICE", re.IGNORECASE)
_COMMON = re.compile(r"/usr/share/common-licenses/[\w.-]*\w")


class Refused(Exception):
    """Something that must not be shipped as it is: the cause, then the fix."""


@dataclass(frozen=True, order=True)
class Notice:
    name: str
    version: str
    #: An SPDX expression, or whatever the metadata has in its place.
    licence: str
    text: str
    #: Debian's source package, as `name=version`.
    source: str = ""


def of_packages(site: Path) -> list[Notice]:
    found = metadata.distributions(path=[str(site)])
    return sorted(_of_package(each) for each in found if not _is_agentrun(each))


def of_cpython() -> Notice:
    return Notice("CPython", "3.11", "Python-2.0", _read(TEXTS / "cpython.txt"))


def of_native(listing: Path) -> list[Notice]:
    """`listing` is a JSON array of the libraries' paths on this machine."""
    libraries = {_project(Path(path)): Path(path) for path in json.loads(listing.read_text())}
    notices = [_of_library(name, path) for name, path in libraries.items()]
    pyinstaller = metadata.distribution("pyinstaller")
    licence = "GPL-2.0-or-later WITH Bootloader-exception"
    return [*notices, Notice("PyInstaller", pyinstaller.version, licence, _texts(pyinstaller))]


def _is_agentrun(package: metadata.Distribution) -> bool:
    return any(entry.value.startswith("agentrun.cli.") for entry in package.entry_points)


def _of_package(package: metadata.Distribution) -> Notice:
    name = re.sub(r"[-_.]+", "-", package.name).lower()
    fields = package.metadata
    lines = fields.get_all("Classifier") or ()
    named = [line.rpartition(" :: ")[2] for line in lines if line.startswith("License ::")]
    classified = [POLICY["classifiers"].get(each, each) for each in named]
    written = "".join(fields.get_all("License", [])).strip()
    if written in POLICY["allowed"]:  # it settles what a vague classifier leaves open
        classified = [written, *(each for each in classified if each not in POLICY["vague"])]
    licence = (
        "".join(fields.get_all("License-Expression", []))
        or POLICY["packages"].get(name)
        or " AND ".join(dict.fromkeys(classified))
        or written.partition("\n")[0]
    )
    return Notice(name, package.version, licence, _texts(package))


def _texts(package: metadata.Distribution) -> str:
    files = [
        file
        for file in sorted(package.files or ())
        if file.parts[0].endswith(".dist-info")
        if file.parts[1] in ("licenses", "license_files") or _LICENCE_FILE.match(file.name)
    ]
    return "\n\n".join(filter(None, (_read(Path(str(file.locate()))) for file in files)))


def _project(library: Path) -> str:
    for name, known in POLICY["native"].items():
        if any(fnmatchcase(library.name, pattern) for pattern in known["files"]):
            return str(name)
    raise Refused(
        f"the binary would contain {library}, whose licence is not known; add it to [native] in "
        "packaging/licenses/policy.toml, or leave out the module that needs it"
    )


def _of_library(name: str, path: Path) -> Notice:
    known = POLICY["native"][name]
    if package := _debian_package(path):
        fields = "${source:Package}=${source:Version}"
        source = _dpkg_query("--show", f"--showformat={fields}", package)
        text = _read(Path("/usr/share/doc", package.partition(":")[0], "copyright"))
        quoted = sorted({Path(common).resolve() for common in _COMMON.findall(text)})
        text = "\n\n".join([text, *map(_read, quoted)]).strip()
        return Notice(name, source.partition("=")[2], known["licence"], text, source)
    versions = {"CPython": platform.python_version(), "OpenSSL": ssl.OPENSSL_VERSION.split()[1]}
    text = _read(TEXTS / known["text"]) if "text" in known else ""
    return Notice(name, versions.get(name, "of an unknown version"), known["licence"], text)


def _debian_package(path: Path) -> str:
    if not shutil.which("dpkg-query"):
        return ""
    real = str(path.resolve())
    for place in (real, real.removeprefix("/usr")):  # dpkg may know it by its older path
        if found := re.search(r"^(\S+): /", _dpkg_query("--search", place), re.MULTILINE):
            return found[1]
    return ""


def _dpkg_query(*args: str) -> str:
    return subprocess.run(["dpkg-query", *args], capture_output=True, text=True).stdout


def _read(path: Path) -> str:
    """Empty if it is missing. The same text gives the same result, whoever saved it."""
    data = path.read_bytes() if path.is_file() else b""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")
