"""Rough counts: of the instructions that expressions take to run, and of the statements that they take to write."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from pyxla.provisional import (
    Apply,
    Clamped,
    Hole,
    Index,
    Indexed,
    Load,
    Machine,
    Nest,
    Number,
    Reduction,
    Scalar,
    Var,
    Within,
    computed_scalars,
    operands_first,
    walk,
)
from pyxla_cpu.codegen.gathers import BLOCK_SIDE, PIECE_BYTES, is_small, is_worth_wide_access

_ONE_LANE = 1.5  # to move a lane between memory and a vector
_NEARLY_CONTIGUOUS = 1.5
_LOOKUP_LATENCY = 4  # an index leaves its vector, and the element joins another


def size(scalars: Iterable[Scalar]) -> int:
    """How many statements the expressions take."""
    return sum(
        isinstance(each, Indexed) or (isinstance(each, Apply) and each.function != "rounded") for each in scalars
    )


def code_size(nest: Nest, scalars: Sequence[Scalar], vector: Var | None, width: int) -> int:
    """Likewise, counting what it takes to put vectors together."""
    loads = [_load_cost(nest, each, vector, width) for each in scalars if isinstance(each, Load)]
    return size(scalars) + sum(int(2 * each) for each in loads if each > _NEARLY_CONTIGUOUS)


def combining_size(reduction: Reduction) -> int:
    """How many statements it takes to bring one term into the accumulators."""
    return size(walk(reduction.step(reduction.results, [Hole(each.type) for each in reduction.results])))


def function_costs(scalars: Iterable[Scalar], machine: Machine) -> list[int]:
    """The instructions of each function that is applied. What depends on no variable is done once, and left out."""
    return [machine.cost(each.function) for each in scalars if isinstance(each, Apply) and each.free]


def arithmetic_cost(scalars: Iterable[Scalar], machine: Machine) -> int:
    return sum(function_costs(scalars, machine))


def longest_chain(scalars: Sequence[Scalar], machine: Machine) -> int:
    """The most instructions in a row of which each waits for the one before."""
    lengths: dict[Scalar, int] = {}

    def length(x: Scalar) -> int:
        if isinstance(x, Load) and x.free and (indices := computed_scalars(x.index)):
            return _LOOKUP_LATENCY + max(lengths.get(each, 0) for each in indices)
        return lengths.get(x, 0)

    for each in operands_first(scalars):
        lengths[each] = (machine.cost(each.function) if each.free else 0) + max(map(length, each.operands))
    return max(lengths.values(), default=0)


def step_cost(nest: Nest, scalars: Sequence[Scalar], vector: Var | None, width: int, machine: Machine) -> float:
    """The instructions that compute the expressions once, with `width` lanes along `vector`."""
    loads = sum(_load_cost(nest, each, vector, width) for each in scalars if isinstance(each, Load))
    return loads + arithmetic_cost(scalars, machine) + sum(isinstance(each, (Number, Within)) for each in scalars)


def access_cost(offset: Index, vector: Var | None, width: int) -> float:
    """Of a load or a store that takes a whole vector if it can, and else goes lane by lane."""
    if vector is None or offset.stride(vector) in (0, 1):
        return 1
    return _NEARLY_CONTIGUOUS if _is_contiguous_inside(offset, vector) else _ONE_LANE * min(width, vector.extent)


def transposed_along(scalars: Iterable[Scalar], vector: Var, variables: Sequence[Var]) -> Var | None:
    """The variable along which some load is contiguous while its lanes lie far apart."""
    offsets = [each.index for each in scalars if isinstance(each, Load)]
    far = [each for each in offsets if abs(each.stride(vector) or 0) >= BLOCK_SIDE]
    for variable in variables:
        if variable.extent >= BLOCK_SIDE and any(each.stride(variable) == 1 for each in far):
            return variable
    return None


def evict_each_other(count: int, step_bytes: int, machine: Machine) -> bool:
    """Whether the lines of so many vectors, that far apart, are too many for some set of the first-level cache."""
    line = machine.cache_line_bytes
    sets = max(machine.l1_bytes // machine.l1_ways // line, 1)
    lines = {(n * step_bytes + end) // line for n in range(count) for end in (0, line - 1)}
    return max(Counter(each % sets for each in lines).values()) > machine.l1_ways


def _load_cost(nest: Nest, load: Load, vector: Var | None, width: int) -> float:
    """Lanes that lie close together, and the columns of a block, take a few wide loads and shuffles."""
    cost = access_cost(load.index, vector, width)
    if vector is None or cost <= _NEARLY_CONTIGUOUS or not (stride := load.index.stride(vector)):
        return cost
    lanes = min(width, vector.extent)
    if 2 * abs(stride) <= width and is_worth_wide_access(load.array, lanes):
        return min(cost, 1.2 * abs(stride) * lanes / width + 1)
    fills_blocks = lanes == width and load.type.byte_width * width >= PIECE_BYTES and not is_small(load.array)
    if fills_blocks and transposed_along([load], vector, nest.variables + nest.reduced):
        return min(cost, width * load.type.byte_width / PIECE_BYTES + 2.5)
    return cost


def _is_contiguous_inside(offset: Index, vector: Var) -> bool:
    """An index that is only clamped is contiguous nearly everywhere, once the loop is cut at the edges."""
    moving = [atom for atom in offset.terms if vector in atom.free]
    if len(moving) != 1 or offset.terms[moving[0]] != 1:
        return False
    (atom,) = moving
    return atom is vector or (isinstance(atom, Clamped) and _is_contiguous_inside(atom.operand, vector))
