"""The default registries of real toolchains, as one TLS server on loopback behind a proxy."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from interop.packages import DEBIAN_MAVEN
from support.programs import PATH, TOOLS
from support.servers import CorporateProxy, WebServer

HOSTS = (
    *("repo.maven.apache.org", "proxy.golang.org", "index.crates.io", "static.crates.io"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"),
    *("pypi.org", "files.pythonhosted.org", "site.test"),
)


@contextmanager
def registry(pages, tls):
    with (
        WebServer(pages, tls=tls) as server,
        CorporateProxy({f"{host}:443": server.port for host in HOSTS}) as proxy,
    ):
        yield server, f"http://127.0.0.1:{proxy.port}"


def installed(program):
    """The option that puts a conda-forge package's programs on PATH."""
    return "--path", os.path.realpath(TOOLS / program / "bin")


def java_trust(authority):
    """The user's own JVM options, which must be kept beside agentrun's."""
    store = ["-keystore", "ca.p12", "-storepass", "changeit"]
    argv = ["keytool", "-importcert", "-noprompt", "-file", authority, *store]
    subprocess.run(argv, cwd=authority.parent, check=True, capture_output=True)
    options = f"-Djavax.net.ssl.trustStore={authority.parent}/ca.p12"
    return "--env", f"JAVA_TOOL_OPTIONS={options} -Djavax.net.ssl.trustStorePassword=changeit"


def maven_plugin(name):
    """The start of a `<plugin>` element, with the version that Debian has."""
    versions = os.listdir(DEBIAN_MAVEN / f"org/apache/maven/plugins/maven-{name}-plugin")
    newest = max(versions, key=lambda version: [int(part) for part in version.split(".")])
    return f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{newest}</version>"


def folder_of(program):
    return os.path.dirname(os.path.realpath(shutil.which(program, path=PATH)))
