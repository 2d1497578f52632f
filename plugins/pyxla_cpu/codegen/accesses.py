"""Prints loads and stores: of a whole vector where the lanes lie side by side, and at worst of one lane at a time.

An array is in memory, in `Registers`, or a table of constants.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from pyxla import ElementType
from pyxla.provisional import PRED, Array, Atom, Clamped, Computed, Index, Lane, Var, at_lane, computed_scalars
from pyxla_cpu.codegen import gathers
from pyxla_cpu.codegen.code import Value
from pyxla_cpu.codegen.operations import Operations, literal
from pyxla_cpu.codegen.registers import Piece, Registers


def stored_type(array: Array, width: int) -> ElementType:
    """Of the lanes of a vector that is loaded from the array, or stored in it."""
    return ElementType.S8 if array.type is PRED and width > 1 else array.type


class Accesses:
    """`index` and `atom` print those, and are told which lane to take of any vector that they are computed from."""

    def __init__(
        self,
        operations: Operations,
        registers: Registers,
        index: Callable[[Index, int], Value],
        atom: Callable[[Atom, int], Value],
    ) -> None:
        self.writes: Collection[Array] | None = None  # the arrays that may change at present; None for all
        self._operations, self._code, self._registers = operations, operations.code, registers
        self._index, self._atom = index, atom
        self.innermost: Var | None = None  # the variable of the last loop with no other inside
        self._tables: dict[str, str] = {}

    def load(self, array: Array, offset: Index) -> Value:
        """What is stored there, in the type of its storage."""
        lane = offset.lane
        if lane is None:
            (element,) = self._elements(array, offset, None)
            return self._loaded(array, element.text, 1, element)
        if whole := self._whole_vector(array, offset, lane, reading=True):
            return self._loaded(array, whole.text, lane.width, whole)
        if gathered := self._gather(array, offset, lane) or self._between_edges(array, offset, lane):
            return gathered
        elements, dtype = self._elements(array, offset, lane), stored_type(array, lane.width)
        return self._operations.lanes([each.text for each in elements], dtype, lane.width, *elements, *self._tie(array))

    def store(self, array: Array, offset: Index, value: Value) -> list[str]:
        """The statements that store a value which has the type of the storage."""
        lane = offset.lane
        if lane is None:
            (element,) = self._elements(array, offset, None)
            return [f"{element.text} = {value.text};"]
        if whole := self._whole_vector(array, offset, lane, reading=False):
            return [f"{whole.text} = {value.text};"]
        if offset.stride(lane) == 1 and self._is_wide(array, lane):
            name = self._operations.library.function("store_first", value.type, lane.width)
            start = self.element(array, at_lane(offset, lane, 0))
            return [f"{name}((void *)&{start.text}, {value.text}, {lane.extent});"]
        return [f"{each.text} = {value.text}[{n}];" for n, each in enumerate(self._elements(array, offset, lane))]

    def _loaded(self, array: Array, text: str, width: int, *uses: Value) -> Value:
        return self._operations.define(text, stored_type(array, width), width, *uses, *self._tie(array))

    def _tie(self, array: Array) -> list[Value]:
        """What keeps a load in its place, if the array may change."""
        return [self._code.now()] if self.writes is None or array in self.writes else []

    def _is_wide(self, array: Array, lane: Lane) -> bool:
        is_in_memory = array.values is None and array not in self._registers
        return is_in_memory and gathers.is_worth_wide_access(array, lane.extent)

    # All lanes at once

    def _whole_vector(self, array: Array, offset: Index, lane: Lane, reading: bool) -> Value | None:
        """The place of all the lanes at once, if they have one."""
        if offset.stride(lane) != 1 or (array.values is not None and len(offset.terms) == 1):
            return None
        first = at_lane(offset, lane, 0)
        if pieces := self._registers.get(array):
            piece = pieces[first.constant]
            matches = (piece.start, piece.length, piece.width) == (first.constant, lane.extent, lane.width)
            return Value(piece.name, array.type) if matches else None
        # Lanes beyond the last may be read too while they stay in the array.
        has_spare = reading and not gathers.is_small(array) and first.high + lane.width <= array.size
        if lane.extent < lane.width and not has_spare:
            return None
        pointer, constant = self.address(array, first)
        vector = self._operations.library.type(stored_type(array, lane.width), lane.width)
        return pointer.spelled(f"AT({vector}, {pointer.text}, {constant})")

    def _between_edges(self, array: Array, offset: Index, lane: Lane) -> Value | None:
        """Neighbouring lanes, clamped at edges that only the running program knows, where no loop is cut."""
        atom, *others = (each for each in offset.terms if lane in each.free)
        if others or not isinstance(atom, Clamped) or offset.terms[atom] != 1 or atom.operand.stride(lane) != 1:
            return None
        if not computed_scalars(atom.operand) or not self._is_wide(array, lane) or lane.extent < lane.width:
            return None
        edge = self._index(offset - Index.of(atom) + atom.low, 0)
        first = self._index(at_lane(atom.operand, lane, 0) - atom.low, 0)
        name = self._operations.library.function("load_clamped", stored_type(array, lane.width), lane.width)
        text = f"{name}((void *)&{array.name}[{edge.text}], {first.text}, {atom.high - atom.low})"
        return self._loaded(array, text, lane.width, edge, first)

    # A few vectors, and shuffles

    def _gather(self, array: Array, offset: Index, lane: Lane) -> Value | None:
        """Lanes that are not one whole vector in memory, if they lie at known distances from each other."""
        if any(isinstance(atom, Computed) and lane in atom.free for each in offset.nested() for atom in each.terms):
            return None
        offsets = [at_lane(offset, lane, number) for number in range(lane.extent)]
        distances = [each.constant for each in offsets]
        if pieces := self._registers.get(array):
            return self._from_registers(array, pieces, distances, lane.width)
        if not self._is_wide(array, lane) or any(each.terms != offsets[0].terms for each in offsets):
            return None
        base = Index(0, offsets[0].terms)
        return self._from_windows(array, base, distances, lane.width) or self._from_blocks(array, offset, lane)

    def _from_registers(
        self, array: Array, pieces: Sequence[Piece], offsets: Sequence[int], width: int
    ) -> Value | None:
        if any(pieces[each].width != width for each in offsets):
            return None
        lanes = [(self._loaded(array, pieces[each].name, width), each - pieces[each].start) for each in offsets]
        return gathers.merged(self._operations, lanes)

    def _from_windows(self, array: Array, base: Index, distances: Sequence[int], width: int) -> Value | None:
        """Lanes that lie close together, from the vectors that cover them."""
        starts, span = gathers.windows(distances, width), max(distances) - min(distances) + 1
        if span < width:
            vectors = {starts[0]: self._call("load_first", array, base + starts[0], span, width)}
        elif 2 * len(starts) <= len(distances):
            vectors = {each: self.load(array, base + each + Index.of(Lane(width, width))) for each in starts}
        else:
            return None
        lanes = []
        for distance in distances:
            start = next(each for each in starts if distance < each + width)
            lanes.append((vectors[start], distance - start))
        return gathers.merged(self._operations, lanes)

    def _from_blocks(self, array: Array, offset: Index, lane: Lane) -> Value | None:
        """Lanes that lie far apart, as a column of the square blocks around them."""
        side, stride = gathers.PIECE_BYTES // array.type.byte_width, offset.stride(lane)
        if not stride or not side <= lane.extent == lane.width:
            return None
        first = at_lane(offset, lane, 0)
        column = first.constant % side
        if offset.low < column or offset.high - column + side > array.size:
            return None

        def row(number: int) -> Value:
            return self._call("load_pieces", array, first + (number * stride - column), side * stride, lane.width)

        return gathers.column(self._operations, row, side, column)

    def _call(self, function: str, array: Array, offset: Index, argument: int, width: int) -> Value:
        """A load by a function of `vector_memory.h`."""
        start = self.element(array, offset)
        name = self._operations.library.function(function, stored_type(array, width), width)
        return self._loaded(array, f"{name}((void *)&{start.text}, {argument})", width, start)

    # Lane by lane

    def _elements(self, array: Array, offset: Index, lane: Lane | None) -> list[Value]:
        """The place of each lane, or of the one scalar."""
        indices = [at_lane(offset, lane, number) for number in range(lane.extent)] if lane else [offset]
        if pieces := self._registers.get(array):
            return [Value(pieces[each.constant].element(each.constant), array.type) for each in indices]
        if array.values is not None and all(each.is_constant for each in indices):
            return [Value(literal(array.type, array.values[each.constant]), array.type) for each in indices]
        return [self.element(array, each, number) for number, each in enumerate(indices)]

    def element(self, array: Array, offset: Index, lane: int = 0) -> Value:
        pointer, constant = self.address(array, offset, lane)
        return pointer.spelled(f"{pointer.text}[{constant}]")

    def address(self, array: Array, offset: Index, lane: int = 0) -> tuple[Value, int]:
        """A pointer that each loop moves on by its own part of the offset, and a constant that neighbours differ in.

        The C compiler would find the same, but slowly. No part is negative, so each pointer starts in the array.
        """
        if known := self._code.known.get(key := (array, lane, *offset.terms.items())):
            return known, offset.low
        pointer = Value(self._name(array), array.type)
        if not offset.terms:
            return pointer, offset.constant
        spelling = f"any_{array.type} *" if array.values is None else f"const {array.type} *"
        by_depth: dict[int, dict[Atom, int]] = {}
        for atom, coefficient in offset.terms.items():
            by_depth.setdefault(self._atom(atom, lane).depth, {})[atom] = coefficient
        for depth, terms in sorted(by_depth.items()):
            (atom, stride), *others = terms.items()
            if atom is self.innermost and stride > 0 and not others and pointer.depth < depth and array.values is None:
                pointer = self._code.moving(pointer, stride, depth)
                continue
            part = Index(0, terms)
            step = self._index(part - part.low, lane)
            text = f"({step.text})" if len(terms) > 1 or part.low else step.text
            pointer = self._code.define(spelling, f"{pointer.text} + {text}", array.type, 1, [pointer, step])
        self._code.remember(key, pointer)
        return pointer, offset.low

    def _name(self, array: Array) -> str:
        if array.values is None:
            return array.name
        values = ", ".join(literal(array.type, each) for each in array.values)
        key = f"{array.type} {values}"
        if key not in self._tables:
            self._tables[key] = self._code.name("table")
            self._code.line(f"static const {array.type} {self._tables[key]}[] = {{{values}}};", depth=0)
        return self._tables[key]
