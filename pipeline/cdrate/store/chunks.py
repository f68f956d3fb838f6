"""The bytes of one chunk: plain Zarr, with a stamp that says which cells it holds.

A chunk is a Zstandard frame, within an uncompressed gzip member whose header holds the stamp, and
then one or more CRC-32Cs. Every decoder passes over gzip's extra field (RFC 1952, section 2.3.1.1),
whereas some refuse Zstandard's own skippable frames.
"""

import functools
import hashlib
import math
import struct
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, Zstd

from cdrate.foundation.arrays import Array, Mask

ZSTD_LEVEL = 1
CHECKSUM_BYTES = 4
GZIP = 31  # as zlib's `wbits`
GZIP_HEADER = struct.Struct("<3sB6s")  # what comes before its flags, they, and what comes after
HAS_EXTRA_FIELD = 4
# The extra field's length; its one subfield's name and length; the place and the revision.
STAMP_START = struct.Struct("<H2sH8sI")
STAMP_NAME = b"cd"
ELISION = " ... "


class Stamp(NamedTuple):
    place: bytes  # a hash of the store's generation and the chunk's key
    revision: int  # how many commits its block has had
    mask: bytes  # a bit for each cell of the block that it holds values of; empty if all

    @classmethod
    def of(cls, place: bytes, revision: int, held: Mask) -> "Stamp":
        return cls(place, revision, b"" if held.all() else np.packbits(held).tobytes())

    def held(self, shape: tuple[int, ...]) -> Mask:
        if not self.mask:
            return np.ones(shape, dtype=bool)
        bits = np.unpackbits(np.frombuffer(self.mask, np.uint8), count=math.prod(shape))
        return bits.view(bool).reshape(shape)


class Chunk(NamedTuple):
    frame: bytes  # the compressed values
    stamp: Stamp | None  # format 1 has none, nor has a chunk that another program wrote


def place_of(generation: str, key: str) -> bytes:
    return hashlib.blake2b(f"{generation} {key}".encode(), digest_size=8).digest()


class Envelope(NamedTuple):
    """What a store puts around each frame."""

    checksums: int
    has_gzip: bool  # format 1 has not

    def sealed(self, chunk: Chunk) -> bytes:
        content = _wrapped(chunk) if self.has_gzip else chunk.frame
        return content + _checksums_of(content, self.checksums)

    def unsealed(self, data: bytes | None) -> Chunk | None:
        """None if it is missing, or fails its checksums."""
        if data is None or len(data) <= CHECKSUM_BYTES * self.checksums:
            return None
        content = data[: -CHECKSUM_BYTES * self.checksums]
        if _checksums_of(content, self.checksums) != data[len(content) :]:
            return None
        return _unwrapped(content) if self.has_gzip else Chunk(content, None)


def _wrapped(chunk: Chunk) -> bytes:
    member = zlib.compress(chunk.frame, level=0, wbits=GZIP)
    if chunk.stamp is None:
        return member
    place, revision, mask = chunk.stamp
    before, flags, after = GZIP_HEADER.unpack_from(member)
    length = STAMP_START.size + len(mask)  # each length counts what follows it
    start = STAMP_START.pack(length - 2, STAMP_NAME, length - 6, place, revision)
    header = GZIP_HEADER.pack(before, flags | HAS_EXTRA_FIELD, after)
    return b"".join([header, start, mask, memoryview(member)[GZIP_HEADER.size :]])


def _unwrapped(member: bytes) -> Chunk | None:
    try:
        frame = zlib.decompress(member, wbits=GZIP)
    except zlib.error:
        return None
    _, flags, _ = GZIP_HEADER.unpack_from(member)
    if not flags & HAS_EXTRA_FIELD:
        return Chunk(frame, None)
    length, _, _, place, revision = STAMP_START.unpack_from(member, GZIP_HEADER.size)
    mask = member[GZIP_HEADER.size + STAMP_START.size : GZIP_HEADER.size + 2 + length]
    return Chunk(frame, Stamp(place, revision, mask))


def _checksums_of(content: bytes, count: int) -> bytes:
    checksum = google_crc32c.value(content)
    written = b""
    for _ in range(count):
        latest = checksum.to_bytes(CHECKSUM_BYTES, "little")
        written += latest
        checksum = google_crc32c.extend(checksum, latest)
    return written


@dataclass(frozen=True)
class Encoding:
    """How one array's values become a frame. Text is held in memory as objects."""

    shape: tuple[int, ...]  # of a chunk; one at an array's edge is padded to it
    dtype: str  # NumPy's name, or "str" for text of any length
    fill: Any

    @property
    def is_text(self) -> bool:
        return np.dtype(self.dtype).kind == "U"

    def compress(self, values: Array) -> bytes:
        if self.is_text and not values.any():
            return _empty_text(self)
        padded = values
        if values.shape != self.shape:
            padded = np.full(self.shape, self.fill, dtype=values.dtype)
            padded[tuple(map(slice, values.shape))] = values
        return _compress(padded, self.dtype)

    def expand(self, frame: bytes) -> Array:
        """The whole chunk, padding included."""
        if self.is_text and frame == _empty_text(self):
            return np.full(self.shape, "", dtype=object)
        raw = Zstd().decode(frame)
        if self.dtype == "str":
            return VLenUTF8().decode(raw).reshape(self.shape)
        values = np.frombuffer(raw, np.dtype(self.dtype).newbyteorder("<")).reshape(self.shape)
        return values.astype(object if self.is_text else self.dtype)


@functools.lru_cache(maxsize=8)
def _empty_text(encoding: Encoding) -> bytes:
    """Most blocks have no failure, and their reasons would cost more than all their numbers."""
    return _compress(np.full(encoding.shape, "", dtype=object), encoding.dtype)


def _compress(values: Array, dtype: str) -> bytes:
    if dtype == "str":
        return Zstd(ZSTD_LEVEL).encode(VLenUTF8().encode(values.astype(object).ravel()))
    stored = np.dtype(dtype).newbyteorder("<")
    if stored.kind == "U":
        width = stored.itemsize // np.dtype("U1").itemsize
        values = np.array([_shortened(text, width) for text in values.flat])
    return Zstd(ZSTD_LEVEL).encode(np.ascontiguousarray(values, stored).ravel().view(np.uint8))


def _shortened(text: str, width: int) -> str:
    """A message starts with what happened, and ends with where, or with the fix."""
    if len(text) <= width:
        return text
    end = width // 3
    return text[: width - end - len(ELISION)] + ELISION + text[-end:]
