"""Builds the TLS context. It trusts the system's CAs and those named in the environment."""

import os
import ssl
from collections.abc import Mapping

from agentrun._base.text import MIB, decode
from agentrun.errors import Rejected

_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_MAX_BUNDLE_BYTES = 8 * MIB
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
    system = _system_bundle(defaults.openssl_cafile)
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
        with open(path, "rb") as file:
            data = file.read(_MAX_BUNDLE_BYTES)
        try:
            pem = decode(data, path).encode("ascii", "replace").decode()
        except Rejected:  # not text
            pem = ""
        context.load_verify_locations(cadata=pem or data or b" ")


def _system_bundle(built_in: str) -> str:
    for path in (built_in, *_SYSTEM_BUNDLES):
        if os.access(path, os.R_OK) and os.path.getsize(path):
            return path
    import certifi

    return certifi.where()
