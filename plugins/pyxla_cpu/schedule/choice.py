"""Picks how a nest runs, by estimating the instructions that each choice of vector variable would take."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyxla.provisional import Indexed, Load, Nest, Reduction, Scalar, Var, Within, computed_scalars, volume, walk
from pyxla_cpu.codegen.gathers import BLOCK_SIDE
from pyxla_cpu.rounding import ceil_div
from pyxla_cpu.schedule import costs
from pyxla_cpu.schedule.costs import size
from pyxla_cpu.schedule.interleave import fields_of
from pyxla_cpu.schedule.loops import vector_first
from pyxla_cpu.targets import LINE_PAIR_BYTES, Target

# In instructions:
_MOST_INTERLEAVED = 1600
_LONG_NEST = 2048  # what follows a shorter one waits for its latency
_CHEAP_FIELD, _CHEAP_FUNCTION_OF_FIELDS = 40, 16

# In statements:
_SHORT_TERM = 6
_BUSY_TERM = 4  # that leaves the adders time to catch up
_SHORT_UPDATE = 16
_LARGEST_BODY = 96  # that unrolling may bring a loop's body to
_LARGEST_TRANSPOSING_BODY = 128
_LARGEST_INTERLEAVED_BODY = 384

_FEW_ACCUMULATORS = 6  # twice as many still fit in 16 registers
_MOST_CHAINS = 20  # side by side; more of them crowd the registers
_LONG_ROW = 512  # terms
_ROWS_AT_ONCE = 4
_MANY_UPDATES = 64
_SPREAD_UPDATES = 1024
_MASK_BYTES = 4  # of a lane of a condition on the position


class Schedule(NamedTuple):
    """`vector` is the nest's variable that runs across lanes, and `along` the reduction's.

    With both, each lane's reduction has a vector of its own, and the accumulators are gathered into one at the end.
    A variable in `unroll_factors` takes that many steps at once, so that their chains of operations overlap.
    """

    width: int = 1
    vector: Var | None = None
    along: Var | None = None
    unroll_factors: Mapping[Var, int] = {}
    cost: float = 0  # instructions, roughly
    interleaved: bool = False  # the unrolled steps take turns, operation by operation
    spread: Var | None = None  # its unrolled steps lie far apart


def choose_schedule(nest: Nest, target: Target) -> Schedule:
    combining = costs.combining_size(nest.reduction) if nest.reduction else 0
    choices = [_estimate(nest, 1, None, None, combining, target)]
    for vector, along in _vector_choices(nest, combining) if target.vector_bytes else ():
        choices.append(_estimate(nest, _width(nest, [vector, along], target), vector, along, combining, target))
    best = min(choices, key=lambda each: each.cost)

    if nest.scatters:
        return _scatter_schedule(nest, best, target)
    if nest.reduction:
        factors = _reduction_unroll_factors(nest, nest.reduction, best, combining, target)
        has_long_chains = max(_chains(each, target) for each in (nest.inner, nest.outer)) > 1
        return best._replace(unroll_factors=factors, interleaved=has_long_chains)
    if best.vector is None:
        return best
    if fields := _interleaved_fields(nest, best.vector):
        return best._replace(unroll_factors={fields: fields.extent}, interleaved=True)
    if across := costs.transposed_along(nest.outer, best.vector, nest.variables):
        return best._replace(unroll_factors={across: _transposed_columns(nest, best.vector, across, target)})
    if (chains := min(_chains(nest.outer, target), best.vector.extent // best.width)) > 1:
        return best._replace(unroll_factors={best.vector: chains}, interleaved=True)
    if rows := _looked_up_rows(nest, best):
        return best._replace(unroll_factors={rows: _ROWS_AT_ONCE})
    return best


def _looked_up_rows(nest: Nest, schedule: Schedule) -> Var | None:
    """The variable over many gathered rows of one vector each, where the loop's own counting is much of the work."""
    *outer, last = nest.variables
    if not outer or last is not schedule.vector or last.extent > schedule.width or outer[-1].extent < _LONG_ROW:
        return None
    is_gather = any(isinstance(each, Load) and computed_scalars(each.index) for each in nest.outer)
    return outer[-1] if is_gather and size(nest.outer) <= _SHORT_UPDATE else None


def _chains(scalars: Sequence[Scalar], target: Target) -> int:
    """The processor looks ahead less far than one long chain of operations, so it is given several side by side."""
    longest, cost = costs.longest_chain(scalars, target), costs.arithmetic_cost(scalars, target)
    if longest < target.long_chain:
        return 1
    return next((count for count in (4, 2) if count * cost <= min(_MOST_CHAINS * longest, _MOST_INTERLEAVED)), 1)


def is_better_scalar(nest: Nest, most_points: int, target: Target) -> bool:
    """In a vector, each field of a record would wait for the slowest, and be shuffled in and out."""
    points = volume(nest.variables)
    if nest.reduction or points > most_points:
        return False
    each_cost = costs.function_costs(nest.outer, target)
    return sum(each_cost) <= _CHEAP_FIELD and max(each_cost, default=0) * points <= _CHEAP_FUNCTION_OF_FIELDS


def _vector_choices(nest: Nest, combining: int) -> list[tuple[Var | None, Var | None]]:
    """Values for `vector` and `along`. The inner variables come first, and so win a tie."""
    vectors = [each for each in reversed(nest.variables) if _may_be_vector(nest, each)]
    choices: list[tuple[Var | None, Var | None]] = [(each, None) for each in vectors]
    for along in reversed(nest.reduced):
        choices.append((None, along))
        # That is written out for each lane, and saves only in gathering them.
        if vectors and size(nest.inner) + combining <= _SHORT_TERM and volume(nest.reduced) < _LONG_ROW:
            choices.append((vectors[0], along))
    return choices


def _may_be_vector(nest: Nest, variable: Var) -> bool:
    """The lanes of a scatter must be different elements, which all are stored or all dropped."""
    if not nest.scatters:
        return True
    return bool(nest.stores[0].offset.stride(variable)) and not (nest.guard and variable in nest.guard.free)


def _width(nest: Nest, variables: Sequence[Var | None], target: Target) -> int:
    """Enough lanes to fill a register with the widest data. What only says where to load does not count."""
    scalars = nest.inner + nest.outer
    placing = set(walk(x for each in scalars if isinstance(each, Indexed) for x in computed_scalars(each.index)))
    varying = [each for each in scalars if not each.free.isdisjoint(variables) and each not in placing]
    widths = [_MASK_BYTES if isinstance(each, Within) else each.type.byte_width for each in varying]
    return target.lanes(max(widths + [store.array.type.byte_width for store in nest.stores]))


def _estimate(
    nest: Nest, width: int, vector: Var | None, along: Var | None, combining: int, target: Target
) -> Schedule:
    stores = sum(costs.access_cost(store.offset, vector, width) for store in nest.stores)
    if fields := _interleaved_fields(nest, vector):
        stores = min(stores, fields.extent * len(nest.stores))
    cost = _steps(nest.variables, vector, width) * (costs.step_cost(nest, nest.outer, vector, width, target) + stores)
    if reduction := nest.reduction:
        term = costs.step_cost(nest, nest.inner, along or vector, width, target) + combining
        if along:
            gathering = (combining + 2) * (1 if vector else math.log2(width) + 1)
            cost += volume(nest.variables) * (_steps(reduction.variables, along, width) * term + gathering)
        else:
            cost += _steps(nest.variables, vector, width) * volume(reduction.variables) * term
    # A little overhead keeps work on a few scalars out of vectors, where it would only be shuffled about.
    return Schedule(width, vector, along, cost=cost + (1 if vector or along else 0))


def _interleaved_fields(nest: Nest, vector: Var | None) -> Var | None:
    fields = fields_of(nest, vector)
    return fields if fields and fields.extent * size(nest.outer) <= _LARGEST_INTERLEAVED_BODY else None


def _steps(variables: Sequence[Var], vector: Var | None, width: int) -> int:
    return math.prod(ceil_div(each.extent, width) if each is vector else each.extent for each in variables)


def _transposed_columns(nest: Nest, vector: Var, across: Var, target: Target) -> int:
    """The columns of a block share their loads, and with enough of them each cache line is visited once.

    Each column is a row of the result. If those evict each other, half as many are faster, unless a line that was
    only half read would be gone by the next block.
    """
    store, count = nest.stores[0], 4 * BLOCK_SIDE
    element_bytes = store.array.type.byte_width
    steps = [(x.index.stride(vector) or 0) * x.type.byte_width for x in nest.outer if isinstance(x, Load)]
    reads_whole_lines = count // 2 * element_bytes >= target.cache_line_bytes
    if costs.evict_each_other(count, (store.offset.stride(across) or 0) * element_bytes, target) and (
        reads_whole_lines or not any(costs.evict_each_other(2 * count, each, target) for each in steps)
    ):
        count //= 2
    while count > BLOCK_SIDE and (count > across.extent or count * size(nest.outer) > _LARGEST_TRANSPOSING_BODY):
        count //= 2
    return count


def _reduction_unroll_factors(
    nest: Nest, reduction: Reduction, schedule: Schedule, combining: int, target: Target
) -> dict[Var, int]:
    """Enough accumulators to hide the latency of combining, as far as the size of the code allows."""
    unroll_factors: dict[Var, int] = {}
    if schedule.vector and schedule.along:  # each lane has a total of its own already
        return unroll_factors
    lanes_along = schedule.along or schedule.vector
    steps = {each: _steps([each], lanes_along, schedule.width) for each in nest.variables + reduction.variables}
    term = costs.code_size(nest, nest.inner, lanes_along, schedule.width) + combining
    wanted = min(target.accumulators // len(reduction.terms), _LARGEST_BODY // (term + 1))
    if costs.arithmetic_cost(nest.inner, target) >= 2 * target.accumulators:  # such terms hide the latency themselves
        wanted = min(wanted, 2)
    # A contraction's results share their loads, so it gains from more of them.
    is_busy = term >= _BUSY_TERM and schedule.cost >= _LONG_NEST and not reduction.contraction
    enough = target.accumulators // 2 if is_busy else 2 * _FEW_ACCUMULATORS
    wanted = min(wanted, enough)
    if not schedule.along:
        # Neighbouring results often share loads. Each brings its own copy of the work after the reduction.
        affordable = max(_LARGEST_BODY // (costs.code_size(nest, nest.outer, schedule.vector, schedule.width) + 1), 1)
        for variable in vector_first(nest.variables, schedule.vector)[:2]:
            unroll_factors[variable] = _even_share(steps[variable], min(wanted, affordable))
            wanted, affordable = wanted // unroll_factors[variable], affordable // unroll_factors[variable]
    # Several accumulators for one result have to be combined at the end, which a short loop does not repay.
    inner = schedule.along or reduction.variables[-1]
    accumulators = len(reduction.terms) * math.prod(unroll_factors.values())
    if not schedule.along and accumulators <= min(_FEW_ACCUMULATORS, enough - 1) and term <= _SHORT_TERM:
        wanted = max(wanted, 2)
    # With only one result there is nothing else to do meanwhile, so even a short sum does repay them.
    fewest_terms = 2 if all(steps[each] == 1 for each in nest.variables) else 4
    unroll_factors[inner] = _even_share(steps[inner], min(wanted, 4, steps[inner] // fewest_terms))
    if (points := math.prod(unroll_factors.values())) < (chains := _chains(nest.inner, target)):
        unroll_factors[inner] = _even_share(steps[inner], chains * unroll_factors[inner] // points)
    if schedule.vector and (across := costs.transposed_along(nest.inner, schedule.vector, reduction.variables)):
        unroll_factors[across] = BLOCK_SIDE
    return unroll_factors


def _scatter_schedule(nest: Nest, schedule: Schedule, target: Target) -> Schedule:
    """Several windows at once, so that their cache misses overlap.

    Indices are often sorted, and then each update waits for the store of the one before. So a long sum takes its
    windows from places that lie far apart. Otherwise each element gets its updates in order.
    """
    ordered = [each for each in nest.variables if not nest.separates(each)]
    if not ordered or ordered[-1] is schedule.vector or ordered[-1].extent < _MANY_UPDATES:
        return schedule
    variable, windows = ordered[-1], 8 if size(nest.outer) <= _SHORT_UPDATE else 4
    factors = {variable: windows}
    if schedule.vector:
        # Threads share a row by its steps. Two that wrote to one pair of cache lines would take it from each other.
        vector_bytes = schedule.width * nest.stores[0].array.type.byte_width
        vectors = min(LINE_PAIR_BYTES // vector_bytes, ceil_div(schedule.vector.extent, schedule.width))
        factors = {variable: max(windows // vectors, 2), schedule.vector: vectors}
    if nest.commutes and variable.extent >= _SPREAD_UPDATES:
        factors[variable] = min(factors[variable], target.l1_ways - 2)  # each is a stream through every array
        return schedule._replace(unroll_factors=factors, spread=variable)
    return schedule._replace(unroll_factors=factors)


def _even_share(steps: int, most: int) -> int:
    """Up to `most` steps at once; fewer, if then none is left over."""
    most = max(min(most, steps), 1)
    return next((count for count in range(most, most // 2, -1) if steps % count == 0), most)
