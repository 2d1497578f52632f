"""Prints scalar and index expressions, and loads and stores. An expression with a `Lane` in it becomes a vector."""

from __future__ import annotations

from collections.abc import Collection

from pyxla.ir import ElementType
from pyxla.loops import arithmetic
from pyxla.loops.index import Atom, Clamped, Computed, Division, Index, Lane, Quotient, Var
from pyxla.loops.scalar import (
    PRED,
    Apply,
    Array,
    Const,
    IndexSubstitution,
    Load,
    Local,
    Number,
    Scalar,
    Shuffle,
    Within,
)
from pyxla_cpu.c import gathers
from pyxla_cpu.c.code import Value
from pyxla_cpu.c.operations import Operations, literal
from pyxla_cpu.c.registers import Registers, lane_in

S8, S32, S64 = ElementType.S8, ElementType.S32, ElementType.S64
_INDEX = "ptrdiff_t"


class Expressions:
    def __init__(self, operations: Operations, registers: Registers) -> None:
        self.names: dict[Var | Local, Value] = {}
        self.writes: Collection[Array] | None = None  # the arrays that may change at present; None for all
        self._operations, self._code, self._registers = operations, operations.code, registers
        self._tables: dict[str, str] = {}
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
            if missing := [each for each in top.children() if each not in known and not _is_blend(top, each)]:
                stack += reversed(missing)
            elif stack.pop() not in known:
                self._code.remember(top, self._value(top))
        return known[scalar]

    def _value(self, scalar: Scalar) -> Value:
        operations = self._operations
        if isinstance(scalar, Apply):
            if _is_blend(scalar, scalar.operands[0]):
                return self._blend(*scalar.operands)
            operands = [self._code.known[each] for each in scalar.operands]
            return operations.apply(scalar.function, scalar.type, operands, scalar.operands[-1].type)
        if isinstance(scalar, Const):
            return Value(literal(scalar.type, scalar.value), scalar.type)
        if isinstance(scalar, Load):
            return self._as_held(self.load(scalar.array, scalar.index), scalar.type)
        if isinstance(scalar, Local):
            return self.names[scalar]._replace(depth=self._code.depth, volatile=True)
        if isinstance(scalar, Shuffle):
            first, second = map(self.value, scalar.operands)
            mixed = operations.shuffle(first, operations.convert(second, first.type), scalar.pattern)
            is_bit = scalar.type is PRED and mixed.width == 1
            return operations.define(f"{mixed.text} != 0", PRED, 1, mixed) if is_bit else mixed
        if isinstance(scalar, Number):
            return self._number(scalar.index, scalar.type)
        assert isinstance(scalar, Within)
        return self._within(scalar)

    def _blend(self, condition: Scalar, *choices: Scalar) -> Value:
        assert isinstance(condition, Within)
        lane = lane_in(condition.index)
        assert lane
        holds = [0 <= self._at_lane(condition.index, lane, n).constant < condition.limit for n in range(lane.extent)]
        pattern = [n if holds[min(n, lane.extent - 1)] else n + lane.width for n in range(lane.width)]
        first, second = self._operations.alike([*map(self.value, choices)], choices[0].type, lane.width)
        return self._operations.shuffle(first, second, pattern)

    def _number(self, index: Index, kind: ElementType) -> Value:
        operations, lane = self._operations, lane_in(index)
        if lane is None:
            return operations.convert(self.index(index), kind)
        if (stride := index.stride(lane)) is None:
            parts = self._lane_indices(index, lane)
            return operations.lanes([f"({kind})({each.text})" for each in parts], kind, lane.width, *parts)
        ramp = operations.lanes([str(n * stride) for n in range(lane.extent)], kind, lane.width)
        return operations.apply("add", kind, [self._number(self._at_lane(index, lane, 0), kind), ramp], kind)

    def _within(self, condition: Within) -> Value:
        operations, index, limit = self._operations, condition.index, condition.limit
        if lane_in(index) is None:
            offset = self.index(index)
            return operations.define(f"(size_t)({offset.text}) < {limit}u", PRED, 1, offset)
        kind = S32 if max(-index.low, index.high, limit) < 2**31 else S64
        number = self._number(index, kind)
        tests = [operations.apply(f, PRED, [number, Value(str(x), kind)], kind) for f, x in (("GE", 0), ("LT", limit))]
        return operations.apply("and", PRED, tests, PRED)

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
            value = self.value(self._clamped(atom))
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
            scalar, kind = atom.scalar, atom.scalar.type
            if kind.is_signed:
                scalar = arithmetic.apply("maximum", scalar, Const(kind, 0))
            if atom.high < 2 ** (kind.bits - kind.is_signed) - 1:
                scalar = arithmetic.apply("minimum", scalar, Const(kind, atom.high))
            self._clamps[key] = scalar
        return self._clamps[key]

    @staticmethod
    def _at_lane(index: Index, lane: Lane, number: int) -> Index:
        if (stride := index.stride(lane)) is None:
            return IndexSubstitution({lane: Index(number)}).index(index)
        return Index(index.constant + stride * number, {a: c for a, c in index.terms.items() if a is not lane})

    def _lane_indices(self, index: Index, lane: Lane) -> list[Value]:
        return [self.index(self._at_lane(index, lane, number), number) for number in range(lane.extent)]

    # Memory

    def load(self, array: Array, offset: Index) -> Value:
        """What is stored there, in the type of its storage."""
        operations, lane = self._operations, lane_in(offset)
        kind = _stored_type(array, lane)
        uses = [self._code.now()] if self.writes is None or array in self.writes else []
        if lane and (whole := self._whole_vector(array, offset, lane, reading=True)):
            return operations.define(whole.text, kind, lane.width, whole, *uses)
        if lane and (gathered := self._gather(array, offset, lane, uses)):
            return gathered
        elements = self._elements(array, offset, lane)
        if lane is None:
            return operations.define(elements[0].text, kind, 1, *elements, *uses)
        return operations.lanes([each.text for each in elements], kind, lane.width, *elements, *uses)

    def store(self, array: Array, offset: Index, value: Value) -> list[str]:
        """The statements that store a value which has the type of the storage."""
        lane = lane_in(offset)
        if lane and (whole := self._whole_vector(array, offset, lane, reading=False)):
            return [f"{whole.text} = {value.text};"]
        if lane and offset.stride(lane) == 1 and self._is_wide(array, lane):
            name = self._operations.library.function("store_first", value.type, lane.width)
            start = self.index(self._at_lane(offset, lane, 0))
            return [f"{name}((void *)&{array.name}[{start.text}], {value.text}, {lane.extent});"]
        elements = self._elements(array, offset, lane)
        return [f"{each.text} = {value.text}{f'[{n}]' if lane else ''};" for n, each in enumerate(elements)]

    def as_stored(self, scalar: Scalar, array: Array, offset: Index) -> Value:
        lane, operations = lane_in(offset), self._operations
        if lane is None:
            return self.value(scalar)
        value = operations.widened(self.value(scalar), _stored_type(array, lane), lane.width)
        return operations.define(f"{value.text} & 1", S8, lane.width, value) if scalar.type is PRED else value

    def _as_held(self, stored: Value, meaning: ElementType) -> Value:
        if meaning is not PRED or stored.width == 1:
            return stored
        return self._operations.apply("NE", PRED, [stored, Value("0", S8)], S8)

    def _whole_vector(self, array: Array, offset: Index, lane: Lane, reading: bool) -> Value | None:
        """The place of all the lanes at once, if they have one."""
        if offset.stride(lane) != 1 or (array.values is not None and len(offset.terms) == 1):
            return None
        first = self._at_lane(offset, lane, 0)
        if pieces := self._registers.get(array):
            piece = pieces[first.constant]
            matches = (piece.start, piece.length, piece.width) == (first.constant, lane.extent, lane.width)
            return Value(piece.name, array.type) if matches else None
        # Lanes beyond the last may be read too while they stay in the array. A small one was probably just written
        # lane by lane, and a load that spans several fresh stores has to wait for them.
        spare = reading and array.size > 64 and first.high + lane.width <= array.size
        if lane.extent < lane.width and not spare:
            return None
        start, vector = self.index(first), self._operations.library.type(_stored_type(array, lane), lane.width)
        return start._replace(text=f"AT({vector}, {self._address(array)}, {start.text})")

    def _is_wide(self, array: Array, lane: Lane) -> bool:
        """Whether the array is better reached in whole or masked vectors than lane by lane."""
        return array.values is None and array not in self._registers and (lane.extent > 4 or array.size > 64)

    def _gather(self, array: Array, offset: Index, lane: Lane, uses: list[Value]) -> Value | None:
        """Lanes that are not one whole vector in memory, if they lie at known distances from each other."""
        if any(isinstance(atom, Computed) and lane in atom.free for each in offset.nested() for atom in each.terms):
            return None
        operations, kind, width = self._operations, _stored_type(array, lane), lane.width
        offsets = [self._at_lane(offset, lane, number) for number in range(lane.extent)]
        if pieces := self._registers.get(array):
            found = [(pieces[each.constant], each.constant) for each in offsets]
            if any(piece.width != width for piece, _ in found):
                return None
            held = [(operations.define(piece.name, kind, width, *uses), at - piece.start) for piece, at in found]
            return gathers.merged(operations, held)
        if not self._is_wide(array, lane) or any(each.terms != offsets[0].terms for each in offsets):
            return None
        base, distances = Index(0, offsets[0].terms), [each.constant for each in offsets]

        def loaded(function: str, distance: int, argument: int) -> Value:
            start, name = self.index(base + distance), operations.library.function(function, kind, width)
            text = f"{name}((void *)&{array.name}[{start.text}], {argument})"
            return operations.define(text, kind, width, start, *uses)

        starts, span = gathers.windows(distances, width), max(distances) - min(distances) + 1
        if span < width:
            vector = loaded("load_first", starts[0], span)
            return gathers.merged(operations, [(vector, each - starts[0]) for each in distances])
        if 2 * len(starts) <= lane.extent:
            vectors = {each: self.load(array, base + each + Index.of(Lane(width, width))) for each in starts}
            homes = [next(start for start in starts if each < start + width) for each in distances]
            return gathers.merged(
                operations, [(vectors[h], each - h) for h, each in zip(homes, distances, strict=True)]
            )
        side, stride = 16 // kind.byte_width, offset.stride(lane)
        number = distances[0] % side
        inside = offset.low >= number and offset.high - number + side <= array.size
        if not (stride and inside and side <= 4 and side <= lane.extent == width):
            return None
        first = distances[0] - number
        return gathers.column(
            operations, lambda r: loaded("load_pieces", first + r * stride, side * stride), side, number
        )

    def _elements(self, array: Array, offset: Index, lane: Lane | None) -> list[Value]:
        offsets = self._lane_indices(offset, lane) if lane else [self.index(offset)]
        if pieces := self._registers.get(array):
            return [each._replace(text=pieces[int(each.text)].element(int(each.text))) for each in offsets]
        if array.values is not None and all(each.text.isdigit() for each in offsets):
            return [each._replace(text=literal(array.type, array.values[int(each.text)])) for each in offsets]
        return [each._replace(text=f"{self._address(array)}[{each.text}]") for each in offsets]

    def _address(self, array: Array) -> str:
        if array.values is None:
            return array.name
        values = ", ".join(literal(array.type, each) for each in array.values)
        if (name := self._tables.get(key := f"{array.type} {values}")) is None:
            name = self._tables[key] = self._code.name("table")
            self._code.line(f"static const {array.type} {name}[] = {{{values}}};", depth=0)
        return name


def _stored_type(array: Array, lane: Lane | None) -> ElementType:
    return S8 if array.type is PRED and lane else array.type


def _is_blend(scalar: Scalar, operand: Scalar) -> bool:
    """Whether `scalar` selects by `operand`, and each lane's choice is known now."""
    if not isinstance(operand, Within) or not isinstance(scalar, Apply) or scalar.function != "select":
        return False
    if operand is not scalar.operands[0] or len(operand.free) != 1 or lane_in(operand.index) is None:
        return False
    return not any(True for _ in operand.children())
