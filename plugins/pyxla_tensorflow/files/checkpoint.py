"""Checkpoints: `PREFIX.index` says where each tensor lies in `PREFIX.data-00000-of-00001` and the files after it.

The index is a table in LevelDB's format. A footer points to a block that lists the other blocks, and in a block each
key is stored as the length that it shares with the key before it, and the rest.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyxla import ParseError, UnsupportedError
from pyxla_tensorflow.files import tensors
from pyxla_tensorflow.files.crc32c import masked_crc32c
from pyxla_tensorflow.files.schema import SCHEMA

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48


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
        header = SCHEMA.parse("BundleHeader", self._entries.pop("", b""))
        if header.endianness:
            raise UnsupportedError("the checkpoint was written on a big-endian machine")
        self._shard_count = header.num_shards
        self.keys = self._entries.keys()

    def array(self, key: str) -> tensors.Array:
        entry, content = self._stored(key)
        self._verify(key, entry, content)
        return tensors.from_bytes(content, tensors.array_shape(entry.dtype, entry.shape))

    def string(self, key: str) -> bytes:
        """A tensor of one string: its length, a checksum of that, and its bytes."""
        entry, content = self._stored(key)
        length, start = _varint(content, 0)
        self._verify(key, entry, (length % 2**32).to_bytes(4, "little") + content[start:])
        return content[start + 4 :]

    def _stored(self, key: str) -> tuple[Any, bytes]:
        if key not in self._entries:
            raise ParseError(f"the checkpoint has no tensor {key!r}")
        entry = SCHEMA.parse("BundleEntry", self._entries[key])
        if entry.slices:
            raise UnsupportedError(f"the checkpoint holds {key!r} in slices, as for a partitioned variable")
        shard = self._shard(entry)
        try:
            if not 0 <= entry.offset <= entry.offset + entry.size <= shard.stat().st_size:
                raise ParseError(f"the checkpoint's {shard.name} is cut short: it ends before {key!r} does")
            with shard.open("rb") as file:
                file.seek(entry.offset)
                return entry, file.read(entry.size)
        except OSError as error:
            raise ParseError(f"cannot read the checkpoint's {shard.name}: {error.strerror}") from None

    def _shard(self, entry: Any) -> Path:
        return Path(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._shard_count:05}")

    def _verify(self, key: str, entry: Any, content: bytes) -> None:
        if masked_crc32c(content) != entry.crc32c:
            raise ParseError(f"the checkpoint's {self._shard(entry).name} is damaged: {key!r} fails its checksum")


def _table(data: bytes) -> Iterator[tuple[str, bytes]]:
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ParseError("it does not end as an index does")
    footer, position = data[-_FOOTER_BYTES:], 0
    for _ in range(2):  # past the place of a block of statistics
        position = _varint(footer, position)[1]
    for _, place in _block(data, footer[position:]):
        yield from _block(data, place)


def _block(data: bytes, place: bytes) -> Iterator[tuple[str, bytes]]:
    """The keys and values of the block whose offset and size are in `place`."""
    offset, position = _varint(place, 0)
    end = offset + _varint(place, position)[0]
    trailer = data[end : end + 5]  # a byte for the kind of compression, and a checksum that covers it too
    if len(trailer) < 5 or masked_crc32c(data[offset : end + 1]) != int.from_bytes(trailer[1:], "little"):
        raise ParseError("a block fails its checksum")
    if trailer[0]:
        raise UnsupportedError("the checkpoint's index is compressed")
    # The block ends in offsets of four bytes, which serve a binary search, and their number.
    restart_count = int.from_bytes(data[end - 4 : end], "little")
    key, position = b"", offset
    while position < end - 4 * (restart_count + 1):
        shared, position = _varint(data, position)
        own, position = _varint(data, position)
        size, position = _varint(data, position)
        key, position = key[:shared] + data[position : position + own], position + own + size
        yield key.decode(errors="replace"), data[position - size : position]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise ParseError("a number in the checkpoint is cut short")
