"""Tensors and shapes, in every way that TensorFlow encodes them."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla import ElementType, ParseError, Shape, UnsupportedError
from pyxla_tensorflow.files.schema import data_type
from pyxla_tensors.tensor import Array as Array
from pyxla_tensors.tensor import checked_shape as checked_shape
from pyxla_tensors.tensor import checked_type as checked_type

Declared = tuple[int, ...] | None
"""A shape as a file declares it: -1 for a dimension that it leaves open, and None if the rank is open too."""

_MOST_REPEATED_BYTES = 2**31

# The field that lists the values of each type, and the type that its entries have; by default, `int_val`.
_LISTED: dict[ElementType, tuple[str, npt.DTypeLike]] = {
    ElementType.PRED: ("bool_val", np.bool_),
    ElementType.S64: ("int64_val", np.int64),
    ElementType.U32: ("uint32_val", np.uint32),
    ElementType.U64: ("uint64_val", np.uint64),
    ElementType.F16: ("half_val", np.uint16),
    ElementType.BF16: ("half_val", np.uint16),
    ElementType.F32: ("float_val", np.float32),
    ElementType.F64: ("double_val", np.float64),
    ElementType.C64: ("scomplex_val", np.float32),
    ElementType.C128: ("dcomplex_val", np.float64),
}


def declared_shape(message: Any) -> Declared:
    return None if message.unknown_rank else tuple(max(each.size, -1) for each in message.dim)


def is_fixed(shape: Declared) -> bool:
    return shape is not None and -1 not in shape


def fits(dimensions: tuple[int, ...], shape: Declared) -> bool:
    if shape is None:
        return True
    return len(shape) == len(dimensions) and all(a in (-1, b) for a, b in zip(shape, dimensions, strict=True))


def spell(shape: Declared) -> str:
    return "of any rank" if shape is None else f"[{','.join('?' if size < 0 else str(size) for size in shape)}]"


def array_shape(type_number: int, shape_message: Any) -> Shape:
    """The shape of a stored tensor of numbers."""
    return checked_shape(data_type(type_number), (each.size for each in shape_message.dim))


def from_bytes(content: bytes, shape: Shape) -> Array:
    """The array whose little-endian bytes are `content`."""
    if len(content) != shape.byte_size:
        raise ParseError(f"a tensor of {shape} takes {shape.byte_size} bytes, but has {len(content)}")
    if shape.element_type is ElementType.PRED:
        return np.frombuffer(content, np.uint8).astype(np.bool_).reshape(shape.dimensions)
    return np.frombuffer(content, shape.element_type.dtype).reshape(shape.dimensions)


def decode(tensor: Any) -> Array | tuple[str, ...]:
    """A TensorProto's array, or its strings. An array of one repeated value takes no memory."""
    if data_type(tensor.dtype) == "string":
        return tuple(each.decode(errors="replace") for each in tensor.string_val)
    shape = array_shape(tensor.dtype, tensor.tensor_shape)
    if content := tensor.tensor_content:
        return from_bytes(content, shape)
    values = _listed(tensor, shape.element_type)
    if len(values) <= 1:
        return np.broadcast_to(values.reshape(()) if len(values) else np.zeros((), values.dtype), shape.dimensions)
    if len(values) > shape.size:
        raise ParseError(f"a tensor of {shape} lists {len(values)} values")
    if shape.byte_size > _MOST_REPEATED_BYTES:
        raise UnsupportedError(f"a constant of {shape} is too large")
    return np.concatenate([values, np.repeat(values[-1:], shape.size - len(values))]).reshape(shape.dimensions)


def _listed(tensor: Any, element_type: ElementType) -> Array:
    if element_type.is_float and element_type.bits == 8:
        return np.frombuffer(tensor.float8_val, element_type.dtype)
    field, stored = _LISTED.get(element_type, ("int_val", element_type.dtype))
    entries = list(getattr(tensor, field))
    if element_type.is_complex and len(entries) % 2:
        raise ParseError("a tensor of complex numbers lists an odd number of parts")
    values = np.array(entries, np.int32 if field in ("int_val", "half_val") else stored).astype(stored)
    return values.view(element_type.dtype)
