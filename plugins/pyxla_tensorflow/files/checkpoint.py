"""Checkpoints: `PREFIX.index` says where each tensor lies in `PREFIX.data-00000-of-00001` and the files after it.

The index is a table in LevelDB's format. A footer points to a block that lists the other blocks, and in a block each
key is stored as the length that it shares with the key before it, and the rest. A tensor that is split between
files has an entry that lists its slices, and one more for each of those.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyxla import ParseError, UnsupportedError
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.files.crc32c import masked_crc32c
from pyxla_tensorflow.files.schema import SCHEMA

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_SNAPPY, _MOST_SNAPPY_GROWTH = 1, 32


class Checkpoint:
    """Reads a tensor when it is asked for, and checks it against its checksum."""

    def __init__(self, prefix: Path) -> None:
        self._prefix, index = prefix, Path(f"{prefix}.index")
        try:
            self._entries = dict(_table(index.read_bytes()))
        except OSError as error:
            raise ParseError(f"cannot read the checkpoint's {index.name}: {error.strerror}") from None
        except ParseError as error:
            raise ParseError(f"the checkpoint's {index.name} is damaged: {error}") from None
        header = SCHEMA.parse("BundleHeader", self._entries.pop(b"", b""))
        if header.endianness:
            raise UnsupportedError("the checkpoint was written on a big-endian machine")
        self._shard_count = header.num_shards

    def names(self) -> list[str]:
        return [key.decode(errors="replace") for key in self._entries if not key.startswith(b"\0")]

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries

    def array(self, key: str) -> tensors.Array:
        entry = self._entry(key)
        if not entry.slices:
            return self._array(key, entry)
        shape = tensors.array_shape(entry.dtype, entry.shape)
        parts = [self._array(key, self._entry(key, _slice_key(key, each.extent))) for each in entry.slices]
        misfit = ParseError(f"the checkpoint's slices of {key!r} do not make up {shape}")
        if sum(each.size for each in parts) != shape.size:
            raise misfit
        whole, is_filled = np.empty(shape.dimensions, shape.element_type.dtype), np.zeros(shape.dimensions, bool)
        for stored, part in zip(entry.slices, parts, strict=True):
            place = tuple(slice(x.start, x.start + x.length if x.HasField("length") else None) for x in stored.extent)
            if len(place) != shape.rank or (whole[place].shape, whole.dtype) != (part.shape, part.dtype):
                raise misfit
            whole[place], is_filled[place] = part, True
        if not is_filled.all():
            raise misfit
        return whole

    def _array(self, key: str, entry: Any) -> tensors.Array:
        content = self._content(key, entry)
        self._verify(key, entry, content)
        return tensors.from_bytes(content, tensors.array_shape(entry.dtype, entry.shape))

    def string(self, key: str) -> bytes:
        """A tensor of one string: its length, a checksum of that, and its bytes."""
        content = self._content(key, entry := self._entry(key))
        length, start = _varint(content, 0)
        self._verify(key, entry, (length % 2**32).to_bytes(4, "little") + content[start:])
        return content[start + 4 :]

    def _entry(self, key: str, of_slice: bytes = b"") -> Any:
        if (entry := self._entries.get(of_slice or key.encode())) is None:
            raise ParseError(f"the checkpoint {'lacks a slice of the' if of_slice else 'has no'} tensor {key!r}")
        return SCHEMA.parse("BundleEntry", entry)

    def _content(self, key: str, entry: Any) -> bytes:
        shard = self._shard(entry)
        try:
            if not 0 <= entry.offset <= entry.offset + entry.size <= shard.stat().st_size:
                raise ParseError(f"the checkpoint's {shard.name} is cut short: it ends before {key!r} does")
            with shard.open("rb") as file:
                file.seek(entry.offset)
                return file.read(entry.size)
        except OSError as error:
            raise ParseError(f"cannot read the checkpoint's {shard.name}: {error.strerror}") from None

    def _shard(self, entry: Any) -> Path:
        return Path(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._shard_count:05}")

    def _verify(self, key: str, entry: Any, content: bytes) -> None:
        if masked_crc32c(content) != entry.crc32c:
            raise ParseError(f"the checkpoint's {self._shard(entry).name} is damaged: {key!r} fails its checksum")


def _slice_key(key: str, extents: Sequence[Any]) -> bytes:
    """A zero, the tensor's key, its rank, and each start and length, in a code that sorts as those values do."""
    numbers = [n for each in extents for n in (each.start, each.length if each.HasField("length") else -1)]
    rank = bytes([1, len(extents) % 256] if extents else [0])
    return b"".join([b"\0", key.encode().replace(b"\0", b"\0\xff"), b"\0\1", rank, *map(_ordered, numbers)])


def _ordered(number: int) -> bytes:
    """Two's complement, in which as many leading bits are flipped as it has bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    return ((number % (1 << 8 * size)) ^ (((1 << size) - 1) << 7 * size)).to_bytes(size)


def _table(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ParseError("it does not end as an index does")
    footer, position = data[-_FOOTER_BYTES:], 0
    for _ in range(2):  # past the place of a block of statistics
        position = _varint(footer, position)[1]
    for _, place in _block(data, footer[position:]):
        yield from _block(data, place)


def _block(data: bytes, place: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of the block whose offset and size are in `place`."""
    offset, position = _varint(place, 0)
    end = offset + _varint(place, position)[0]
    trailer = data[end : end + 5]  # a byte for the kind of compression, and a checksum that covers it too
    if len(trailer) < 5 or masked_crc32c(data[offset : end + 1]) != int.from_bytes(trailer[1:], "little"):
        raise ParseError("a block fails its checksum")
    data = _decompress(data[offset:end], trailer[0])
    # The block ends in offsets of four bytes, which serve a binary search, and their number.
    restart_count = int.from_bytes(data[-4:], "little")
    key, position = b"", 0
    while position < len(data) - 4 * (restart_count + 1):
        shared, position = _varint(data, position)
        own, position = _varint(data, position)
        size, position = _varint(data, position)
        key, position = key[:shared] + data[position : position + own], position + own + size
        yield key, data[position - size : position]


def _decompress(block: bytes, method: int) -> bytes:
    if not method:
        return block
    if method != _SNAPPY:
        raise UnsupportedError(f"the checkpoint's index is compressed in a way that pyxla does not know, {method}")
    import cramjam  # Only old checkpoints need it.

    if _varint(block, 0)[0] > _MOST_SNAPPY_GROWTH * len(block):
        raise ParseError("a block claims a size that it cannot unpack to")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise ParseError(f"a block cannot be unpacked: {error}") from None


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise ParseError("a number in the checkpoint is cut short")
