"""Keeps one value of the program one number, however often it is read or computed.

A multiply may fuse with the add that reads it, which skips its rounding. That is sound only if it has one reader and
is computed in one place. Any other is followed by an explicit rounding, which no backend may look through.

    z = multiply(x, y)                  z = reduce-precision(multiply(x, y))
    d = subtract(max(z), z)      =>     d = subtract(max(z), z)
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from pyxla.analysis.patterns import ends_in_multiply
from pyxla.ir import Computation, Instruction, ops


def must_round(
    computation: Computation, inlined: Container[Instruction], nests: Mapping[Instruction, object]
) -> set[Instruction]:
    """`nests` tells the loop nest of each instruction that is not `inlined`."""
    places: dict[Instruction, object] = {}  # where it is computed; None if in several
    shared: set[Instruction] = set()  # an element has several readers, or one that we do not see
    for each in reversed(computation.instructions):
        users = computation.users[each]
        if each in inlined:
            asked = {_asks_at(user, each, places[user]) for user in users}
            places[each] = asked.pop() if len(asked) == 1 else None
        else:
            places[each] = nests.get(each)
        if (
            len(users) != 1
            or users[0].operands.count(each) > 1
            or _reads_again(users[0], each)
            or (
                users[0] in shared
                and (isinstance(users[0].op, ops.Movement) or users[0].opcode in ("select", "negate"))
            )
        ):
            shared.add(each)
    return {each for each in places if (each in shared or places[each] is None) and ends_in_multiply(each)}


def _asks_at(user: Instruction, operand: Instruction, place: object) -> object:
    """Where `user`, which is itself computed at `place`, has an inlined operand computed."""
    if isinstance(user.op, ops.Pointwise):
        return place
    return None if place is None or user.operands.count(operand) > 1 or _reads_again(user, operand) else user


def _reads_again(user: Instruction, operand: Instruction) -> bool:
    if isinstance(user.op, ops.Broadcast):
        return user.shape.size > operand.shape.size
    return isinstance(user.op, (ops.Gather, ops.ReduceWindow, ops.Contraction)) or not isinstance(user.op, ops.Fusible)
