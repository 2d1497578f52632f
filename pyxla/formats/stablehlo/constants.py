"""The elements of `dense<...>` attributes."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.errors import ParseError, VerifyError
from pyxla.ir import ElementType, Shape

Array = npt.NDArray[Any]

_ELEMENT = re.compile(r"[^\s\[\](),]+")
_MAX_REPEATS = 256


@dataclass(frozen=True, slots=True)
class Dense:
    """A constant. If all its elements are equal, `values` may be a scalar; if the file left them out, None."""

    shape: Shape
    values: Array | None

    def to_list(self) -> Any:
        """The elements as nested lists, for an attribute that holds a few numbers."""
        assert self.values is not None
        if math.prod(size or 1 for size in self.shape.dimensions) > max(self.values.size, _MAX_REPEATS):
            raise VerifyError(f"an attribute of the shape {self.shape} is too large")
        return np.broadcast_to(self.values, self.shape.dimensions).tolist()


def read_elements(text: str, shape: Shape) -> Array:
    """The values that `text` spells: nested lists, one value for all, or a string of hexadecimal bytes."""
    kind, text = shape.element_type, text.strip()
    if text.startswith('"0x') and text.endswith('"'):
        return read_bytes(text[3:-1], shape)
    words = _ELEMENT.findall(text)
    if not words and not shape.size:
        return np.zeros(shape.dimensions, kind.dtype)
    dimensions = shape.dimensions if text.startswith("[") else ()
    parts = 2 if kind.is_complex else 1
    if len(words) != parts * (shape.size if dimensions else 1) or not _nests_as(text, dimensions, kind):
        raise ParseError(f"the elements do not form an array of the shape {shape}")
    if kind.is_float or kind.is_complex:
        return _floats(words, kind.real_type).view(kind.dtype).reshape(dimensions)
    return _integers(words, kind).reshape(dimensions)


def read_bytes(digits: str, shape: Shape) -> Array:
    """The values whose little-endian bytes `digits` spells."""
    try:
        data = np.frombuffer(bytes.fromhex(digits), np.uint8)
    except ValueError:
        raise ParseError("the constant's string must hold pairs of hexadecimal digits") from None
    kind = shape.element_type
    if kind is ElementType.PRED:
        if len(data) != shape.size and len(data) == (shape.size + 7) // 8:  # older versions pack the bits
            data = np.unpackbits(data, count=shape.size, bitorder="little")
        data = data.astype(bool).view(np.uint8)
    elif kind.bits < 8:
        data = data & np.uint8((1 << kind.bits) - 1)
    if len(data) not in (shape.byte_size, kind.byte_width):
        raise ParseError(f"a constant of the shape {shape} takes {shape.byte_size} bytes, not {len(data)}")
    return data.view(kind.dtype).reshape(shape.dimensions if len(data) == shape.byte_size else ())


def _nests_as(text: str, dimensions: tuple[int, ...], kind: ElementType) -> bool:
    outline = "(0,0)" if kind.is_complex else "0"
    for size in reversed(dimensions):
        outline = f"[{','.join([outline] * size)}]"
    return "".join(_ELEMENT.sub("0", text).split()) == outline


def _floats(words: list[str], kind: ElementType) -> Array:
    """A hexadecimal word gives the bits, which is how infinities and NaN are written."""
    bits = {i: _integer(word, kind, low=0) for i, word in enumerate(words) if word.startswith("0x")}
    try:
        with np.errstate(all="ignore"):
            values = np.array([0.0 if i in bits else float(word) for i, word in enumerate(words)])
            if kind is ElementType.F8E8M0FNU:  # it has no zero, and MLIR takes the nearest value
                values[values == 0] = 2.0**-127
            values = values.astype(kind.dtype)
    except ValueError as error:
        raise ParseError(f"an element is not a value of type {kind}: {error}") from None
    values.view(f"u{kind.byte_width}")[list(bits)] = np.array(list(bits.values()), np.uint64)
    return values


def _integers(words: list[str], kind: ElementType) -> Array:
    # MLIR's signed types are signless: they take the unsigned spelling of their bits too.
    mask = (1 << _width(kind)) - 1
    low = 0 if kind.is_unsigned else -(mask + 1) // 2
    return np.array([_integer(word, kind, low) & mask for word in words], f"u{kind.byte_width}").view(kind.dtype)


def _width(kind: ElementType) -> int:
    return 1 if kind is ElementType.PRED else kind.bits


def _integer(word: str, kind: ElementType, low: int) -> int:
    if kind is ElementType.PRED and word in ("true", "false"):
        return word == "true"
    try:
        value = int(word, 16 if "x" in word else 10)
    except ValueError:
        value = low - 1
    if not low <= value < 1 << _width(kind):
        raise ParseError(f"{word[:40]!r} is not a value of type {kind}")
    return value
