"""Which operations work in place: those that must, those that may, and those that only hand an array on."""

from __future__ import annotations

from typing import NamedTuple

from pyxla.ir import Computation, Instruction, Ints, Shape, ops

_POINTWISE = (ops.Pointwise, ops.Map, ops.Reshape, ops.Bitcast)
_ONE_LOOP_NEST = ("kLoop", "kInput", "kOutput")


class Link(NamedTuple):
    """The part of a result at `result_path` is stored where the part of an operand at `operand_path` is."""

    result_path: Ints
    operand: int
    operand_path: Ints = ()


def updated_in_place(instruction: Instruction) -> list[Link]:
    """The arrays that `instruction` must write over, in the order of its operands.

    A dump may ask that of an operand that has other padding than the result. Their elements cannot be in one place.
    """
    return [
        link
        for link in _updates(instruction)
        if instruction.shape.at(link.result_path).byte_size
        == instruction.operands[link.operand].shape.at(link.operand_path).byte_size
    ]


def _updates(instruction: Instruction) -> list[Link]:
    match instruction.op:
        case ops.DynamicUpdateSlice():
            return [Link((), 0)]
        case ops.Scatter():
            return [Link(path, number) for number, (path, _) in enumerate(instruction.shape.leaves())]
        case ops.Fusion(function=function, aliases=aliases):
            links = _fused_updates(function)
        case ops.CustomCall(aliases=aliases):
            links = []
        case _:
            return []
    for declared in aliases:
        links += _leaf_links(instruction, Link(*declared))
    if len(links) < 2:
        return links
    # One array has room for one result, and one result needs one array.
    by_result = {link.result_path: link for link in links}
    by_operand = {(link.operand, link.operand_path): link for link in reversed(by_result.values())}
    return [by_operand[key] for key in sorted(by_operand)]


def _fused_updates(function: Computation) -> list[Link]:
    root = function.root
    results = [((i,), each) for i, each in enumerate(root.operands)] if type(root.op) is ops.Tuple else [((), root)]
    links = []
    for path, result in results:
        for inner, _ in result.shape.leaves():
            if (number := _updated_parameter(function, result, inner)) is not None:
                links.append(Link(path + inner, number))
    return links


def _updated_parameter(function: Computation, result: Instruction, path: Ints) -> int | None:
    """The parameter that becomes `result` through updates and reshapes alone, if there is one."""
    if isinstance(result.op, ops.GetTupleElement):
        path, result = (result.op.index,), result.operands[0]
    trail, operand = [result], path[0] if path else 0  # Result i of a scatter updates its operand i.
    while isinstance(trail[-1].op, (ops.Update, ops.Bitcast, ops.Reshape)):
        trail.append(trail[-1].operands[operand])
        operand = 0
    updates = [each for each in trail if isinstance(each.op, ops.Update)]
    parameter = trail[-1]
    if not updates or not isinstance(parameter.op, ops.Parameter) or parameter.shape.is_tuple:
        return None
    # Whoever puts an update at the root vouches for the fusion's other reads. Deeper down, there must be none.
    if updates != [result] and any(len(function.users[each]) > 1 for each in trail[1:]):
        return None
    return parameter.op.number


def handed_on(instruction: Instruction) -> list[Link]:
    """The arrays that an asynchronous operation carries from its start to its end, unchanged."""
    opcode, count = instruction.opcode, len(instruction.operands)
    if opcode == "copy-start":
        links = [Link((1,), 0)]
    elif opcode == "copy-done":
        links = [Link((), 0, (0,))]
    elif opcode == "recv-done":
        links = [Link((0,), 0, (0,))]
    elif opcode in ("all-reduce-done", "domain") or opcode.endswith("-update"):
        links = [Link((), 0)]
    elif opcode == "send" or (opcode.endswith("-start") and opcode != "all-reduce-start"):
        links = [Link((0,), 0), *(Link((0, number), number) for number in range(count))]
    elif opcode.endswith("-done"):
        links = [Link((), 0, (1,))]
    else:
        links = []
    return [leaf for link in links for leaf in _leaf_links(instruction, link)]


def _leaf_links(instruction: Instruction, link: Link) -> list[Link]:
    """A link between two tuples as links between their arrays; none if the two sides do not match."""
    if not 0 <= link.operand < len(instruction.operands):
        return []
    result = part(instruction.shape, link.result_path)
    operand = part(instruction.operands[link.operand].shape, link.operand_path)
    if result is None or operand is None:
        return []
    if result.is_tuple or operand.is_tuple:
        paths = [path for path, _ in result.leaves()] if result.compatible(operand) else []
        return [Link(link.result_path + path, link.operand, link.operand_path + path) for path in paths]
    return [link] if result.unpadded_byte_size == operand.unpadded_byte_size else []


def part(shape: Shape, path: Ints) -> Shape | None:
    """The shape at `path`, or None if a file names a path that leads nowhere."""
    for index in path:
        if not 0 <= index < len(shape.elements):
            return None
        shape = shape.elements[index]
    return shape


def read_pointwise(instruction: Instruction) -> list[int]:
    """The operands of which element i is read only to make element i of the results, which may so overwrite them."""
    op = instruction.op
    if type(op) in (ops.Copy, ops.Sort):  # Neither reads pointwise, but a copy in place is no work and a sort swaps.
        return [0] if instruction.shape.is_array else []
    if not isinstance(op, ops.Fusion):
        return list(range(len(instruction.operands))) if isinstance(op, _POINTWISE) else []
    if op.tasks:
        return list(op.overwritable)
    if op.kind not in _ONE_LOOP_NEST:
        return []
    function = op.function
    scattered: set[Instruction] = set()  # what is read at other elements than the one being made
    for each in reversed(function.instructions):
        if isinstance(each.op, _POINTWISE) and each not in scattered:
            size = each.shape.size
            scattered.update([operand for operand in each.operands if operand.shape.size != size])
        elif not (isinstance(each.op, ops.Tuple) and each is function.root):
            scattered.update(each.operands)
    return [number for number, parameter in enumerate(function.parameters) if parameter not in scattered]


def lines_up(operand: Shape, result: Shape) -> bool:
    """Whether element i of both arrays would take the same bytes."""
    if operand.element_type.byte_width != result.element_type.byte_width or operand.size != result.size:
        return False
    if operand.layout == result.layout and operand.dimensions == result.dimensions:
        return True
    return operand.is_row_major and result.is_row_major
