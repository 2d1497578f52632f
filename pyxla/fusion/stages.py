"""Decides which values are computed once, as stages, and which are inlined: computed wherever they are read."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pyxla.analysis.patterns import SMALL_CONSTANT, is_joined_in_pieces, is_reduction, plain_function, term_count
from pyxla.fusion.locality import POINTWISE, Reads, reads_through
from pyxla.fusion.outline import is_fill, updated_arrays
from pyxla.ir import Computation, Instruction, ops
from pyxla.machine import Machine

_LARGEST_TREE = 200  # bounds the size of a kernel's C
_DEEPEST_TREE = 40  # bounds the recursion of the element rules
_MOST_REGROUPINGS = 4  # each spells every index with all those before it, so that they grow exponentially


@dataclass
class Stages:
    """`reads` has every instruction that is not inlined, in program order; `sizes` has those that become fusions."""

    reads: dict[Instruction, Reads] = field(default_factory=dict)
    sizes: dict[Instruction, int] = field(default_factory=dict)  # how many instructions it computes
    inlined: dict[Instruction, Reads] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class _Tree:
    """An instruction together with the inlined ones beneath it, counted once for each path."""

    cost: int = 0
    size: int = 0
    depth: int = 0
    is_storage: bool = False  # it is stored, or only reshapes what is
    has_edges: bool = False  # it chooses among its operands by position
    regroupings: int = 0  # the most on one path
    gathers: bool = False  # it looks up single elements


_STORED = _Tree(is_storage=True)


def find_stages(computation: Computation, machine: Machine) -> Stages:
    stages, trees = Stages(), dict[Instruction, _Tree]()
    for each in computation.instructions:
        if isinstance(each.op, ops.Constant) and each.op.literal and 0 < each.shape.size <= SMALL_CONSTANT:
            stages.inlined[each], trees[each] = {}, _STORED
            continue
        is_part = isinstance(each.op, ops.GetTupleElement) and each.operands[0] in stages.sizes
        if not is_part and not isinstance(each.op, ops.Fusible):
            stages.reads[each] = {x: 1 for operand in each.operands for x in stages.inlined.get(operand, [operand])}
            continue
        tree = _tree(each, [trees.get(operand, _STORED) for operand in each.operands], machine)
        reads = reads_through(each, stages.inlined)
        if is_part or _must_be_stored(each, tree, reads, computation, machine):
            stages.reads[each], stages.sizes[each] = reads, tree.size
        else:
            stages.inlined[each], trees[each] = reads, tree
    return stages


def _tree(top: Instruction, below: list[_Tree], machine: Machine) -> _Tree:
    tree = _Tree(_own_cost(top, machine), size=1)
    for each in below:
        tree.cost += each.cost
        tree.size += each.size
        tree.depth, tree.regroupings = max(tree.depth, each.depth), max(tree.regroupings, each.regroupings)
        tree.has_edges |= each.has_edges
        tree.gathers |= each.gathers
    tree.depth += 1
    if not isinstance(top.op, ops.Pointwise):
        repeats = 1 if is_reduction(top) else term_count(top)
        tree.cost, tree.size = tree.cost * repeats, tree.size * repeats
        tree.is_storage = isinstance(top.op, ops.Reshape) and below[0].is_storage
        tree.has_edges |= isinstance(top.op, (ops.Concatenate, ops.Pad))
        tree.regroupings += _regroups(top)
        tree.gathers |= _looks_up(top)
    return tree


def _regroups(instruction: Instruction) -> bool:
    """Whether it is a reshape that does more than add or drop dimensions of size 1."""
    if not isinstance(instruction.op, ops.Reshape):
        return False
    new, old = ([size for size in x.shape.dimensions if size != 1] for x in (instruction, *instruction.operands))
    return new != old


def _looks_up(instruction: Instruction) -> bool:
    """Whether it is a long gather of single elements, which fills its vectors lane by lane."""
    op = instruction.op
    return isinstance(op, ops.Gather) and not op.offset_dims and instruction.shape.size > SMALL_CONSTANT


def _own_cost(instruction: Instruction, machine: Machine) -> int:
    op = instruction.op
    if isinstance(op, ops.Elementwise):
        return machine.cost(op.function)
    if isinstance(op, ops.Contraction):
        return 2  # a multiply and an add, which is enough that no sum of products is computed twice
    if _looks_up(instruction):
        return machine.recompute_cost + 1
    return 0 if isinstance(op, (ops.View, ops.Iota, ops.BitcastConvert, ops.ReducePrecision)) else 1


def _must_be_stored(
    instruction: Instruction, tree: _Tree, reads: Reads, computation: Computation, machine: Machine
) -> bool:
    if tree.is_storage or is_fill(instruction):
        return False
    if instruction is computation.root or instruction.shape.is_tuple or updated_arrays(instruction):
        return True
    if is_reduction(instruction) or is_joined_in_pieces(instruction):
        return True
    if tree.size > _LARGEST_TREE or tree.depth > _DEEPEST_TREE or tree.regroupings > _MOST_REGROUPINGS:
        return True
    users = computation.users[instruction]
    others = [user for user in users if not isinstance(user.op, ops.Pointwise)]  # a pointwise one asks nothing of it
    if others and any(_needs_storage(user, instruction, reads) for user in others):
        return True
    if tree.has_edges and any(isinstance(user.op, ops.Contraction) and is_reduction(user) for user in others):
        return True
    if _narrows_sums(instruction, reads):
        return True
    # Nothing forces it now. What is left is whether to compute it more than once.
    if tree.cost == 0:
        return False
    if others and any(tree.cost > _affordable_cost(user, instruction, tree, machine) for user in others):
        return True
    if len(users) == 1 and (isinstance(users[0].op, ops.Pointwise) or users[0].operands.count(instruction) == 1):
        return False
    if tree.gathers and all(isinstance(x.op, ops.Slice) for x in users):  # the parts of a scatter, and the rest
        return sum(x.shape.size for x in users) > instruction.shape.size
    if _replaces_sum(instruction, reads, computation):
        return True
    # The terms of a maximum are usually compared with it next, in a second pass that is no longer than the first.
    is_searched = any(isinstance(x.op, ops.Reduce) and plain_function(x.op.reducer) != "add" for x in users)
    if tree.cost > machine.recompute_cost or is_searched:
        return True
    traffic = sum(source.shape.byte_size for source in reads)
    return traffic > machine.recompute_traffic * max(instruction.shape.byte_size, machine.cache_line_bytes)


def _replaces_sum(instruction: Instruction, reads: Reads, computation: Computation) -> bool:
    """Whether it is all that reads a reduction, so that it can be stored instead, as a layer's sum with its bias."""
    for source, rows in reads.items():
        if rows == POINTWISE and is_reduction(source) and source.shape == instruction.shape:
            while len(computation.users[source]) == 1 and source is not instruction:
                (source,) = computation.users[source]
            if source is instruction:
                return True
    return False


def _needs_storage(user: Instruction, instruction: Instruction, reads: Reads) -> bool:
    if isinstance(user.op, ops.Update):  # what reads the updated array must be complete before the first write
        return any(array is instruction or _unreshaped(array) in reads for array in updated_arrays(user))
    if isinstance(user.op, ops.Convolution):  # it reads each element many times, in the order chosen for its image
        return instruction is user.operands[0] and instruction.opcode == "transpose"
    return not isinstance(user.op, ops.Fusible)


def _narrows_sums(instruction: Instruction, reads: Reads) -> bool:
    """As a reduction's epilogue it spares storing the accumulators, which take several times its bytes."""
    shape = instruction.shape
    return isinstance(instruction.op, ops.Convert) and any(
        is_reduction(each) and each.shape.size == shape.size and each.shape.byte_size > shape.byte_size
        for each in reads
    )


def _unreshaped(instruction: Instruction) -> Instruction:
    return instruction.operands[0] if isinstance(instruction.op, ops.Reshape) else instruction


def _affordable_cost(user: Instruction, operand: Instruction, tree: _Tree, machine: Machine) -> float:
    """How costly an operand may be, given how often `user` reads each of its elements."""
    match user.op:
        case ops.Broadcast() if user.shape.size > operand.shape.size:
            return machine.recompute_cost if operand.shape.size == 1 else 0
        case ops.Contraction():
            if user.shape.size * term_count(user) <= operand.shape.size:
                return math.inf
            # The right operand of a large matmul is read once, as it is packed.
            packed = operand is not user.operands[0] and operand.shape.size > machine.packed_elements
            return machine.recompute_cost if packed else 0
        case ops.ReduceWindow() if user.shape.size * term_count(user) > operand.shape.size:
            return 0
        case ops.Gather():
            return 0 if operand is user.operands[0] else 2 * machine.recompute_cost
        case ops.Scatter(operand_batching_dims=[_, *_]) if operand is user.operands[-1] and tree.gathers:
            return 4 * machine.recompute_cost  # a sparse product goes element by element anyway, and threads share it
        case ops.Scatter(update_window_dims=()) if operand.shape.size >= machine.many_updates:
            return machine.recompute_cost  # more is faster in vectors and on all threads
        case ops.Scatter() if operand is user.operands[len(user.operands) // 2]:
            return 2 * machine.recompute_cost
    return math.inf
