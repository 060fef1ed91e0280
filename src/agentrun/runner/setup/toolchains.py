"""Keeps the user's toolchains working under a private HOME, by variables and links."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from agentrun._base.locations import user_home
from agentrun._base.paths import within
from agentrun.sandbox.policy import Access, Policy
from agentrun.sandbox.process import Sandbox

#: Variables that name a toolchain's folder, with the place in HOME that each defaults to.
_ROOTS = {
    "ASDF_DATA_DIR": ".asdf",
    "GOENV_ROOT": ".goenv",
    "JENV_ROOT": ".jenv",
    "MISE_CONFIG_DIR": ".config/mise",
    "MISE_DATA_DIR": ".local/share/mise",
    "NODENV_ROOT": ".nodenv",
    "NVM_DIR": ".nvm",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "SDKMAN_DIR": ".sdkman",
    "VOLTA_HOME": ".volta",
}
BROWSERS = "PLAYWRIGHT_BROWSERS_PATH"
_CACHE = "Library/Caches" if sys.platform == "darwin" else ".cache"
#: Variables that name a file or folder which tools must be able to read.
PLACES = (
    *_ROOTS,
    *("ANDROID_HOME", "CONDA_PREFIX", "DEVELOPER_DIR", "DOTNET_ROOT", "GOROOT", "JAVA_HOME"),
    *("GRADLE_HOME", "MAVEN_HOME", "SDKROOT", "VIRTUAL_ENV", BROWSERS),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("CARGO_HTTP_CAINFO", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
)
_SETTINGS = (
    *("GOENV_VERSION", "GOTOOLCHAIN", "NODENV_VERSION", "PYENV_VERSION", "RBENV_VERSION"),
    *("RUSTUP_TOOLCHAIN", "CC", "CXX", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
)


def toolchain_variables(environ: Mapping[str, str]) -> dict[str, str]:
    home = user_home(environ)
    defaults = {name: os.path.join(home, folder) for name, folder in _ROOTS.items()}
    cache = sys.platform != "darwin" and environ.get("XDG_CACHE_HOME")
    defaults[BROWSERS] = os.path.join(cache or os.path.join(home, _CACHE), "ms-playwright")
    found = {name: folder for name, folder in defaults.items() if os.path.isdir(folder)}
    return found | {name: environ[name] for name in (*PLACES, *_SETTINGS) if environ.get(name)}


def java_options(sandbox: Sandbox, home: str) -> list[str]:
    """Words for JAVA_TOOL_OPTIONS: the JVM ignores HOME, TMPDIR and the proxy variables."""
    properties = {
        "user.home": sandbox.home,
        "java.io.tmpdir": sandbox.tmp,
        **{f"{scheme}.proxyHost": "127.0.0.1" for scheme in ("http", "https")},
        **{f"{scheme}.proxyPort": str(sandbox.proxy_port) for scheme in ("http", "https")},
        "http.nonProxyHosts": "localhost|127.0.0.1|[::1]",
        # Without these, Maven 3.9 and Maven 4 ignore the proxy properties.
        "aether.connector.http.useSystemProperties": "true",
        "aether.transport.apache.useSystemProperties": "true",
    }
    if sandbox.name == "landlock":  # an idle daemon keeps its locks until it is asked over UDP
        properties["org.gradle.daemon"] = "false"
    if os.path.isdir(repository := os.path.join(home, ".m2/repository")):
        properties["maven.repo.local.tail"] = repository  # read, and never written
    return [f"-D{name}={_java_quoted(value)}" for name, value in properties.items()]


def _java_quoted(value: str) -> str:
    """The JVM splits the variable at white space, and has quotes but no escapes."""
    if not re.search(r"""[\s"']""", value):
        return value
    return '"{}"'.format(value.replace('"', '"\'"\'"'))


def browsers_to_link(chosen: Mapping[str, str], passed: Mapping[str, str]) -> str | None:
    """The folder of Playwright's browsers. A value from `--env`, or `0`, stays a variable."""
    folder = chosen.get(BROWSERS, "")
    return folder if os.path.isabs(folder) and BROWSERS not in passed else None


def link_browsers(source: str, policy: Policy) -> None:
    """Link each browser into the private cache, where `playwright install` can still add others.

    Call it just before the start, when a delegation's cache is in place.
    """
    target = os.path.realpath(os.path.join(policy.home, _CACHE, "ms-playwright"))
    # An earlier command may have left a link in that cache.
    if not within(target, policy.home) and policy.access(target) is not Access.WRITABLE:
        return
    with suppress(OSError):  # Playwright then says which browser is missing
        names = [name for name in os.listdir(source) if not name.startswith((".", "_"))]
        os.makedirs(target, exist_ok=True)
        for name in names:
            with suppress(FileExistsError):
                os.symlink(os.path.join(source, name), os.path.join(target, name))


def user_site_files(home: str) -> Iterator[tuple[str, str]]:
    """Files for the private HOME that let Python import what `pip install --user` installed."""
    libraries = os.path.join(home, ".local/lib")
    try:
        names = os.listdir(libraries)
    except OSError:
        return
    for name in names:
        if name.startswith("python") and os.path.isdir(site := f"{libraries}/{name}/site-packages"):
            line = f"import site; site.addsitedir({site!a})\n"
            yield f".local/lib/{name}/site-packages/agentrun-user.pth", line


def installations(places: Iterable[str]) -> Iterator[str]:
    """Each path, and the folders that a program there needs in order to run."""
    for place in places:
        yield place
        for path in dict.fromkeys((place, os.path.realpath(place))):
            above, found, _ = f"{path}/".partition("/node_modules/")
            if found:
                yield f"{above}/node_modules"
            prefix, found, _ = f"{path}/".rpartition("/bin/")
            if found and os.path.exists(f"{prefix}/pyvenv.cfg"):
                yield prefix
                # A virtual environment also needs the Python that it was made from.
                base = os.path.realpath(f"{prefix}/bin/python").rpartition("/bin/")[0]
                yield from (f"{base}/{name}" for name in ("bin", "lib") if base)
            elif found and prefix:
                yield from (f"{prefix}/{name}" for name in ("bin", "lib", "libexec"))
