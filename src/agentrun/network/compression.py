"""Decompresses HTTP bodies in small pieces, so that a compression bomb cannot fill the memory."""

import zlib
from collections.abc import Callable, Iterator

CODINGS = ("gzip", "x-gzip", "deflate", "zstd")
_PIECE = 1 << 16
# zstd's decoder has no output limit. Four bytes can expand to 128 KiB, so input in
# slices of this size gives at most 8 MiB at a time.
_ZSTD_SLICE = 256
_ZSTD_WINDOW = 1 << 27

Decoder = Callable[[bytes], Iterator[bytes]]


class CodingError(ValueError):
    """The coding is unknown, or the data does not match it."""


def decoder(coding: str) -> Decoder:
    """Return a function that takes each chunk of one body and yields its decompressed pieces."""
    match coding.strip().lower():
        case "" | "identity":
            return lambda chunk: iter((chunk,))
        case "gzip" | "x-gzip" | "deflate":
            return _Inflate().decode
        case "zstd":
            return _zstd()
    raise CodingError(f"the content coding {coding!r:.40} is not gzip, deflate or zstd")


class _Inflate:
    """Decodes gzip, zlib, and the raw stream that some servers send as `deflate`."""

    def __init__(self) -> None:
        self._head = b""
        self._stream: zlib._Decompress | None = None

    def decode(self, chunk: bytes) -> Iterator[bytes]:
        while chunk:
            if self._stream is None:
                chunk, self._head = self._head + chunk, b""
                if len(chunk) < 2:
                    self._head = chunk
                    return
                self._stream = zlib.decompressobj(_window_bits(chunk[:2]))
            stream = self._stream
            try:
                while piece := stream.decompress(chunk, _PIECE):
                    yield piece
                    chunk = b"" if stream.eof else stream.unconsumed_tail
            except zlib.error as error:
                raise CodingError(f"the compressed body is broken ({error})") from None
            chunk = stream.unused_data  # the next gzip member
            if stream.eof:
                self._stream = None


def _window_bits(head: bytes) -> int:
    wrapped = head == b"\x1f\x8b" or (head[0] & 0x0F == 8 and int.from_bytes(head) % 31 == 0)
    return zlib.MAX_WBITS | 32 if wrapped else -zlib.MAX_WBITS


def _zstd() -> Decoder:
    import zstandard

    context = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW)
    stream = context.decompressobj(read_across_frames=True)

    def decode(chunk: bytes) -> Iterator[bytes]:
        try:
            for start in range(0, len(chunk), _ZSTD_SLICE):
                if piece := stream.decompress(chunk[start : start + _ZSTD_SLICE]):
                    yield piece
        except zstandard.ZstdError as error:
            raise CodingError(f"the compressed body is broken ({error})") from None

    return decode
