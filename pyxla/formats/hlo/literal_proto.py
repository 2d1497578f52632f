"""Constants as `LiteralProto`, and shapes as the serialized `ShapeProto` that the schema leaves undecoded."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from pyxla.errors import ParseError
from pyxla.formats.hlo.schema import SCHEMA
from pyxla.ir import ElementType, Layout, Literal, Shape, shape_proto


@functools.lru_cache(maxsize=4096)
def load_shape(data: bytes) -> Shape:
    return shape_proto.read_shape(SCHEMA.parse("ShapeProto", data))


@functools.lru_cache(maxsize=4096)
def store_shape(shape: Shape) -> bytes:
    message = SCHEMA["ShapeProto"]()
    shape_proto.write_shape(shape, message)
    return bytes(message.SerializeToString())


def load_literal(message: Any) -> Literal:
    shape = load_shape(message.shape)
    if shape.is_tuple:
        return Literal.tuple(map(load_literal, message.tuple_literals))
    if not shape.is_array:
        return Literal(shape)
    element_type = shape.element_type
    data = getattr(message, f"{element_type}s")
    if not isinstance(data, bytes):
        data = np.array(data[:], element_type.dtype).tobytes()
    if len(data) != shape.size * element_type.byte_width:
        raise ParseError(f"a constant of shape {shape} holds {len(data)} bytes of values")
    raw = np.frombuffer(data, np.uint8)
    if element_type is ElementType.PRED:
        raw = raw != 0
    elif element_type.bits < 8:
        raw = raw & np.uint8((1 << element_type.bits) - 1)
    values = raw.view(element_type.dtype)
    # The values are in the order of the layout's dimensions, but never tiled.
    order = shape.layout.minor_to_major[::-1] if shape.layout else ()
    if len(order) > 1:
        values = values.reshape([shape.dimensions[d] for d in order]).transpose(np.argsort(order))
    return Literal.of(values.reshape(shape.dimensions), element_type)


def store_literal(literal: Literal, message: Any, like: Shape) -> None:
    """Fill in an empty `LiteralProto`, with the order of dimensions that `like` has."""
    shape = _in_order_of(like)
    message.shape = store_shape(shape)
    for element, element_shape in zip(literal.elements, shape.elements, strict=True):
        store_literal(element, message.tuple_literals.add(), element_shape)
    if shape.is_array:
        field = f"{shape.element_type}s"
        values = literal.view().transpose(shape.layout.minor_to_major[::-1]) if shape.layout else literal.view()
        if isinstance(getattr(message, field), bytes):
            setattr(message, field, values.tobytes())
        else:
            getattr(message, field).extend(values.reshape(-1).tolist())


def _in_order_of(shape: Shape) -> Shape:
    if shape.is_tuple:
        return Shape.tuple(map(_in_order_of, shape.elements))
    order = shape.layout.minor_to_major if shape.layout else ()
    return Shape(shape.element_type, shape.dimensions, Layout(order) if order else None)
