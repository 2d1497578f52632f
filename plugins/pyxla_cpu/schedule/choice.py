"""Picks how a nest runs, by estimating the instructions that each choice of vector variable would take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pyxla.loops.index import Clamped, Index, Var
from pyxla.loops.nest import Nest
from pyxla.loops.rules import Fold
from pyxla.loops.scalar import Apply, Const, Hole, Indexed, Load, Scalar, Within, computed_scalars, walk
from pyxla_cpu.schedule.loops import vector_first
from pyxla_cpu.schedule.weave import fields_of
from pyxla_cpu.target import Target

_INSTRUCTIONS = {
    **dict.fromkeys(("divide", "sqrt"), 8),
    **dict.fromkeys(("rsqrt", "tanh", "erf", "exponential", "exponential-minus-one"), 16),
    **dict.fromkeys(("log", "log-plus-one", "sine", "cosine"), 24),
    **dict.fromkeys(("remainder", "tan", "atan2"), 40),
    "cbrt": 200,
    "power": 120,
    "bitcast": 0,
}
_LONG_CHAIN = 60
_WORTH_INTERLEAVING = 1000
_RUNNING_TOTALS = 8  # independent ones that keep two four-cycle adders busy
_LARGEST_BODY = 96  # expressions in a loop body that copies may bring it to


@dataclass(frozen=True)
class Schedule:
    """`vector` is the nest's variable that runs across lanes, and `along` the fold's.

    With both, each lane's fold has a vector of its own, and the totals are gathered into one at the end.
    A variable in `copies` takes that many steps at once, so that their chains of operations overlap.
    """

    width: int = 1
    vector: Var | None = None
    along: Var | None = None
    copies: dict[Var, int] = field(default_factory=dict)
    cost: float = 0  # instructions, roughly
    interleaved: bool = False


def choose_schedule(nest: Nest, target: Target) -> Schedule:
    folded = nest.fold.variables if nest.fold else ()
    combining = combining_size(nest.fold) if nest.fold else 0
    choices = [_estimate(nest, 1, None, None, combining)]
    if target.vector_bytes:
        vectors = [each for each in reversed(nest.variables) if _may_be_vector(nest, each)]
        pairs: list[tuple[Var | None, Var | None]] = [(each, None) for each in vectors]
        for along in reversed(folded):
            pairs.append((None, along))
            if vectors and size(nest.inner) + combining <= 6:
                pairs.append((vectors[0], along))
        choices += [_estimate(nest, _width(nest, pair, target), *pair, combining) for pair in pairs]
    best = min(choices, key=lambda each: each.cost)
    if fields := _woven_fields(nest, best.vector):
        return replace(best, copies={fields: fields.extent}, interleaved=True)
    copies = _copies(nest, best, combining)
    is_plain = not (copies or nest.fold or nest.scatters) and best.cost >= _WORTH_INTERLEAVING
    if is_plain and best.vector and best.vector.extent >= 4 * best.width and arithmetic_cost(nest.outer) >= _LONG_CHAIN:
        # The processor looks ahead less far than one long chain, so it is given two side by side.
        return replace(best, copies={best.vector: 2}, interleaved=True)
    return replace(best, copies=copies)


def is_better_scalar(nest: Nest, most_points: int) -> bool:
    """In a vector, each field of a record would wait for the slowest, and be shuffled in and out."""
    points = math.prod(each.extent for each in nest.variables)
    costs = [_INSTRUCTIONS.get(each.function, 1) for each in nest.outer if isinstance(each, Apply) and each.free]
    return not nest.fold and points <= most_points and sum(costs) <= 40 and max(costs, default=0) * points <= 16


def size(scalars: Iterable[Scalar]) -> int:
    """How many statements the expressions take."""
    return sum(isinstance(each, Apply | Indexed) for each in scalars)


def code_size(nest: Nest, scalars: Sequence[Scalar], vector: Var | None, width: int) -> int:
    """Likewise, counting what it takes to put vectors together."""
    loads = [_load_cost(nest, each, vector, width) for each in scalars if isinstance(each, Load)]
    return size(scalars) + sum(int(2 * each) for each in loads if each > 1.5)


def arithmetic_cost(scalars: Iterable[Scalar]) -> int:
    return sum(_INSTRUCTIONS.get(each.function, 1) for each in scalars if isinstance(each, Apply) and each.free)


def combining_size(fold: Fold) -> int:
    return size(walk(fold.step(fold.results, [Hole(each.type) for each in fold.results])))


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
    widths = [4 if isinstance(each, Within) else each.type.byte_width for each in varying]
    return target.lanes(max(widths + [store.array.type.byte_width for store in nest.stores]))


def _estimate(nest: Nest, width: int, vector: Var | None, along: Var | None, combining: int) -> Schedule:
    points = math.prod(each.extent for each in nest.variables)
    stores = sum(_access_cost(store.offset, vector, width) for store in nest.stores)
    if fields := _woven_fields(nest, vector):
        stores = min(stores, fields.extent * len(nest.stores))
    cost = _steps(nest.variables, vector, width) * (_cost(nest, nest.outer, vector, width) + stores)
    if fold := nest.fold:
        term = _cost(nest, nest.inner, along or vector, width) + combining
        if along:
            gathering = (combining + 2) * (1 if vector else math.log2(width) + 1)
            cost += points * (_steps(fold.variables, along, width) * term + gathering)
        else:
            cost += _steps(nest.variables, vector, width) * _steps(fold.variables, None, 1) * term
    # A little overhead keeps work on a few scalars out of vectors, where it would only be shuffled about.
    return Schedule(width, vector, along, cost=cost + (1 if vector or along else 0))


def _woven_fields(nest: Nest, vector: Var | None) -> Var | None:
    fields = fields_of(nest, vector)
    return fields if fields and fields.extent * size(nest.outer) <= 4 * _LARGEST_BODY else None


def _steps(variables: Sequence[Var], vector: Var | None, width: int) -> int:
    return math.prod(-(-each.extent // width) if each is vector else each.extent for each in variables)


def _cost(nest: Nest, scalars: Sequence[Scalar], vector: Var | None, width: int) -> float:
    total = 0.0
    for each in scalars:
        if isinstance(each, Apply):
            total += _INSTRUCTIONS.get(each.function, 1) if each.free else 0
        elif isinstance(each, Load):
            total += _load_cost(nest, each, vector, width)
        elif not isinstance(each, Const | Hole):
            total += 1
    return total


def _load_cost(nest: Nest, load: Load, vector: Var | None, width: int) -> float:
    """Lanes that lie close together, and the columns of a block, take a few wide loads and shuffles."""
    cost = _access_cost(load.index, vector, width)
    if vector is None or cost <= 1.5 or not (stride := load.index.stride(vector)):
        return cost
    lanes = min(width, vector.extent)
    if 2 * abs(stride) <= width and (lanes > 4 or load.array.size > 64):
        return min(cost, 1.2 * abs(stride) * lanes / width + 1)
    variables = nest.variables + (nest.fold.variables if nest.fold else ())
    if lanes == width and load.type.bits >= 32 and load.array.size > 64 and transposed_along([load], vector, variables):
        return min(cost, width * load.type.byte_width / 16 + 2.5)
    return cost


def transposed_along(scalars: Iterable[Scalar], vector: Var, variables: Sequence[Var]) -> Var | None:
    """The variable along which some load is contiguous while its lanes lie far apart."""
    far = [each.index for each in scalars if isinstance(each, Load) and abs(each.index.stride(vector) or 0) >= 4]
    return next((each for each in variables for index in far if index.stride(each) == 1 and each.extent >= 4), None)


def _access_cost(offset: Index, vector: Var | None, width: int) -> float:
    if vector is None or offset.stride(vector) in (0, 1):
        return 1
    return 1.5 if _is_contiguous_inside(offset, vector) else 1.5 * min(width, vector.extent)


def _is_contiguous_inside(offset: Index, vector: Var) -> bool:
    """An index that is only clamped is contiguous nearly everywhere, once the loop is cut at the edges."""
    moving = [(atom, coefficient) for atom, coefficient in offset.terms.items() if vector in atom.free]
    if len(moving) != 1 or moving[0][1] != 1:
        return False
    atom = moving[0][0]
    return atom is vector or (isinstance(atom, Clamped) and _is_contiguous_inside(atom.operand, vector))


def _copies(nest: Nest, schedule: Schedule, combining: int) -> dict[Var, int]:
    """Enough running totals to hide the latency of combining, as far as the size of the code allows."""
    fold, copies = nest.fold, dict[Var, int]()
    if nest.scatters:
        return _scatter_copies(nest, schedule)
    if not fold and schedule.vector and (across := transposed_along(nest.outer, schedule.vector, nest.variables)):
        # The columns of a block share their loads, and with enough of them each cache line is visited once.
        return {across: next(n for n in (16, 8, 4) if n == 4 or (n <= across.extent and n * size(nest.outer) <= 128))}
    if not fold or (schedule.vector and schedule.along):
        return copies
    term = code_size(nest, nest.inner, schedule.along or schedule.vector, schedule.width) + combining
    wanted = min(_RUNNING_TOTALS // len(fold.terms), _LARGEST_BODY // (term + 1))
    steps = {
        each: _steps([each], schedule.along or schedule.vector, schedule.width)
        for each in nest.variables + fold.variables
    }
    if not schedule.along:
        # Neighbouring results often share loads. Each brings its own copy of the work after the fold.
        affordable = max(_LARGEST_BODY // (code_size(nest, nest.outer, schedule.vector, schedule.width) + 1), 1)
        for variable in vector_first(nest.variables, schedule.vector)[:2]:
            copies[variable] = _even_share(steps[variable], min(wanted, affordable))
            wanted, affordable = wanted // copies[variable], affordable // copies[variable]
    inner = schedule.along or fold.variables[-1]
    copies[inner] = _even_share(steps[inner], min(wanted, 4, steps[inner] // 4))
    if schedule.vector and (across := transposed_along(nest.inner, schedule.vector, fold.variables)):
        copies[across] = 4
    return copies


def _scatter_copies(nest: Nest, schedule: Schedule) -> dict[Var, int]:
    """Several windows at once, so that their cache misses overlap. Each element still gets its updates in order."""
    ordered = [each for each in nest.variables if not nest.separates(each)]
    if not ordered or ordered[-1] is schedule.vector or ordered[-1].extent < 64:
        return {}
    return {ordered[-1]: 8 if size(nest.outer) <= 16 else 4}


def _even_share(steps: int, most: int) -> int:
    """Up to `most` steps at once; fewer, if then none is left over."""
    most = max(min(most, steps), 1)
    return next((count for count in range(most, most // 2, -1) if steps % count == 0), most)
