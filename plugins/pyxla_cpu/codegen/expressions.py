"""Prints scalar and index expressions. An expression with a `Lane` in it becomes a vector."""

from __future__ import annotations

import numpy as np

from pyxla import ElementType
from pyxla.provisional import (
    PRED,
    Apply,
    Atom,
    Clamped,
    Computed,
    Const,
    Division,
    Index,
    Load,
    Local,
    Number,
    Quotient,
    Scalar,
    Shuffle,
    Store,
    Var,
    Within,
    arithmetic,
    at_lane,
    computed_scalars,
)
from pyxla_cpu.codegen.accesses import Accesses, stored_type
from pyxla_cpu.codegen.code import Value
from pyxla_cpu.codegen.operations import Operations, literal
from pyxla_cpu.codegen.registers import Registers

S8, S32, S64 = ElementType.S8, ElementType.S32, ElementType.S64
_INDEX = "ptrdiff_t"


class Expressions:
    def __init__(self, operations: Operations, registers: Registers) -> None:
        self.names: dict[Var | Local, Value] = {}
        self.accesses = Accesses(operations, registers, self.index, self._atom)
        self._operations, self._code = operations, operations.code
        self._clamps: dict[tuple[Scalar, int], Scalar] = {}

    # Scalars

    def value(self, scalar: Scalar) -> Value:
        known = self._code.known
        if (found := known.get(scalar)) is not None:
            return found
        # Operands first, without recursion: a fused chain can be hundreds of operations long.
        stack = [scalar]
        while stack:
            top = stack[-1]
            for each in top.children():
                if each not in known and not (type(each) is Within and _is_blend(top, each)):
                    stack.append(each)
                    break
            else:
                self._code.remember(stack.pop(), self._value(top))
        return known[scalar]

    def _value(self, scalar: Scalar) -> Value:
        operations = self._operations
        if isinstance(scalar, Apply):
            if scalar.function == "select" and _is_blend(scalar, scalar.operands[0]):
                return self._blend(*scalar.operands)
            operands = [self._code.known[each] for each in scalar.operands]
            return operations.apply(scalar.function, scalar.type, operands, scalar.operands[-1].type)
        if isinstance(scalar, Const):
            return Value(literal(scalar.type, scalar.value), scalar.type)
        if isinstance(scalar, Load):
            return self._as_held(self.accesses.load(scalar.array, scalar.index), scalar.type)
        if isinstance(scalar, Local):
            return self.names[scalar].tied(self._code.depth, volatile=True)
        if isinstance(scalar, Shuffle):
            first, second = map(self.value, scalar.operands)
            mixed = operations.shuffle(first, operations.convert(second, first.type), scalar.pattern)
            is_bit = scalar.type is PRED and mixed.width == 1
            return operations.define(f"{mixed.text} != 0", PRED, 1, mixed) if is_bit else mixed
        if isinstance(scalar, Number):
            return self._number(scalar.index, scalar.type)
        assert isinstance(scalar, Within)
        return self._within(scalar)

    def as_stored(self, store: Store) -> Value:
        """The store's value in the type of the storage, where a pred is a byte that is 0 or 1."""
        value, lane = self.value(store.value), store.offset.lane
        if lane is None:
            return value
        value = self._operations.widened(value, stored_type(store.array, lane.width), lane.width)
        if store.value.type is PRED:
            return self._operations.define(f"{value.text} & 1", S8, lane.width, value)
        return value

    def _as_held(self, stored: Value, meaning: ElementType) -> Value:
        if meaning is not PRED or stored.width == 1:
            return stored
        return self._operations.apply("NE", PRED, [stored, Value("0", S8)], S8)

    def _blend(self, condition: Scalar, *choices: Scalar) -> Value:
        """A select whose choice for each lane is known now, as a shuffle."""
        assert isinstance(condition, Within)
        lane = condition.index.lane
        assert lane
        holds = [0 <= at_lane(condition.index, lane, n).constant < condition.limit for n in range(lane.extent)]
        pattern = [n if holds[min(n, lane.extent - 1)] else n + lane.width for n in range(lane.width)]
        first, second = self._operations.alike([*map(self.value, choices)], choices[0].type, lane.width)
        return self._operations.shuffle(first, second, pattern)

    def _number(self, index: Index, dtype: ElementType) -> Value:
        operations, lane = self._operations, index.lane
        if lane is None:
            return operations.convert(self.index(index), dtype)
        if (stride := index.stride(lane)) is None:
            parts = [self.index(at_lane(index, lane, n), n) for n in range(lane.extent)]
            return operations.lanes([f"({dtype})({each.text})" for each in parts], dtype, lane.width, *parts)
        ramp = operations.lanes([str(n * stride) for n in range(lane.extent)], dtype, lane.width)
        return operations.apply("add", dtype, [self._number(at_lane(index, lane, 0), dtype), ramp], dtype)

    def _within(self, condition: Within) -> Value:
        operations, index, limit = self._operations, condition.index, condition.limit
        if index.lane is None:
            offset = self.index(index)
            return operations.define(f"(size_t)({offset.text}) < {limit}u", PRED, 1, offset)
        dtype = S32 if max(-index.low, index.high, limit) < 2**31 else S64
        number = self._number(index, dtype)
        above = operations.apply("GE", PRED, [number, Value("0", dtype)], dtype)
        below = operations.apply("LT", PRED, [number, Value(str(limit), dtype)], dtype)
        return operations.apply("and", PRED, [above, below], PRED)

    # Indices

    def index(self, index: Index, lane: int = 0) -> Value:
        """An index without a `Lane` as a sum, not yet named. A computed atom that is a vector gives that `lane`."""
        parts, depth, volatile = [], 0, False
        for atom, coefficient in index.terms.items():
            value = self._atom(atom, lane)
            depth, volatile = max(depth, value.depth), volatile or value.volatile
            parts.append(value.text if coefficient == 1 else f"{value.text} * {coefficient}")
        if index.constant or not parts:
            parts.append(str(index.constant))
        return Value(" + ".join(parts).replace("+ -", "- "), S64, 1, depth, volatile)

    def _atom(self, atom: Atom, lane: int) -> Value:
        if isinstance(atom, Var):
            return self.names[atom]
        if isinstance(atom, Computed):
            value = self.value(atom.scalar if atom.is_guarded else self._clamped(atom))
            if atom.is_guarded:  # no address may be made from it outside its guard
                value = value.tied(self._code.depth, value.volatile)
            text = f"({_INDEX}){value.text}" + (f"[{lane}]" if value.width > 1 else "")
        elif isinstance(atom, Division):
            value = self.index(atom.operand, lane)
            text = f"({_INDEX})((size_t)({value.text}) {'/' if isinstance(atom, Quotient) else '%'} {atom.divisor})"
        else:
            assert isinstance(atom, Clamped)
            value = self.index(atom.operand, lane)
            text = value.text if atom.operand.low >= atom.low else f"AT_LEAST({atom.low}, {value.text})"
            text = text if atom.operand.high <= atom.high else f"AT_MOST({atom.high}, {text})"
        return self._code.define(_INDEX, text, S64, 1, [value])

    def _clamped(self, atom: Computed) -> Scalar:
        key = atom.scalar, atom.high
        if key not in self._clamps:
            scalar, dtype = atom.scalar, atom.scalar.type
            if dtype.is_signed:
                scalar = arithmetic.apply("maximum", scalar, Const(dtype, 0))
            if atom.high < np.iinfo(dtype.dtype).max:
                scalar = arithmetic.apply("minimum", scalar, Const(dtype, atom.high))
            self._clamps[key] = scalar
        return self._clamps[key]


def _is_blend(scalar: Scalar, operand: Scalar) -> bool:
    """Whether `scalar` selects by `operand`, and each lane's choice is known now."""
    if not isinstance(operand, Within) or not isinstance(scalar, Apply) or scalar.function != "select":
        return False
    if operand is not scalar.operands[0] or len(operand.free) != 1 or operand.index.lane is None:
        return False
    return not computed_scalars(operand.index)
