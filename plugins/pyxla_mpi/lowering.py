"""Collectives as calls of MPI, with plain HLO around them that puts each member's part in one piece."""

from __future__ import annotations

from dataclasses import dataclass

from pyxla import ArgumentError, Builder, ElementType, Literal, Module, Shape, UnsupportedError, VerifyError
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import HARMLESS_ATTRIBUTES, leaves, nest, regularize, rewrite
from pyxla_mpi import PREFIX
from pyxla_mpi.calls import Call, look_up, own_rank
from pyxla_mpi.grid import Grid, Groups, find_grid
from pyxla_mpi.reductions import reduce_over_ranks
from pyxla_mpi.team import Team


@dataclass(frozen=True)
class Lowered:
    """A module without collectives. Its calls use communicator n for `groupings[n]`; the first is all the ranks."""

    module: Module
    size: int
    groupings: tuple[Groups, ...]


def lower_collectives(module: Module, size: int | None) -> Lowered:
    """The one program that each of `size` ranks runs; with None, of as many as the module says."""
    module = regularize(module)
    for computation in module.computations:
        for each in computation.instructions:
            if isinstance(each.op, ops.CustomCall) and each.op.target.startswith(PREFIX):
                raise UnsupportedError(f"{each.place}: {each.op.target!r} is the mpi backend's own call")
    rule = _Rule(find_grid(module, size))
    return Lowered(rewrite(module, rule), rule.grid.size, tuple(rule.communicators))


class _Rule:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.communicators: dict[Groups, int] = {(tuple(range(grid.size)),): 0}

    def __call__(self, build: Builder, instruction: Instruction) -> Instruction | None:
        op = instruction.op
        if isinstance(op, ops.ReplicaId | ops.PartitionId):
            rank = own_rank(build) if self.grid.size > 1 else build.constant(0, ElementType.S32)
            function = "divide" if isinstance(op, ops.ReplicaId) else "remainder"
            return build.convert(build.apply(function, rank, self.grid.partitions), ElementType.U32)
        if not isinstance(op, ops.Collective):
            return None
        arrays = [leaf for each in instruction.operands for leaf in leaves(build, each)]
        _check(instruction, arrays)
        results = self._results(build, instruction, arrays)
        # The copy computes nothing. It keeps the declared layout, which a bitcast of the result would need.
        return build.keep(instruction.with_operands((nest(build, results, instruction.shape),), ops.Copy()))

    def _results(self, build: Builder, instruction: Instruction, arrays: list[Instruction]) -> list[Instruction]:
        op, groups = instruction.op, self.grid.groups(instruction)
        wanted = [shape.without_layout() for _, shape in instruction.shape.leaves()]
        if isinstance(op, ops.CollectivePermute):
            _require_shapes(instruction, arrays, wanted, 1)
            return [self._permute(build, x, groups, instruction.name) if x.shape.size else x for x in arrays]
        members = {rank for group in groups for rank in group}
        team = self._team(build, groups, members, instruction.name)
        if not (team.is_even or isinstance(op, ops.AllReduce | ops.CollectiveBroadcast)):
            raise VerifyError(f"{instruction.place}: the replica groups of {op.opcode} must be of one size")
        _require_shapes(instruction, arrays, wanted, team.size)
        if isinstance(op, ops.AllToAll) and not op.dimensions:
            return _exchange_operands(team, arrays)
        results = [
            _exchange(team, op, x, shape) if shape.size else build.constant(Literal(shape))
            for x, shape in zip(arrays, wanted, strict=True)
        ]
        if len(members) < self.grid.size:
            is_member = build.compare(look_up(build, [n in members for n in range(self.grid.size)]), "NE", 0)
            results = [build.select(is_member, each, 0) for each in results]
        return results

    def _team(self, build: Builder, groups: Groups, members: set[int], name: str) -> Team:
        """A rank outside every group, which only a broadcast allows, is a group to itself."""
        groups = tuple(sorted([*groups, *((rank,) for rank in range(self.grid.size) if rank not in members)]))
        is_alone = len(groups) == self.grid.size
        number = 0 if is_alone else self.communicators.setdefault(groups, len(self.communicators))
        return Team(build, groups, number, name)

    def _permute(self, build: Builder, x: Instruction, pairs: Groups, name: str) -> Instruction:
        if self.grid.size == 1:
            return x if pairs else build.full_like(x, 0)
        peers = [-1] * (2 * self.grid.size)
        for source, target in pairs:
            peers[2 * source], peers[2 * target + 1] = target, source
        return Call("permute", peers=peers).emit(build, [x], x.shape.without_layout(), name)


def _exchange(team: Team, op: object, x: Instruction, wanted: Shape) -> Instruction:
    build = team.build
    match op:
        case ops.AllReduce() | ops.ReduceScatter():
            x = build.convert(x, op.reducer.root.shape.element_type)  # XLA lets the reducer have another precision
            if scatter := isinstance(op, ops.ReduceScatter):
                x = _split(build, x, op.dimension, team.size)
            return build.convert(reduce_over_ranks(team, op.reducer, x, scatter), wanted.element_type)
        case ops.AllGather():
            return _join(build, team.gather(x), op.dimension)
        case ops.AllToAll():
            return _join(build, team.transpose(_split(build, x, op.dimensions[0], team.size)), op.dimensions[0])
    return team.broadcast(x)


def _exchange_operands(team: Team, arrays: list[Instruction]) -> list[Instruction]:
    build, shape = team.build, arrays[0].shape
    if not shape.size:
        return arrays
    rows = team.transpose(build.concatenate([build.reshape(each, (1, shape.size)) for each in arrays], 0))
    return [build.reshape(build.slice_along(rows, 0, n, n + 1), shape.dimensions) for n in range(team.size)]


def _split(build: Builder, x: Instruction, dimension: int, count: int) -> Instruction:
    """The `count` equal parts of `x` along `dimension`, as rows."""
    sizes = x.shape.dimensions
    parts = build.reshape(x, (*sizes[:dimension], count, sizes[dimension] // count, *sizes[dimension + 1 :]))
    return build.transpose(parts, [dimension, *(d for d in range(len(sizes) + 1) if d != dimension)])


def _join(build: Builder, rows: Instruction, dimension: int) -> Instruction:
    """The inverse of `_split`."""
    count, *sizes = rows.shape.dimensions
    order = list(range(1, len(sizes) + 1))
    order.insert(dimension, 0)
    sizes[dimension] *= count
    return build.reshape(build.transpose(rows, order), sizes)


def _check(instruction: Instruction, arrays: list[Instruction]) -> None:
    """The verifier knows nothing of collectives but their declared shapes."""
    op, place = instruction.op, instruction.place
    for extra in instruction.extras:
        if extra.key not in HARMLESS_ATTRIBUTES:
            raise UnsupportedError(f"{place}: pyxla does not know the attribute {extra.key} of {op.opcode}")
    shapes = [*(each.shape for each in arrays), *(shape for _, shape in instruction.shape.leaves())]
    if not arrays or len(shapes) != 2 * len(arrays) or not all(each.is_array for each in shapes):
        raise VerifyError(f"{place}: {op.opcode} takes arrays, and gives one array for each")
    if isinstance(op, ops.AllReduce | ops.ReduceScatter) and not _can_reduce(op.reducer, shapes):
        raise VerifyError(f"{place}: the reducer must take two scalars of the operands' type, and give one")
    dimensions = _dimensions(op)
    if len(dimensions) > 1 or not all(0 <= d < each.shape.rank for d in dimensions for each in arrays):
        raise VerifyError(f"{place}: {op.opcode} works along one dimension that all its operands have")


def _can_reduce(reducer: Computation, shapes: list[Shape]) -> bool:
    scalar, kind = reducer.root.shape, reducer.root.shape.element_type
    is_binary = len(reducer.parameters) == 2 and all(each.shape.compatible(scalar) for each in reducer.parameters)
    if not (is_binary and scalar.is_array and scalar.rank == 0):
        return False
    return all(each.element_type is kind or (each.element_type.is_float and kind.is_float) for each in shapes)


def _dimensions(op: object) -> tuple[int, ...]:
    if isinstance(op, ops.AllGather | ops.ReduceScatter):
        return (op.dimension,)
    return op.dimensions if isinstance(op, ops.AllToAll) else ()


def _require_shapes(instruction: Instruction, arrays: list[Instruction], wanted: list[Shape], count: int) -> None:
    """Where the groups are left out, only the shapes tell that a program was written for another number of ranks."""
    op, first = instruction.op, arrays[0].shape
    for x, result in zip(arrays, wanted, strict=True):
        given, made = list(x.shape.dimensions), list(result.dimensions)
        fits = len(given) == len(made) and (result.element_type is x.shape.element_type or bool(op.callees))
        if fits and isinstance(op, ops.AllGather | ops.ReduceScatter):
            (given if isinstance(op, ops.AllGather) else made)[op.dimension] *= count
        elif isinstance(op, ops.AllToAll) and op.dimensions:
            fits &= given[op.dimensions[0]] % count == 0
        elif isinstance(op, ops.AllToAll):
            fits &= len(arrays) == count and x.shape.compatible(first)
        if not fits or given != made:
            operands = ", ".join(str(each.shape.without_layout()) for each in arrays[:8])
            raise ArgumentError(
                f"{instruction.place}: in groups of {count} rank(s), {op.opcode} of {operands} cannot give {result}"
            )
