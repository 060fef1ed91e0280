"""One small project, as a page, a git repository, a wheel and an npm package."""

import io
import json
import subprocess
import tarfile
import zipfile

from support.programs import PATH

GREETING = "hello from the server"


def pages(url, folder):
    """What a server at `url` must serve. `folder` is for building it."""
    return {"/": GREETING.encode(), **_repository(folder), **_wheel(), **_npm_package(url)}


def _repository(folder):
    (folder / "greeting").write_text(GREETING)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for args in (["init"], ["add", "greeting"], ["commit", "-m", "Greet"], ["update-server-info"]):
        command = ["git", *identity, *args]
        subprocess.run(command, cwd=folder, env={"PATH": PATH}, check=True, capture_output=True)
    files = [path for path in (folder / ".git").rglob("*") if path.is_file()]
    return {f"/demo{path.relative_to(folder)}": path.read_bytes() for path in files}


def _wheel():
    name, info = "demo-1.0-py3-none-any.whl", "demo-1.0.dist-info"
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        wheel.writestr("demo/greeting", GREETING)
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return {"/simple/demo/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": data.getvalue()}


def _npm_package(url):
    manifest = {"name": "demo", "version": "1.0.0"}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "greeting": GREETING}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    version = {**manifest, "dist": {"tarball": f"{url}/demo.tgz"}}
    listing = {"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {"/demo": json.dumps(listing).encode(), "/demo.tgz": data.getvalue()}
