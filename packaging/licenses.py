"""Writes and checks THIRD-PARTY-LICENSES.txt. It refuses a licence that policy.toml lacks."""

import argparse
import itertools
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import notices
from license_expression import ExpressionError, Licensing
from notices import POLICY, Notice, Refused

_LOCKED = """\
Third-party software in agentrun

agentrun's binaries contain CPython and the Python packages below. Its wheel has none of them, but
depends on the packages. The source of each package is on PyPI, under its name and version.
packaging/licenses.sh writes this file from uv.lock.
"""
_NATIVE = """\
Also in this build

The binary that was built with this copy also has what follows. On Linux its launcher is linked
statically with glibc and zlib, and can be built again from packaging/ in agentrun's source. A
source package named below is that of the distribution in the SBOM: `apt-get source NAME=VERSION`.
"""


def check_licences(shipped: Sequence[Notice], allowed: Collection[str]) -> None:
    faults = []
    for notice in shipped:
        if not _permitted(notice.licence, allowed):
            faults.append(
                f"{notice.name} {notice.version} has the licence {notice.licence!r}, which is not "
                "allowed; drop it, or see packaging/licenses/policy.toml"
            )
        elif not notice.text:
            faults.append(
                f"{notice.name} {notice.version} comes without the text of its licence; "
                "use a release of it that has one"
            )
    if faults:
        raise Refused("\n".join(faults))


def _permitted(expression: str, allowed: Collection[str]) -> bool:
    licensing = Licensing()

    def is_allowed(term: Any) -> bool:
        if isinstance(term, licensing.OR):
            return any(map(is_allowed, term.args))
        if isinstance(term, licensing.AND):
            return all(map(is_allowed, term.args))
        return str(term) in allowed

    try:
        return is_allowed(licensing.parse(expression))
    except ExpressionError:
        return False


def render(introduction: str, shipped: Sequence[Notice]) -> str:
    ordered = sorted(shipped, key=lambda notice: (notice.licence.lower(), notice.name.lower()))
    index = (f"  {f'{each.name} {each.version}':<44} {each.licence}\n" for each in ordered)
    parts = [introduction, "".join(index)]
    for licence, group in itertools.groupby(ordered, lambda notice: notice.licence):
        parts.append(f"{'=' * 100}\n{licence}\n{'=' * 100}\n")
        for notice in group:
            source = f" (source package {notice.source})" if notice.source else ""
            parts.append(f"{notice.name} {notice.version}{source}\n{'-' * 100}\n{notice.text}\n")
    return "\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "check", "append"])
    parser.add_argument("locked", type=Path, help="a folder with the locked packages installed")
    parser.add_argument("file", type=Path)
    parser.add_argument("--bundled", type=Path, help="for append: the binary's packages")
    parser.add_argument("--native", type=Path, help="for append: the list of its libraries")
    args = parser.parse_args()

    locked = [notices.of_cpython(), *notices.of_packages(args.locked)]
    check_licences(locked, POLICY["allowed"])
    text = render(_LOCKED, locked)
    if args.action == "append":
        packages = [each for each in notices.of_packages(args.bundled) if each not in locked]
        check_licences(packages, POLICY["allowed"])
        native = notices.of_native(args.native)
        check_licences(native, POLICY["allowed"] + POLICY["allowed_native"])
        text += f"\n{'#' * 100}\n\n" + render(_NATIVE, packages + native)
    if args.action != "check":
        args.file.write_bytes(text.encode())
    elif not args.file.exists() or args.file.read_text(encoding="utf-8") != text:
        raise Refused(
            f"{args.file} does not match uv.lock; run packaging/licenses.sh and commit it"
        )


if __name__ == "__main__":
    try:
        main()
    except Refused as refusal:
        sys.exit(str(refusal))
