"""Makes a certificate authority for one run, and the one certificate that it signs.

The authority's key is never serialised, and is dropped once it has signed.
"""

import os
import re
import ssl
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from agentrun.network.hosts import address_of

_LIFETIME = timedelta(days=90)
_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
_SIGNS_HANDSHAKES = x509.KeyUsage(True, False, False, False, False, False, False, False, False)


@dataclass(frozen=True)
class Identity:
    """The proxy's certificate and key, and the authority that clients must trust."""

    authority_pem: bytes
    certificate_pem: bytes
    context: ssl.SSLContext


def new_identity(hosts: Iterable[str], folder: str | None = None) -> Identity:
    """A certificate for these canonical hosts, from a new authority. `folder` is a temp dir."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # A unique name, since a run inside another run trusts both authorities.
    issuer = _name(f"agentrun authority {os.urandom(8).hex()}")
    start = datetime.now(UTC) - timedelta(days=1)

    def sign(subject: x509.Name, public: ec.EllipticCurvePublicKey, *, ca: bool) -> bytes:
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        builder = (
            x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + _LIFETIME)
            .add_extension(x509.BasicConstraints(ca, 0 if ca else None), critical=True)
            .add_extension(_SIGNS_CERTIFICATES if ca else _SIGNS_HANDSHAKES, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(signer, critical=False)
        )
        if not ca:
            names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
            purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
            builder = builder.add_extension(names, False).add_extension(purpose, False)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(_PEM)

    certificate = sign(_name("agentrun proxy"), key.public_key(), ca=False)
    context = _server_context(certificate, key, folder)
    return Identity(sign(issuer, authority_key.public_key(), ca=True), certificate, context)


def _server_context(
    certificate: bytes, key: ec.EllipticCurvePrivateKey, folder: str | None
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    # `ssl` loads a key only from a file, so it is written there encrypted.
    password = os.urandom(32).hex().encode()
    encryption = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption))
        file.write(certificate)
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context


def java_trust_store(bundle: bytes) -> bytes:
    """The certificates of a PEM bundle as PKCS #12, without those that cannot be parsed."""
    entries: list[pkcs12.PKCS12Certificate] = []
    with warnings.catch_warnings(action="ignore"):  # some public roots break RFC 5280
        for pem in re.split(b"(?=-----BEGIN )", bundle):
            with suppress(ValueError, x509.InvalidVersion):
                certificate = x509.load_pem_x509_certificate(pem)
                entries.append(pkcs12.PKCS12Certificate(certificate, b"%d" % len(entries)))
    return pkcs12.serialize_java_truststore(entries, serialization.NoEncryption())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(host: str) -> x509.GeneralName:
    return x509.IPAddress(address) if (address := address_of(host)) else x509.DNSName(host)
