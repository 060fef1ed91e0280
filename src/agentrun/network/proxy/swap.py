"""Puts secrets into the headers of one request, and removes them from its answer. No I/O."""

from collections.abc import Iterator, Sequence

import h11

from agentrun.network.compression import CODINGS, decoder
from agentrun.network.http import FRAMING, Headers, Refusal, end_to_end
from agentrun.network.rules import is_localhost
from agentrun.network.secrets import HostSecret, Mask, put_values


class Swap:
    """`secrets` are those of the host and port. With none, nothing is changed."""

    def __init__(
        self, request: h11.Request, secrets: Sequence[HostSecret], host: str, *, tls: bool
    ) -> None:
        """Raises `Refusal` if a secret would cross a network unencrypted."""
        sent = end_to_end(request, drop=[b"host"])
        own = [secret for secret in secrets if secret.is_for(host)]
        for secret in () if tls or is_localhost(host) else own:
            if not secret.plain_http and any(put_values(v, [secret]) != v for _, v in sent):
                cause = f"{secret.name} is not sent to {host} over plain HTTP"
                raise Refusal(403, f"{cause}; use an https:// URL")
        #: The headers to send on, except Host.
        self.headers = [(name, put_values(value, own)) for name, value in sent]
        # Git LFS servers return the client's own header, for it to use in its next request.
        echoes = {
            new: old
            for (_, old), (_, new) in zip(sent, self.headers, strict=True)
            if new != old and new[:6].lower() == b"basic " and len(new) == len(old)
        }
        self._mask = Mask(secrets, echoes)
        self._decode = decoder("")
        if self._mask:
            self.headers = _accepting_known_codings(self.headers)

    @property
    def reads_body(self) -> bool:
        return bool(self._mask)

    def mask(self, data: bytes) -> bytes:
        return self._mask.whole(data)

    def answer_headers(self, headers: Headers) -> Headers:
        """Mask the headers. A compressed body is sent on decompressed, so its length is dropped.

        Raises `CodingError` if the body could not be read.
        """
        if not self._mask:
            return headers
        headers = [
            (name, value) if name.lower() in FRAMING else (self.mask(name), self.mask(value))
            for name, value in headers
        ]
        coding = b",".join(value for name, value in headers if name.lower() == b"content-encoding")
        if coding.lower() in (b"", b"identity"):
            return headers
        self._decode = decoder(coding.decode("latin-1"))
        stale = (b"content-encoding", b"content-length")
        return [(name, value) for name, value in headers if name.lower() not in stale]

    def body(self, chunk: bytes) -> Iterator[bytes]:
        """Raises `CodingError` if the chunk cannot be decompressed."""
        return map(self._mask.chunk, self._decode(chunk))

    def end_of_body(self) -> bytes:
        return self._mask.rest()


def _accepting_known_codings(headers: Headers) -> Headers:
    """Limit Accept-Encoding to what can be read. A range of a compressed body cannot be."""
    offers = b",".join(value for name, value in headers if name.lower() == b"accept-encoding")
    known = [
        offer.strip()
        for offer in offers.split(b",")
        if offer.partition(b";")[0].strip().lower().decode("latin-1") in CODINGS
    ]
    ranged = any(name.lower() == b"range" for name, _ in headers)
    accepted = b", ".join(known) if known and not ranged else b"identity"
    others = [pair for pair in headers if pair[0].lower() != b"accept-encoding"]
    return [*others, (b"Accept-Encoding", accepted)]
