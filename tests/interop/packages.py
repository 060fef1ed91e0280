"""One small package in the format of each registry, as pages for a `WebServer`."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

ANSWER = "answer 42"
DEBIAN_MAVEN = Path("/usr/share/maven-repo")


def zip_of(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tgz_of(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def go_module():
    module, root = "module example.com/answer\n", "example.com/answer@v1.0.0"
    code = f'package answer\nconst Text = "{ANSWER}"\n'
    return {
        "/example.com/answer/@v/list": b"v1.0.0\n",
        "/example.com/answer/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
        "/example.com/answer/@v/v1.0.0.mod": module.encode(),
        "/example.com/answer/@v/v1.0.0.zip": zip_of(
            {f"{root}/go.mod": module, f"{root}/answer.go": code}
        ),
    }


def crate():
    archive = tgz_of(
        {
            "answer-1.0.0/Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
            "answer-1.0.0/src/lib.rs": f'pub const TEXT: &str = "{ANSWER}";',
        }
    )
    entry = {"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "/config.json": b'{"dl": "https://static.crates.io/crates"}',
        "/an/sw/answer": json.dumps(
            entry | {"cksum": hashlib.sha256(archive).hexdigest()}
        ).encode(),
        "/crates/answer/1.0.0/download": archive,
    }


def npm_package():
    manifest = {"name": "answer", "version": "1.0.0"}
    archive = tgz_of(
        {
            "package/package.json": json.dumps(manifest),
            "package/index.js": f"exports.text = '{ANSWER}';",
        }
    )
    dist = {
        "tarball": "https://registry.npmjs.org/answer/-/answer-1.0.0.tgz",
        "integrity": f"sha512-{base64.b64encode(hashlib.sha512(archive).digest()).decode()}",
    }
    versions = {"1.0.0": manifest | {"dist": dist}}
    listing = {"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return {"/answer": json.dumps(listing).encode(), "/answer/-/answer-1.0.0.tgz": archive}


def yarn_release():
    """Corepack runs whatever script it gets."""
    return {"/4.5.0/packages/yarnpkg-cli/bin/yarn.js": f"console.log('{ANSWER}')".encode()}


def wheel():
    name, info = "answer-1.0.0-py3-none-any.whl", "answer-1.0.0.dist-info"
    files = {
        "answer.py": f"TEXT = '{ANSWER}'",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    link = f'<a href="https://files.pythonhosted.org/{name}">{name}</a>'
    return {"/simple/answer/": link.encode(), f"/{name}": zip_of(files)}


class MavenCentral(Mapping):
    """The library, and the plugins of Debian's Maven repository."""

    def __init__(self, folder):
        code = f'public class Answer {{ public static String text() {{ return "{ANSWER}"; }} }}'
        (folder / "Answer.java").write_text(f"package lib; {code}")
        subprocess.run(
            ["javac", "--release", "8", "-d", ".", "Answer.java"], cwd=folder, check=True
        )
        pom = "<groupId>lib</groupId><artifactId>answer</artifactId><version>1.0</version>"
        self._own = {
            "lib/answer/1.0/answer-1.0.pom": pom_of(pom).encode(),
            "lib/answer/1.0/answer-1.0.jar": zip_of(
                {"lib/Answer.class": (folder / "lib/Answer.class").read_bytes()}
            ),
        }

    def __getitem__(self, path):
        if path.endswith(".sha1"):
            return hashlib.sha1(self[path.removesuffix(".sha1")]).hexdigest().encode()
        name = path.removeprefix("/maven2/")
        if ".." not in name and name != path and (DEBIAN_MAVEN / name).is_file():
            return (DEBIAN_MAVEN / name).read_bytes()
        return self._own[name]

    def __iter__(self):
        return iter(self._own)

    def __len__(self):
        return len(self._own)


def pom_of(body):
    return f"<project><modelVersion>4.0.0</modelVersion>{body}</project>"
