"""Keeps the user's toolchains working under a private HOME, by naming them in variables."""

import os
from collections.abc import Iterable, Iterator, Mapping

from agentrun._base.locations import user_home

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
#: Variables that name a file or folder which tools must be able to read.
PLACES = (
    *_ROOTS,
    *("ANDROID_HOME", "CONDA_PREFIX", "DEVELOPER_DIR", "DOTNET_ROOT", "GOROOT", "JAVA_HOME"),
    *("SDKROOT", "VIRTUAL_ENV"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
)
_SETTINGS = (
    *("GOENV_VERSION", "GOTOOLCHAIN", "NODENV_VERSION", "PYENV_VERSION", "RBENV_VERSION"),
    *("RUSTUP_TOOLCHAIN", "CC", "CXX", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH"),
)


def toolchain_variables(environ: Mapping[str, str]) -> dict[str, str]:
    home = user_home(environ)
    defaults = {name: os.path.join(home, folder) for name, folder in _ROOTS.items()}
    found = {name: folder for name, folder in defaults.items() if os.path.isdir(folder)}
    return found | {name: environ[name] for name in (*PLACES, *_SETTINGS) if environ.get(name)}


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
