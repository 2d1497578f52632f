"""Reading the HLO spelling of shapes and layouts."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pyxla.errors import ParseError, VerifyError
from pyxla.ir.cursor import Cursor
from pyxla.ir.element_type import BY_SPELLING, ElementType
from pyxla.ir.layout import Format, Layout, Tile
from pyxla.ir.limits import MAX_TUPLE_DEPTH
from pyxla.ir.shape import Shape

T = TypeVar("T")

_WORD = re.compile(r"[a-z][a-z0-9]*")
_NUMBER = re.compile(r"-?[0-9]+")
_KEY = re.compile(r"SC|[TL#*ESPMD]")
# A brace after a shape may also open a computation's body or an old constant; a layout starts and ends differently.
_LAYOUT_AHEAD = re.compile(r"\{(?=\s*[-0-9:}])|[ \t]+\{(?=[0-9, ]*+:|[0-9, ]++\})|sparse\{|invalid\{")
# An array on one line, with no space and nothing nested in its layout.
_COMMON_ARRAY = re.compile(r"[a-z0-9]+\[[0-9,]*\](?:\{[0-9,]*(?::[^{}\n]*)?\}|(?![ \t]*\{|sparse|invalid))")
_LEVEL_TYPES = re.compile(r"\([DCSH+~, ]*\)")
_NUMBER_FIELDS = {
    "L": "tail_padding_alignment",
    "E": "element_size_in_bits",
    "S": "memory_space",
    "M": "dynamic_shape_metadata_prefix_bytes",
}


class ShapeSyntaxError(ParseError):
    """A misspelled shape: `reason` says what is wrong, and `offset` where in the text."""

    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.offset = offset


def read_shape(text: str, position: int) -> tuple[Shape, int]:
    """The shape that starts at `position`, after any space, and the position where it ends."""
    reader = _Reader(text, position)
    return reader.shape(), reader.position


def parse_shape(text: str) -> Shape:
    """The shape that is all of `text`."""
    return _whole(text, _Reader.shape)


def parse_layout(text: str) -> Layout:
    """The layout that is all of `text`."""
    return _whole(text, _Reader.layout)


def _whole(text: str, read: Callable[[_Reader], T]) -> T:
    reader = _Reader(text)
    try:
        value = read(reader)
        if reader.skip_space() < len(text):
            raise reader.expected("the end")
    except ShapeSyntaxError as error:
        raise ParseError(f"in {text[:200]!r}, column {error.offset + 1}: {error.reason}") from None
    return value


@functools.lru_cache(maxsize=4096)
def _common_array(spelling: str) -> Shape:
    """A file spells the same few shapes over and over, so each is read once and then shared."""
    return _Reader(spelling).array()


class _Reader(Cursor):
    def shape(self, depth: int = 0) -> Shape:
        start = self.skip_space()
        if common := _COMMON_ARRAY.match(self.text, start):
            self.position = common.end()
            try:
                return _common_array(common[0])
            except ShapeSyntaxError as error:
                raise ShapeSyntaxError(error.reason, start + error.offset) from None
        if depth >= MAX_TUPLE_DEPTH:
            raise ShapeSyntaxError(f"shapes may nest at most {MAX_TUPLE_DEPTH} deep", start)
        if self.take("("):
            return Shape.tuple(self.items(lambda: self.shape(depth + 1), ")"))
        if self.take("b("):
            pinned = replace(self.array(depth), is_pinned=True)
            self.expect(")")
            return pinned
        return self.array(depth)

    def array(self, depth: int = 0) -> Shape:
        start = self.skip_space()
        element_type = self.element_type()
        self.expect("[")
        bounds = self.items(self.dimension, "]")
        layout = self.layout(depth) if _LAYOUT_AHEAD.match(self.text, self.position) else None
        if not bounds and layout == Layout():
            layout = None
        elif layout and layout.memory_space and not layout.minor_to_major:  # The order is left to the compiler.
            layout = replace(layout, minor_to_major=Layout.row_major(len(bounds)).minor_to_major)
        dynamic = tuple(bounded for bounded, _ in bounds)
        shape = Shape(element_type, tuple(size for _, size in bounds), layout, (), dynamic if any(dynamic) else ())
        try:
            shape.check()
        except VerifyError as error:
            raise ShapeSyntaxError(str(error), start) from None
        return shape

    def element_type(self) -> ElementType:
        word = self.require(_WORD, "a shape, such as f32[2,3]")
        if word[0] not in BY_SPELLING or word[0] == "tuple":
            raise ShapeSyntaxError(f"{word[0][:40]} is not an element type", word.start())
        return BY_SPELLING[word[0]]

    def dimension(self) -> tuple[bool, int]:
        if self.take("?"):
            raise ShapeSyntaxError("a dynamic dimension with no bound is not supported", self.position - 1)
        return self.take("<="), self.number()

    def layout(self, depth: int = 0) -> Layout:
        if self.take("invalid"):
            self.expect("{")
            self.expect("}")
            return Layout(format=Format.INVALID)
        if self.take("sparse"):
            return Layout(format=Format.SPARSE, max_sparse_elements=self.between("{", self.count, "}"))
        self.expect("{")
        order: list[int] = []
        while not self.ahead(":") and not self.ahead("}"):
            if order and not self.take(","):
                raise self.expected("',', ':' or '}'")
            order.append(self.count())
        fields: dict[str, Any] = {}
        if self.take(":"):
            while not self.ahead("}"):
                self.layout_field(fields, depth)
        self.expect("}")
        return Layout(tuple(order), **fields)

    def layout_field(self, fields: dict[str, Any], depth: int) -> None:
        match key := self.require(_KEY, "one of T, L, #, *, E, S, SC, P and M, or '}'")[0]:
            case "T":
                fields["tiles"] = self.groups(lambda: Tile(tuple(self.items(self.tile_dimension, ")"))))
            case "SC":
                fields["split_configs"] = self.groups(self.split_config)
            case "#":
                fields["index_type"] = self.between("(", self.index_type, ")")
            case "*":
                fields["pointer_type"] = self.between("(", self.index_type, ")")
            case "P":
                fields["physical_shape"] = self.between("(", lambda: self.shape(depth + 1), ")")
            case "D":  # XLA too reads and drops them.
                self.require(_LEVEL_TYPES, "level types, such as (D,C)")
            case _:
                fields[_NUMBER_FIELDS[key]] = self.between("(", self.count, ")")

    def index_type(self) -> ElementType:
        start = self.skip_space()
        element_type = self.element_type()
        if not element_type.is_integer:
            raise ShapeSyntaxError(f"an index must be an integer, not {element_type}", start)
        return element_type

    def tile_dimension(self) -> int:
        return Tile.COMBINED if self.take("*") else self.count()

    def split_config(self) -> tuple[int, tuple[int, ...]]:
        dimension = self.count()
        self.expect(":")
        return dimension, tuple(self.items(self.count, ")"))

    def number(self) -> int:
        digits = self.require(_NUMBER, "a number")
        if len(digits[0]) > 20 or abs(int(digits[0])) >= 2**63:
            raise ShapeSyntaxError("this number is too large for 64 bits", digits.start())
        return int(digits[0])

    def count(self) -> int:
        if self.ahead("-"):
            raise self.expected("a number that is not negative")
        return self.number()

    def items(self, item: Callable[[], T], close: str) -> list[T]:
        """Items separated by commas, through the closing bracket."""
        found: list[T] = []
        while not self.take(close):
            if found and not self.take(","):
                raise self.expected(f"',' or '{close}'")
            found.append(item())
        return found

    def groups(self, rest_of_group: Callable[[], T]) -> tuple[T, ...]:
        """One or more groups that each open with a parenthesis."""
        self.expect("(")
        found = [rest_of_group()]
        while self.take("("):
            found.append(rest_of_group())
        return tuple(found)

    def between(self, opening: str, item: Callable[[], T], closing: str) -> T:
        self.expect(opening)
        value = item()
        self.expect(closing)
        return value

    def expected(self, what: str) -> ShapeSyntaxError:
        found = self.text[self.position : self.position + 1]
        return ShapeSyntaxError(f"expected {what}, found {repr(found) if found else 'the end'}", self.position)
