"""Finds the keys that a comparator sorts by, and turns them into unsigned integers in the same order.

A *key* is a function of one element that the comparator computes alike on both sides and then compares. However the
comparisons are combined, the comparator is lexicographic if one key settles it whenever that key differs, another
whenever the first is equal, and so on. That is tested by running its logic on each outcome of a comparison.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from pyxla.analysis.patterns import COMPARISONS
from pyxla.ir import Builder, Computation, ElementType, Instruction, ops

_MAX_KEYS = 32
_FIRST, _SECOND = frozenset([0]), frozenset([1])


class Key(NamedTuple):
    value: Instruction  # in the comparator, computed from its first element
    is_total: bool  # floats are ordered by their bits, so that -0 < +0
    descending: bool = False


def find_keys(less: Computation) -> list[Key] | None:
    """The keys, most significant first; None if `less` is no lexicographic order."""
    comparisons = _key_comparisons(less)
    undecided = list(dict.fromkeys(key for key, _ in comparisons.values()))
    if len(undecided) > _MAX_KEYS:
        return None
    keys: list[Key] = []
    equal: dict[Key, int] = {}
    while _outcome(less, comparisons, equal) is None:
        for key in undecided:
            below, above = (_outcome(less, comparisons, equal | {key: sign}) for sign in (-1, 1))
            if {below, above} == {False, True}:
                break
        else:
            return None
        keys.append(key._replace(descending=bool(above)))
        undecided.remove(key)
        equal[key] = 0
    return keys


def _key_comparisons(less: Computation) -> dict[Instruction, tuple[Key, int]]:
    """For each comparison of a key: the key, and 1 if the first element is on its left, else -1."""
    forms: dict[Hashable, int] = {}
    form: dict[Instruction, int] = {}  # equal for instructions that differ only in which element they read
    sides: dict[Instruction, frozenset[int]] = {}  # which of the two elements each instruction reads
    values: dict[int, Instruction] = {}
    comparisons = {}
    for each in less.instructions:
        op = each.op
        sides[each] = frozenset().union(*(sides[operand] for operand in each.operands))
        description: Hashable = op, each.shape, *(form[operand] for operand in each.operands)
        if isinstance(op, ops.Parameter):
            array, side = divmod(op.number, 2)
            sides[each], description = frozenset([side]), array
        elif isinstance(op, ops.Constant) and op.literal is not None:
            description = each.shape, op.literal.to_bytes()
        elif isinstance(op, ops.Compare):
            x, y = each.operands
            dtype = x.shape.element_type
            is_mirrored = form[x] == form[y] and {sides[x], sides[y]} == {_FIRST, _SECOND}
            if is_mirrored and not dtype.is_complex and not x.shape.rank:
                value, orientation = (x, 1) if sides[x] == _FIRST else (y, -1)
                key = Key(values.setdefault(form[x], value), is_total=dtype.is_float and op.kind == "TOTALORDER")
                comparisons[each] = key, orientation
        # What reads both elements is no key, and must not pass for one that reads a single element twice.
        form[each] = forms.setdefault(each if len(sides[each]) == 2 else description, len(forms))
    return comparisons


def _outcome(less: Computation, comparisons: dict[Instruction, tuple[Key, int]], signs: dict[Key, int]) -> bool | None:
    """What `less` gives if the first element's keys minus the second's have these signs; None if that is not enough.

    Unlike constant folding, it needs no values, and not every operand: `false and unknown` is false.
    """
    known: dict[Instruction, bool | None] = {}
    for each in less.instructions:
        if each.shape.element_type is not ElementType.PRED or each.shape.rank:
            continue
        inputs = [known.get(operand) for operand in each.operands]
        match each.op:
            case ops.Compare(direction) if each in comparisons:
                key, orientation = comparisons[each]
                known[each] = COMPARISONS[direction](signs[key] * orientation, 0) if key in signs else None
            case ops.Compare(direction) if None not in inputs:
                known[each] = COMPARISONS[direction](*inputs)
            case ops.Constant(literal) if literal is not None:
                known[each] = bool(literal.view())
            case ops.Elementwise("and" | "or" as function):
                decisive = function == "or"
                if decisive in inputs:
                    known[each] = decisive
                elif None not in inputs:
                    known[each] = not decisive
            case ops.Elementwise("not" | "xor" as function) if None not in inputs:
                known[each] = not inputs[0] if function == "not" else inputs[0] != inputs[1]
            case ops.Select() if inputs[0] is not None:
                known[each] = inputs[1] if inputs[0] else inputs[2]
    return known.get(less.root)


def unsigned_key(build: Builder, x: Instruction, is_total: bool, descending: bool) -> tuple[Instruction, int]:
    """A u32 or u64 array that rises where `x` is in order, and how many of its low bits are in use."""
    dtype = x.shape.element_type
    width = 64 if dtype.bits == 64 else 32
    unsigned, signed = ElementType.integer(width, signed=False), ElementType.integer(width, signed=True)
    if dtype.is_float:
        x = build.convert(x, ElementType.F64 if width == 64 else ElementType.F32)
        x = x if is_total else build.select(build.compare(x, "EQ", 0), 0, x)
        # A negative float has all its bits flipped, and a positive one only its sign.
        sign = build.apply("shift-right-arithmetic", build.bitcast_convert(x, signed), width - 1)
        flips = build.or_(build.bitcast_convert(sign, unsigned), 1 << (width - 1))
        key, bits = build.xor(build.bitcast_convert(x, unsigned), flips), width
    elif dtype.is_signed:
        key = build.bitcast_convert(build.convert(x, signed), unsigned)
        key, bits = build.add(key, 1 << (dtype.bits - 1)), dtype.bits
    else:
        key, bits = build.convert(x, unsigned), 1 if dtype is ElementType.PRED else dtype.bits
    return build.xor(key, (1 << bits) - 1) if descending else key, bits
