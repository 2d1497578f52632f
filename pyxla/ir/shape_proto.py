"""Shapes and layouts as XLA's protobuf messages. `MESSAGES` goes into the table of any message that holds them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyxla.errors import ParseError
from pyxla.ir.element_type import BY_PROTO, ElementType
from pyxla.ir.layout import Format, Layout, Tile
from pyxla.ir.shape import Shape
from pyxla.protobuf import Fields, Schema

_UNBOUNDED = -(2**63)
_BUFFER = 34  # not a type of element: the shape wraps one array, as a tuple would

MESSAGES: dict[str, Fields] = {
    "TileProto": {"dimensions": (1, "repeated int64")},
    "SplitConfigProto": {"dimension": (1, "int64"), "split_indices": (2, "repeated int64")},
    "LayoutProto": {
        "minor_to_major": (1, "repeated int64"),
        # XLA has retired the next two, so they are written only for a layout that is not dense.
        "format": (4, "optional Format"),
        "max_sparse_elements": (5, "int64"),
        "tiles": (6, "repeated TileProto"),
        "element_size_in_bits": (7, "int64"),
        "memory_space": (8, "int64"),
        "physical_shape": (10, "ShapeProto"),
        "index_primitive_type": (11, "PrimitiveType"),
        "pointer_primitive_type": (12, "PrimitiveType"),
        "dynamic_shape_metadata_prefix_bytes": (15, "int64"),
        "tail_padding_alignment_in_elements": (16, "int64"),
        "split_configs": (17, "repeated SplitConfigProto"),
    },
    "ShapeProto": {
        "element_type": (2, "PrimitiveType"),
        "dimensions": (3, "repeated int64"),
        "tuple_shapes": (4, "repeated ShapeProto"),
        "layout": (5, "LayoutProto"),
        "is_dynamic_dimension": (6, "repeated bool"),
    },
}
ENUMS = {
    "PrimitiveType": {"PRIMITIVE_TYPE_INVALID": 0, "BUFFER": _BUFFER}
    | {"OPAQUE_TYPE" if t is ElementType.OPAQUE else t.name: t.proto for t in ElementType},
    "Format": {"INVALID_FORMAT": 0, "DENSE": 1, "SPARSE": 2},
}
SCHEMA = Schema(MESSAGES, ENUMS)
_OF_A_SCALAR = Layout()


def read_element_type(number: int) -> ElementType:
    """The type with that number in the PrimitiveType enum."""
    if number not in BY_PROTO:
        raise ParseError(f"{number} is not the number of an element type")
    return BY_PROTO[number]


def read_layout(message: Any) -> Layout:
    """The layout in a LayoutProto."""
    if message.format not in ENUMS["Format"].values():
        raise ParseError(f"{message.format} is not the number of a layout format")
    return Layout(
        tuple(message.minor_to_major[:]),
        tuple(Tile(tuple(tile.dimensions)) for tile in message.tiles[:]),
        element_size_in_bits=message.element_size_in_bits,
        memory_space=message.memory_space,
        format=Format(message.format) if message.HasField("format") else Format.DENSE,
        max_sparse_elements=message.max_sparse_elements,
        tail_padding_alignment=message.tail_padding_alignment_in_elements or 1,
        index_type=read_element_type(message.index_primitive_type) if message.index_primitive_type else None,
        pointer_type=read_element_type(message.pointer_primitive_type) if message.pointer_primitive_type else None,
        split_configs=tuple((split.dimension, tuple(split.split_indices)) for split in message.split_configs[:]),
        physical_shape=read_shape(message.physical_shape) if message.HasField("physical_shape") else None,
        dynamic_shape_metadata_prefix_bytes=message.dynamic_shape_metadata_prefix_bytes,
    )


def write_layout(layout: Layout, message: Any) -> None:
    """Fill in an empty LayoutProto."""
    message.minor_to_major.extend(layout.minor_to_major)
    if layout.format is not Format.DENSE:
        message.format = layout.format.value
    message.max_sparse_elements = layout.max_sparse_elements
    for tile in layout.tiles:
        message.tiles.add(dimensions=tile.dimensions)
    message.element_size_in_bits = layout.element_size_in_bits
    message.memory_space = layout.memory_space
    message.tail_padding_alignment_in_elements = layout.tail_padding_alignment
    message.index_primitive_type = layout.index_type.proto if layout.index_type else 0
    message.pointer_primitive_type = layout.pointer_type.proto if layout.pointer_type else 0
    for dimension, indices in layout.split_configs:
        message.split_configs.add(dimension=dimension, split_indices=indices)
    if layout.physical_shape is not None:
        write_shape(layout.physical_shape, message.physical_shape)
    message.dynamic_shape_metadata_prefix_bytes = layout.dynamic_shape_metadata_prefix_bytes


def read_shape(message: Any) -> Shape:
    """The shape in a ShapeProto, checked."""
    if message.element_type == _BUFFER and len(message.tuple_shapes) == 1:
        return replace(read_shape(message.tuple_shapes[0]), is_pinned=True)
    element_type = read_element_type(message.element_type)
    if element_type is ElementType.TUPLE:
        return Shape.tuple(map(read_shape, message.tuple_shapes))
    dimensions = tuple(message.dimensions[:])
    if _UNBOUNDED in dimensions:
        raise ParseError("a dynamic dimension with no bound is not supported")
    marks = message.is_dynamic_dimension[:]
    dynamic = tuple(marks) if any(marks) else ()
    if dynamic and len(dynamic) != len(dimensions):
        raise ParseError(f"a shape of {len(dimensions)} dimensions has {len(dynamic)} dynamic marks")
    layout = read_layout(message.layout) if message.HasField("layout") else None
    shape = Shape(element_type, dimensions, None if layout == _OF_A_SCALAR else layout, (), dynamic)
    shape.check()
    return shape


def write_shape(shape: Shape, message: Any) -> None:
    """Fill in an empty ShapeProto. An array with no layout gets the row-major one, as XLA expects."""
    if shape.is_pinned:
        message.element_type = _BUFFER
        message = message.tuple_shapes.add()
    message.element_type = shape.element_type.proto
    for element in shape.elements:
        write_shape(element, message.tuple_shapes.add())
    if shape.is_array:
        message.dimensions.extend(shape.dimensions)
        message.is_dynamic_dimension.extend(shape.dynamic or [False] * shape.rank)
        write_layout(shape.layout or Layout.row_major(shape.rank), message.layout)
