"""Adds the version and the native libraries to cyclonedx-py's SBOM of the Python packages.

Usage: sbom.py PACKAGES_SBOM NATIVE_JSON VERSION OUTPUT
"""

import json
import platform
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import notices
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator


def component(notice: notices.Notice) -> dict[str, Any]:
    described = {
        "bom-ref": f"native:{notice.name}",
        "type": "library",
        "name": notice.name,
        "version": notice.version,
        "licenses": [{"expression": notice.licence}],
    }
    if notice.source:  # by this a scanner knows which fixes the distribution has applied
        system = platform.freedesktop_os_release()
        package = notice.source.partition("=")[0]
        distro = f"{system['ID']}-{system.get('VERSION_ID', 'unstable')}"
        described["purl"] = (
            f"pkg:deb/{system['ID']}/{package}@{quote(notice.version)}?arch=source&distro={distro}"
        )
    return described


def main() -> None:
    packages, listing, version, output = sys.argv[1:]
    bom = json.loads(Path(packages).read_bytes())
    own = bom["metadata"]["component"]
    own["version"] = version
    native = [component(notice) for notice in sorted(notices.of_native(Path(listing)))]
    references = [each["bom-ref"] for each in native]
    bom["components"] += native
    (needs,) = (each for each in bom["dependencies"] if each["ref"] == own["bom-ref"])
    needs["dependsOn"] += references
    bom["dependencies"] += [{"ref": reference} for reference in references]
    text = json.dumps(bom, indent=2) + "\n"
    validator = JsonStrictValidator(SchemaVersion.from_version(bom["specVersion"]))
    if fault := validator.validate_str(text):
        sys.exit(f"sbom.py: the SBOM is not valid CycloneDX: {fault}")
    Path(output).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
