"""Gather and scatter: windows of an array at positions that another array holds."""

from __future__ import annotations

from dataclasses import dataclass

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Ints, Shapes, attribute, braces, one_or_tuple
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Movement, Update

_GATHER, _SCATTER = "gather_dimension_numbers.", "scatter_dimension_numbers."


@dataclass(frozen=True)
class Windows:
    """What gather and scatter share: how an array of windows (the result, or the updates) maps to the operand.

    That array's `window_dims` run along a window. Its other dimensions are those of the indices, less
    `index_vector_dim`, and pick one index vector: entry k of it is the start along operand dimension `start_dims[k]`.
    """

    window_dims: Ints
    collapsed_dims: Ints  # operand dimensions along which a window is one element wide, and has no dimension
    start_dims: Ints
    index_vector_dim: int
    operand_batching_dims: Ints  # each runs in step with its partner in `indices_batching_dims`
    indices_batching_dims: Ints

    def operand_window_dims(self, rank: int) -> Ints:
        """The operand dimension that each of `window_dims` runs along."""
        return tuple(d for d in range(rank) if d not in self.collapsed_dims and d not in self.operand_batching_dims)

    def dimensions(self, operand: Shape, indices: Shape, window: Ints) -> Ints:
        """The dimensions of the array of windows, if each has the size `window`."""
        vector = self.index_vector_dim
        if not indices.element_type.is_integer or not 0 <= vector <= indices.rank:
            raise VerifyError(f"the indices {indices} must be integers with a dimension index_vector_dim={vector}")
        entries = indices.dimensions[vector] if vector < indices.rank else 1
        if len(self.start_dims) != entries:
            raise VerifyError(
                f"the index vectors in {indices} must have an entry for each of {braces(self.start_dims)}"
            )
        require.axes("the indexed and batching dimensions", self.start_dims + self.operand_batching_dims, operand)
        require.axes("the collapsed and batching dimensions", self.collapsed_dims + self.operand_batching_dims, operand)
        require.axes("the indices' batching dimensions", self.indices_batching_dims, indices)
        ours = [operand.dimensions[d] for d in self.operand_batching_dims]
        if vector in self.indices_batching_dims or ours != [indices.dimensions[d] for d in self.indices_batching_dims]:
            raise VerifyError(f"the batching dimensions of {operand} and {indices} do not match")
        along = self.operand_window_dims(operand.rank)
        dimensions = [size for d, size in enumerate(indices.dimensions) if d != vector]
        possible = range(len(dimensions) + len(along))
        if len(self.window_dims) != len(along) or [d for d in possible if d in self.window_dims] != [*self.window_dims]:
            raise VerifyError(f"the window dimensions {braces(self.window_dims)} must be {len(along)} rising numbers")
        for position, size, d in zip(self.window_dims, window, along, strict=True):
            if not 0 <= size <= operand.dimensions[d]:
                raise VerifyError(f"a window of {braces(window)} exceeds the dimensions of {operand}")
            dimensions.insert(position, size)
        return tuple(dimensions)


class Gather(Movement, opcode="gather", arity=2):
    """Windows of the first operand at the starts in the second. One that overhangs is moved back inside."""

    offset_dims: Ints = attribute("offset_dims", _GATHER + "offset_dims")
    collapsed_slice_dims: Ints = attribute("collapsed_slice_dims", _GATHER + "collapsed_slice_dims")
    start_index_map: Ints = attribute("start_index_map", _GATHER + "start_index_map")
    index_vector_dim: int = attribute("index_vector_dim", _GATHER + "index_vector_dim")
    slice_sizes: Ints = attribute("slice_sizes", "gather_slice_sizes")
    operand_batching_dims: Ints = attribute("operand_batching_dims", _GATHER + "operand_batching_dims", ())
    indices_batching_dims: Ints = attribute("start_indices_batching_dims", _GATHER + "start_indices_batching_dims", ())
    indices_are_sorted: bool = attribute("indices_are_sorted", default=False)

    @property
    def windows(self) -> Windows:
        batching = self.operand_batching_dims, self.indices_batching_dims
        return Windows(
            self.offset_dims, self.collapsed_slice_dims, self.start_index_map, self.index_vector_dim, *batching
        )

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        operand, indices = operands
        require.one_each("slice_sizes", self.slice_sizes, operand)
        along = self.windows.operand_window_dims(operand.rank)
        for d, (size, whole) in enumerate(zip(self.slice_sizes, operand.dimensions, strict=True)):
            if d not in along and not 0 <= size <= min(whole, 1):
                raise VerifyError(f"slice_sizes={braces(self.slice_sizes)} exceeds 1 or {operand} in dimension {d}")
        window = tuple(self.slice_sizes[d] for d in along)
        return operand.with_dimensions(self.windows.dimensions(operand, indices, window))


class Scatter(Update, opcode="scatter"):
    """For the operands (arrays..., indices, updates...): the arrays, each window combined with its update.

    `combiner` takes the old elements, then the updates. A window that overhangs is dropped whole.
    """

    combiner: Computation = attribute("to_apply", "called_computation_ids")
    update_window_dims: Ints = attribute("update_window_dims", _SCATTER + "update_window_dims")
    inserted_window_dims: Ints = attribute("inserted_window_dims", _SCATTER + "inserted_window_dims")
    start_index_map: Ints = attribute("scatter_dims_to_operand_dims", _SCATTER + "scatter_dims_to_operand_dims")
    index_vector_dim: int = attribute("index_vector_dim", _SCATTER + "index_vector_dim")
    operand_batching_dims: Ints = attribute("input_batching_dims", _SCATTER + "input_batching_dims", ())
    indices_batching_dims: Ints = attribute(
        "scatter_indices_batching_dims", _SCATTER + "scatter_indices_batching_dims", ()
    )
    indices_are_sorted: bool = attribute("indices_are_sorted", default=False)
    unique_indices: bool = attribute("unique_indices", default=False)

    @property
    def windows(self) -> Windows:
        window, batching = self.update_window_dims, (self.operand_batching_dims, self.indices_batching_dims)
        return Windows(window, self.inserted_window_dims, self.start_index_map, self.index_vector_dim, *batching)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        count = len(operands) // 2
        if len(operands) != 2 * count + 1 or not count:
            raise VerifyError(f"scatter needs arrays, indices, and as many updates; it has {len(operands)} operands")
        arrays, indices, updates = operands[:count], operands[count], operands[count + 1 :]
        require.same_dimensions(arrays)
        require.same_dimensions(updates)
        require.axes("update_window_dims", self.update_window_dims, updates[0])
        window = tuple(updates[0].dimensions[d] for d in self.update_window_dims)
        if (expected := self.windows.dimensions(arrays[0], indices, window)) != updates[0].dimensions:
            raise VerifyError(f"the updates have the shape {updates[0]}, but need the dimensions {braces(expected)}")
        scalars = [Shape(each.element_type) for each in (*arrays, *updates)]
        require.call(self.combiner, scalars, one_or_tuple(scalars[:count]))
        return one_or_tuple([each.without_layout() for each in arrays])
