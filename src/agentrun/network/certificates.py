"""The CAs that are trusted: the system's, and those named in the environment."""

import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress

from agentrun._base.text import MIB, decode
from agentrun.errors import Rejected

_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_MAX_BUNDLE_BYTES = 8 * MIB
_CERTIFICATE = r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----"
# A Python that was built elsewhere may look for the store where this system has none.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    """A context that verifies certificates and names. `OSError` if a named bundle is unusable."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    # A company often hands out its intermediate certificate rather than its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    defaults = ssl.get_default_verify_paths()
    system = system_bundle()
    context.load_verify_locations(system, defaults.openssl_capath or None)
    for folder in filter(None, environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        context.load_verify_locations(capath=folder)
    named = {
        environ[name]: name for name in _BUNDLES if environ.get(name, system) not in ("", system)
    }
    for path, variable in named.items():
        try:
            _load(context, path)
        except OSError as error:
            cause = "it has no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise OSError(
                f"cannot use {variable}={path}: {cause}; set it to a PEM file, or unset it"
            ) from None
    return context


def _load(context: ssl.SSLContext, path: str) -> None:
    if os.path.isdir(path):
        context.load_verify_locations(capath=path)
        return
    try:
        context.load_verify_locations(path)
    except ssl.SSLError:  # Windows exports a certificate as DER, and PowerShell writes UTF-16
        context.load_verify_locations(cadata=_read(path) or b" ")


def _read(path: str) -> str | bytes:
    """A PEM file's text, or a DER file's bytes."""
    with open(path, "rb") as file:
        data = file.read(_MAX_BUNDLE_BYTES)
    try:
        return decode(data, path).encode("ascii", "replace").decode()
    except Rejected:  # not text
        return data


def pem_bundle(paths: Iterable[str]) -> bytes:
    """The certificates in these files, and nothing else. A file that cannot be read adds none."""
    found: list[str] = []
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        with suppress(OSError):
            content = _read(path)
            if isinstance(content, bytes):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=content)
                content = ssl.DER_cert_to_PEM_cert(content)
            found += (each[0].replace("\r", "") for each in re.finditer(_CERTIFICATE, content))
    return "".join(f"{each}\n" for each in dict.fromkeys(found)).encode()


def system_bundle() -> str:
    """The path of the system's root certificates."""
    for path in (ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES):
        if os.access(path, os.R_OK) and os.path.getsize(path):
            return path
    import certifi

    return certifi.where()
