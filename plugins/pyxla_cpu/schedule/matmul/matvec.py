"""Lowers a large matrix times a vector, where K runs along the matrix's rows: each step of a language model.

for each few rows:
    for each vector or group of K:
        fetch a part of the next rows                  <- in the order of memory, which is one stream, not several
        accumulators += dequantized matrix * vector    <- quantized weights are widened in registers
    sum each accumulator's lanes, and do the nest's stores
"""

from __future__ import annotations

from pyxla.provisional import For, Hint, Index, Load, Nest, Statement, Substitution, Write, at_lane, volume, walk
from pyxla_cpu.rounding import ceil_div
from pyxla_cpu.schedule.general import Lowered
from pyxla_cpu.schedule.loops import Loops, Point, Span, Steps
from pyxla_cpu.schedule.reductions import write_reduction
from pyxla_cpu.targets import Target

_DEQUANTIZED_ROWS = 4  # at a time; each holds a scale, and perhaps a zero point, beside its accumulator
_LONGEST_UNROLLED_GROUP = 4  # vectors
_FEWEST_VECTORS = 16  # in a row
_FEWEST_ROWS = 16
_LONGEST_GROUP = 256  # terms that share a scale
_CACHED_SHARE = 8  # a matrix with fewer elements than this part of the L2 cache has bytes is probably in it


def lower_matvec(nest: Nest, target: Target, steps: Steps | None) -> Lowered | None:
    """None if the nest is no such contraction."""
    if not target.vector_bytes or not (matrix := _matrix(nest, target)):
        return None
    reduction, rows, along = nest.reduction, nest.variables[-1], nest.reduced[-1]
    assert reduction
    width, terms = target.lanes(reduction.results[0].type.byte_width), volume(nest.reduced)
    reducing = Loops(nest.reduced, along, width, width)
    if len(nest.reduced) > 1 and along.extent <= _LONGEST_UNROLLED_GROUP * width:
        reducing.unrolled.add(along)
    if any(each.value is matrix for each in reduction.contraction):
        loops = Loops(nest.variables, rows, width, width)
    else:
        loops = Loops(nest.variables, unroll_factors={rows: _DEQUANTIZED_ROWS})
    loops.span = Span(rows, steps) if steps else None

    def step(points: list[Point]) -> list[Statement]:
        statements, totals = write_reduction(reduction, reducing, points)
        start = Substitution(points[0] | dict.fromkeys(nest.reduced, Index())).index(matrix.index)
        first, count = (at_lane(start, start.lane, 0), start.lane.extent) if start.lane else (start, len(points))
        if loop := next((each for each in statements if isinstance(each, For)), None):
            size, part = matrix.type.byte_width, ceil_div(count * terms, loop.variable.extent)
            ahead = first + Index.of(loop.variable) * part + (count * terms + target.prefetch_lead_bytes // size)
            lines = [Load(matrix.array, ahead + each) for each in range(0, part, target.cache_line_bytes // size)]
            loop.body = [Hint(loads=lines), *loop.body]
        stores = [store for at, (total,) in zip(points, totals, strict=True) for store in nest.finished(at, total)]
        return [*statements, Write(stores)]

    return Lowered(loops.write(step), loops.steps(rows) if steps else 1)


def _matrix(nest: Nest, target: Target) -> Load | None:
    """The load that goes through a large array once, row by row."""
    if not nest.reduction or not nest.reduction.contraction or len(nest.variables) != 1 or len(nest.reduced) > 2:
        return None
    (rows,), along, terms = nest.variables, nest.reduced[-1], volume(nest.reduced)
    width = target.lanes(nest.reduction.results[0].type.byte_width)
    if rows.extent < _FEWEST_ROWS or terms < _FEWEST_VECTORS * width or along.extent < width:
        return None
    if len(nest.reduced) > 1 and along.extent > _LONGEST_GROUP:
        return None
    loads = [each for each in walk(nest.reduction.terms) if isinstance(each, Load)]
    if any(each.index.stride(along) not in (0, 1) for each in loads):
        return None
    found = [each for each in loads if each.index.stride(rows) == terms and each.index.stride(along)]
    return found[0] if len(found) == 1 and found[0].array.size >= target.l2_bytes // _CACHED_SHARE else None
