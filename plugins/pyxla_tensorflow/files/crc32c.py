"""The checksum of checkpoints, computed by NumPy.

A CRC is linear over bits: that of two pieces is the first one's, moved past as many zeros as the second is long, xor
the second one's. So all the words of a message can be paired up at once, then the pairs, and so on.
"""

from __future__ import annotations

import functools

import numpy as np
import numpy.typing as npt

Words = npt.NDArray[np.uint32]

_POLYNOMIAL = 0x82F63B78
_ALL_ONES = 0xFFFFFFFF
_CHUNK_BYTES = 1 << 20  # fits the cache


def masked_crc32c(data: bytes) -> int:
    """The checksum as the files store it: rotated and offset, since checksums of checksums are weak."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ALL_ONES


def crc32c(data: bytes) -> int:
    crc, odd = _ALL_ONES, len(data) % 4
    for byte in data[:odd]:
        crc = _past_bits(crc ^ byte, 8)
    for start in range(odd, len(data), _CHUNK_BYTES):
        words = np.frombuffer(data[start : start + _CHUNK_BYTES], "<u4").copy()
        words[0] ^= crc
        level = 0
        while len(words) > 1:
            if len(words) % 2:
                words = np.concatenate([np.zeros(1, np.uint32), words])  # Leading zeros change nothing.
            words, level = _past_words(words[0::2], level) ^ words[1::2], level + 1
        crc = _past_bits(int(words[0]), 32)
    return crc ^ _ALL_ONES


def _past_bits(crc: int, count: int) -> int:
    for _ in range(count):
        crc = (crc >> 1) ^ (_POLYNOMIAL * (crc & 1))
    return crc


def _past_words(crcs: Words, level: int) -> Words:
    """Each moved past 2**level words of zeros."""
    tables = _tables(level)
    moved: Words = tables[0].take(crcs & 0xFF)
    for position in range(1, 4):
        moved ^= tables[position].take((crcs >> 8 * position) & 0xFF)
    return moved


@functools.cache
def _tables(level: int) -> Words:
    """What `_past_words` makes of each value of each of a word's four bytes."""
    if level:
        return _past_words(_tables(level - 1), level - 1)
    return np.array([[_past_bits(byte << 8 * position, 32) for byte in range(256)] for position in range(4)], np.uint32)
