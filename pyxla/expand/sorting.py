"""Sort and top-k: find the order of the elements, then gather each operand in that order.

A comparator that goes by keys has them sorted by a routine. Any other gets a sorting network in HLO.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyxla.expand.flatten_tuples import nest
from pyxla.expand.sort_keys import Key, find_keys, unsigned_key
from pyxla.ir import Builder, Computation, ElementType, Instruction, Shape, ops
from pyxla.routines.ordering import first_in_order, select_few, selects_few
from pyxla.routines.routine import errors_at


def expand_sorting(build: Builder, instruction: Instruction) -> Instruction:
    """The rule."""
    op = instruction.op
    with errors_at(instruction.place):
        if isinstance(op, ops.TopK):
            return build.pack(_top_k(build, instruction.operands[0], op))
        assert isinstance(op, ops.Sort)
        return nest(build, _sort(build, instruction.operands, op.dimension, op.callees[0]), instruction.shape)


def _top_k(build: Builder, x: Instruction, op: ops.TopK) -> list[Instruction]:
    shapes = op.infer([x.shape], x.shape).elements  # which also refuses what has no order
    if not x.shape.size or not op.k:
        return [build.full(shape, 0) for shape in shapes]
    order = _top_positions(build, x, op.k, op.largest)
    return [_take(build, x, order, x.shape.rank - 1), order]


def _top_positions(build: Builder, x: Instruction, k: int, largest: bool) -> Instruction:
    is_few = selects_few(x.shape, k)
    if is_few and x.shape.element_type.bits >= 32:
        return select_few(build, x, k, descending=largest)
    keys, _ = unsigned_key(build, x, is_total=True, descending=largest)
    return select_few(build, keys, k, descending=False) if is_few else first_in_order(build, keys, k)


def _sort(build: Builder, arrays: Sequence[Instruction], dimension: int, less: Computation) -> Sequence[Instruction]:
    shape = arrays[0].shape
    if not shape.size or shape.dimensions[dimension] == 1:
        return arrays
    keys = find_keys(less)
    if keys is None:
        return _sorting_network(build, arrays, dimension, less)
    if not keys:
        return arrays
    last = shape.rank - 1
    others = [d for d in range(shape.rank) if d != dimension]
    words = [build.transpose(each, (*others, dimension)) for each in _packed_keys(build, arrays, less, keys)]
    # Each sort is stable, so sorting by the least significant word first leaves the order lexicographic.
    order = first_in_order(build, words.pop(), shape.dimensions[dimension])
    for word in reversed(words):
        refinement = first_in_order(build, _take(build, word, order, last), shape.dimensions[dimension])
        order = _take(build, order, refinement, last)
    order = build.transpose(order, (*range(dimension), last, *range(dimension, last)))
    return [_take(build, each, order, dimension) for each in arrays]


def _packed_keys(
    build: Builder, arrays: Sequence[Instruction], less: Computation, keys: Sequence[Key]
) -> list[Instruction]:
    """The keys of all elements, side by side in as few unsigned words as hold them; the most significant first."""
    words: list[Instruction] = []
    used, scalars = 0, [each.shape for each in less.parameters]
    for key in keys:
        function = build.computation("key", scalars, lambda b, *x, key=key: b.inline(replace(less, root=key.value), x))
        values = build.emit(ops.Map(function), *_interleave(arrays, arrays))
        word, bits = unsigned_key(build, values, key.is_total, key.descending)
        if words and used + bits <= 64:
            dtype = ElementType.U32 if used + bits <= 32 else ElementType.U64
            high = build.apply("shift-left", build.convert(words.pop(), dtype), bits)
            word, bits = build.or_(high, build.convert(word, dtype)), used + bits
        words.append(word)
        used = bits
    return words


def _sorting_network(
    build: Builder, arrays: Sequence[Instruction], dimension: int, less: Computation
) -> Sequence[Instruction]:
    """A bitonic sort. In each step, position i meets `i ^ mask`, and the lesser element goes to the lower position.

    So positions past the end, which count as greatest, never move, and any length will do. Each element carries its
    first position along to break ties, which makes the sort stable.
    """
    shape = arrays[0].shape.with_type(ElementType.S32)
    length = shape.dimensions[dimension]
    masks = []
    for level in range((length - 1).bit_length()):
        masks += [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]

    def exchange(build: Builder, step: Instruction, *state: Instruction) -> list[Instruction]:
        mask = build.reshape(build.dynamic_slice(build.constant(masks, ElementType.S32), [step], [1]), ())
        here = build.iota(shape, dimension)
        there = build.xor(here, mask)
        there = build.select(build.compare(there, "LT", length), there, here)
        low_origin, *low = (_take(build, each, build.minimum(here, there), dimension) for each in state)
        high_origin, *high = (_take(build, each, build.maximum(here, there), dimension) for each in state)
        rising = build.emit(ops.Map(less), *_interleave(low, high))
        falling = build.emit(ops.Map(less), *_interleave(high, low))
        swap = build.select(build.xor(rising, falling), falling, build.compare(high_origin, "LT", low_origin))
        source = build.select(swap, there, here)
        return [build.add(step, 1), *(_take(build, each, source, dimension) for each in state)]

    start = [build.full(Shape(ElementType.S32), 0), build.iota(shape, dimension), *arrays]
    return build.while_loop(lambda b, step, *_: b.compare(step, "LT", len(masks)), exchange, start)[2:]


def _interleave(first: Sequence[Instruction], second: Sequence[Instruction]) -> list[Instruction]:
    return [each for pair in zip(first, second, strict=True) for each in pair]


def _take(build: Builder, x: Instruction, positions: Instruction, dimension: int) -> Instruction:
    """NumPy's `take_along_axis`."""
    rank = x.shape.rank
    others = tuple(d for d in range(rank) if d != dimension)
    return build.emit(ops.Gather((), (dimension,), (dimension,), rank, (1,) * rank, others, others), x, positions)
