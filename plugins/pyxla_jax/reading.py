"""From the MLIR for one device to a module that takes and gives arrays as XLA stores them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyxla
from pyxla import Builder, ElementType, Module, Shape, UnsupportedError
from pyxla.plugin import Instruction
from pyxla.provisional import Alias, attach_callbacks, from_proto
from pyxla_jax import private
from pyxla_jax.boundary import Boundary

# jaxlib takes 4 ms to convert even one operation to HLO. Up to this length, reading the text ourselves is faster.
_SHORT_TEXT = 6000
_SHORT_BYTECODE = 1 << 17  # it holds source locations too; more than this is no short text

Layout = tuple[int, ...] | None


@dataclass(frozen=True)
class Source:
    """A program in a form that does not keep JAX's own module alive."""

    boundary: Boundary
    bytecode: bytes
    short_text: str | None

    @staticmethod
    def of(boundary: Boundary, module: Any, needs_locations: bool) -> Source:
        bytecode = private.to_bytecode(module)
        if len(bytecode) > _SHORT_BYTECODE or len(text := module.operation.get_asm()) > _SHORT_TEXT:
            return Source(boundary, bytecode, None)
        return Source(boundary, bytecode, module.operation.get_asm(enable_debug_info=True) if needs_locations else text)

    def read(self, callbacks: Sequence[Callable[..., Any]]) -> Module:
        if self.short_text:
            module = pyxla.parse(self.short_text)
        else:
            module = from_proto(private.to_proto(self.bytecode), verify=False)  # JAX has verified it
        module = _as_stored(attach_callbacks(module, callbacks), self.boundary)
        is_tuple = module.entry.root.shape.is_tuple
        aliases = [Alias(a, (), (result,) if is_tuple else ()) for result, a in self.boundary.donations.items()]
        return replace(module, aliases=tuple(sorted(aliases, key=lambda each: each.parameter)), extras=())


def _as_stored(module: Module, boundary: Boundary) -> Module:
    entry = module.entry
    shapes = [*(each.shape for each in entry.parameters), *(leaf for _, leaf in entry.root.shape.leaves())]
    if boundary.layouts is None and not any(map(_per_byte, shapes)):
        return module
    count = len(entry.parameters)
    argument_layouts, result_layouts = boundary.layouts or ([None] * count, [None] * (len(shapes) - count))
    build = Builder(entry.name)
    arguments = [_load(build, *each) for each in zip(entry.parameters, argument_layouts, strict=True)]
    results = zip(build.unpack(build.inline(entry, arguments)), result_layouts, strict=True)
    return replace(module, entry=build.finish(build.pack([_store(build, *each) for each in results])))


def _per_byte(shape: Shape) -> int:
    """How many elements XLA packs into a byte, the first in the lowest bits; 0 if it does not pack them."""
    dtype = shape.element_type
    if not shape.is_array or dtype is ElementType.PRED or dtype.bits >= 8:
        return 0
    if 8 % dtype.bits:
        raise UnsupportedError(f"pyxla does not know how XLA stores {dtype}")
    return 8 // dtype.bits


def _major_to_minor(shape: Shape, layout: Layout) -> Sequence[int]:
    return layout[::-1] if layout else range(shape.rank)


def _load(build: Builder, parameter: Instruction, layout: Layout) -> Instruction:
    build.metadata, shape = parameter.metadata, parameter.shape
    if not shape.is_array:
        return build.parameter(shape, parameter.name)
    order = _major_to_minor(shape, layout)
    stored = Shape(shape.element_type, tuple(shape.dimensions[d] for d in order))
    if per_byte := _per_byte(shape):
        packed = build.parameter(Shape(ElementType.U8, (-(-shape.size // per_byte),)), parameter.name)
        elements = build.reshape(build.bitcast_convert(packed, shape.element_type), [packed.shape.size * per_byte])
        array = build.reshape(build.slice_along(elements, 0, 0, shape.size), stored.dimensions)
    else:
        array = build.parameter(stored, parameter.name)
    return build.transpose(array, [order.index(d) for d in range(shape.rank)])


def _store(build: Builder, array: Instruction, layout: Layout) -> Instruction:
    build.metadata, shape = array.metadata, array.shape
    if not shape.is_array:
        return array
    array = build.transpose(array, _major_to_minor(shape, layout))
    if per_byte := _per_byte(shape):
        padded = build.pad(build.reshape(array, [shape.size]), 0, [(0, -shape.size % per_byte)])
        return build.bitcast_convert(build.reshape(padded, [padded.shape.size // per_byte, per_byte]), ElementType.U8)
    return array
