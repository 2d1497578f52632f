"""Loop nests: what a fusion stores at each point of a box, before any choice of order, vectors or threads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from pyxla.analysis.patterns import (
    dimensions_of,
    is_joined_in_pieces,
    monoid_of,
    nest_dimensions,
    pads_a_reduction,
    pads_an_image,
    results_of,
)
from pyxla.ir import Computation, Instruction, ops
from pyxla.loops import arithmetic, rules
from pyxla.loops.index import Index, Position, Var, flatten, unflatten
from pyxla.loops.rules import Kernel, Reduction
from pyxla.loops.scalar import (
    PRED,
    Apply,
    Array,
    Binding,
    Const,
    Indexed,
    Load,
    Scalar,
    Substitution,
    computed_scalars,
    walk,
)
from pyxla.loops.statements import Store


@dataclass(eq=False, repr=False)
class Nest:
    """For all values of `variables`: the reduction, if there is one, and then the stores, if the guard holds.

    The points are independent of each other, unless the nest `scatters`: then a store may read an earlier one.
    """

    variables: tuple[Var, ...]
    stores: tuple[Store, ...]
    reduction: Reduction | None = None
    guard: Scalar | None = None
    scatters: bool = False
    ahead: tuple[Load, ...] = ()  # what each point brings into cache for later ones
    commutes: bool = False  # its scattered updates are the terms of a reduction, and may come in any order

    @property
    def reduced(self) -> tuple[Var, ...]:
        """The reduction's variables."""
        return self.reduction.variables if self.reduction else ()

    @cached_property
    def outer(self) -> list[Scalar]:
        """The expressions that are computed once a point."""
        roots = [each for store in self.stores for each in (store.value, *computed_scalars(store.offset))]
        return list(walk([*roots, self.guard] if self.guard else roots))

    @cached_property
    def inner(self) -> list[Scalar]:
        """The expressions that are computed once a term of the reduction."""
        return list(walk(self.reduction.terms)) if self.reduction else []

    @cached_property
    def indices(self) -> list[Index]:
        """Every index in the nest, also those inside others."""
        found = [store.offset for store in self.stores]
        found += [each.index for each in self.outer + self.inner if isinstance(each, Indexed)]
        return [nested for index in dict.fromkeys(found) for nested in index.nested()]

    def rebound(self, binding: Binding, variables: Sequence[Var], reduced: Sequence[Var] | None = None) -> Nest:
        """The same work over other variables, given the old ones in terms of the new."""
        change, reduction = Substitution(binding), self.reduction
        if reduction:
            reduced = reduction.variables if reduced is None else tuple(reduced)
            terms = tuple(map(change.scalar, reduction.terms))
            factors = [each._replace(value=change.scalar(each.value)) for each in reduction.contraction]
            reduction = reduction._replace(variables=reduced, terms=terms, contraction=factors)
        stores = tuple(store.replaced(change) for store in self.stores)
        ahead = tuple(Load(each.array, change.index(each.index)) for each in self.ahead)
        guard = self.guard and change.scalar(self.guard)
        return Nest(tuple(variables), stores, reduction, guard, self.scatters, ahead, self.commutes)

    def finished(self, point: Binding, total: Scalar) -> list[Store]:
        """The stores at a point, given the one result of the reduction there."""
        assert self.reduction
        change = Substitution({**point, self.reduction.results[0]: total})
        return [store.replaced(change) for store in self.stores]

    def separates(self, variable: Var) -> bool:
        """Whether points that differ in `variable` are independent, as all are unless the nest scatters."""
        if not self.scatters:
            return True
        offset = self.stores[0].offset
        if (stride := offset.terms.get(variable, 0)) <= 0:
            return False
        # Like a digit of a number: the finer terms span less than one step of it, and the coarser step over all of it.
        others = {atom: c for atom, c in offset.terms.items() if atom is not variable}
        finer = Index(0, {atom: c for atom, c in others.items() if c <= stride})
        coarser = math.gcd(*(c for c in others.values() if c > stride))
        return finer.high - finer.low < stride and (not coarser or coarser >= stride * variable.extent)


class Share(NamedTuple):
    """Part `task` of a result that is cut into equal runs of elements, one for each value of that variable."""

    task: Var

    def box(self, dimensions: Sequence[int]) -> tuple[tuple[Var, ...], Position]:
        """Variables that run over one part, and the position that they stand for.

        Four tasks cut [2, 6, 3] into boxes of [1, 3, 3], at the position (task // 2, task % 2 * 3 + i, j).
        """
        cuts, remaining = [], self.task.extent
        for size in dimensions:
            cuts.append(math.gcd(size, remaining))
            remaining //= cuts[-1]
        variables = [Var(size // cut) for size, cut in zip(dimensions, cuts, strict=True)]
        parts = zip(unflatten(Index.of(self.task), cuts), variables, strict=True)
        position = tuple(part * variable.extent + Index.of(variable) for part, variable in parts)
        return tuple(variable for variable in variables if variable.extent > 1), position


def nests(
    function: Computation, operands: Sequence[Array], results: Sequence[Array], share: Share | None = None
) -> Iterator[Nest]:
    """The loop nests that compute a fused computation, or one share of it."""
    arrays, roots = dict(zip(function.parameters, operands, strict=True)), results_of(function)

    def start(dimensions: tuple[int, ...]) -> tuple[tuple[Var, ...], Position, Kernel]:
        variables, position = (share or Share(Var(1))).box(dimensions)
        return variables, position, Kernel(arrays, position, dimensions)

    root, whole = function.root, dimensions_of(function.root)
    if isinstance(root.op, ops.DynamicUpdateSlice):
        array, update, *starts = root.operands
        variables, position, kernel = start(update.shape.dimensions)
        target = rules.in_window(kernel, array, update.shape.dimensions, starts, position)
        yield Nest(variables, (Store(results[0], flatten(target, whole), kernel.element(update, position)),))
    elif isinstance(root.op, ops.Scatter):
        yield _scatter(root, root.op, results, *start(root.operands[-1].shape.dimensions))
    elif isinstance(root.op, ops.Concatenate) and is_joined_in_pieces(root):
        axis, filled = root.op.dimension, 0
        for piece in root.operands:
            variables, position, kernel = start(piece.shape.dimensions)
            target = (*position[:axis], position[axis] + filled, *position[axis + 1 :])
            yield Nest(variables, (Store(results[0], flatten(target, whole), kernel.element(piece, position)),))
            filled += piece.shape.dimensions[axis]
    elif isinstance(root.op, ops.Pad) and _is_padded_apart(function, root.op, share):
        (inside, value), (padded,) = root.operands, results
        variables, _, kernel = start(nest_dimensions(function) if pads_a_reduction(function) else dimensions_of(inside))
        _visit_in_order(function, kernel, [inside])
        position = kernel.here(inside.shape.dimensions)
        offset = flatten([i + each.low for i, each in zip(position, root.op.padding, strict=True)], whole)
        store = Store(padded, padded.offset(offset), kernel.element(inside, position))
        yield Nest(variables, (store,), kernel.reductions[0] if kernel.reductions else None)
        for axis, (low, high, _) in enumerate(root.op.padding):
            for first, count in (0, low), (whole[axis] - high, high):
                if count:
                    variables, position, _ = start((*whole[:axis], count, *whole[axis + 1 :]))
                    offset = flatten(position, whole) + first * math.prod(whole[axis + 1 :])
                    yield Nest(variables, (Store(padded, padded.offset(offset), kernel.element(value, ())),))
    else:
        dimensions = nest_dimensions(function)
        variables, position, kernel = start(dimensions)
        _visit_in_order(function, kernel, roots)
        offset = flatten(position, dimensions)
        found = [kernel.element(each, kernel.here(dimensions_of(each))) for each in roots]
        values = [value for each in found for value in ([each] if isinstance(each, Scalar) else each)]
        stores = tuple(Store(array, array.offset(offset), v) for array, v in zip(results, values, strict=True))
        assert len(kernel.reductions) <= 1
        yield Nest(variables, stores, kernel.reductions[0] if kernel.reductions else None)


def _is_padded_apart(function: Computation, pad: ops.Pad, share: Share | None) -> bool:
    """Whether inside and border are nests of their own. A share of each makes one of the whole only by whole images."""
    sizes = zip(dimensions_of(function.root), pad.padding, strict=True)
    images = math.prod(size for size, _ in takewhile(lambda each: not any(each[1]), sizes))
    return pads_a_reduction(function) or (pads_an_image(function) and not (share and images % share.task.extent))


def _visit_in_order(function: Computation, kernel: Kernel, roots: Sequence[Instruction]) -> None:
    """Work out the chains of elementwise instructions from their start, so that no rule recurses far."""
    pointwise = set(roots)
    for each in reversed(function.instructions):
        if each in pointwise and isinstance(each.op, (ops.Pointwise, ops.Reshape)):
            pointwise.update(each.operands)
    for each in function.instructions:
        if each in pointwise:
            kernel.element(each, kernel.here(dimensions_of(each)))


def _scatter(
    scatter: Instruction,
    op: ops.Scatter,
    results: Sequence[Array],
    variables: tuple[Var, ...],
    position: Position,
    kernel: Kernel,
) -> Nest:
    count = len(results)
    array, indices, updates = scatter.operands[0], scatter.operands[count], scatter.operands[count + 1 :]
    target, starts = rules.locate(kernel, op.windows, array, indices, updates[0].shape.dimensions, position, drops=True)
    guard = None
    for start, highest in starts:
        fits = Apply("LE", PRED, start, Const(start.type, highest))
        guard = fits if guard is None else Apply("and", PRED, guard, fits)
    offset = flatten(target, array.shape.dimensions)
    old = [Load(each, offset) for each in results]
    new = arithmetic.call(op.combiner, [*old, *(kernel.element(each, position) for each in updates)])
    along_window = {variable for d in op.update_window_dims for variable in position[d].free}
    order = sorted(variables, key=lambda each: each in along_window)  # one window after the other
    stores = tuple(Store(each, offset, value) for each, value in zip(results, new, strict=True))
    return Nest(tuple(order), stores, guard=guard, scatters=True, commutes=monoid_of(op.combiner) is not None)
