"""MLIR's types, read as shapes, and its attributes, read as plain Python values."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyxla.errors import ParseError, UnsupportedError, VerifyError
from pyxla.formats.stablehlo.constants import Dense, read_bytes, read_elements
from pyxla.formats.stablehlo.scanner import WORD, Scanner
from pyxla.ir import ElementType, Shape
from pyxla.ir.element_type import BY_SPELLING

Attributes = dict[str, Any]

ALIAS = re.compile(r"[#!][\w$.]++")
_TENSOR = re.compile(r"tensor<\s*+((?:\d{1,19}+\s*+x\s*+)*+)(complex<\w++>|\w++)\s*+>")
_DYNAMIC = re.compile(r"tensor<[\dx]*+[?*]")
_TOKEN = re.compile(r"!(?:stablehlo|mhlo)\.token\b")
# An integer, which is the group, or else a float.
_NUMBER = re.compile(r"(-?(?:0x[0-9a-fA-F]{1,32}+|\d{1,40}+(?![\d.eE])))|[-+]?\d++\.?\d*+(?:[eE][-+]?\d++)?")
_ELEMENTS = re.compile(r"<([^<>]*+)>")
_ENUM = re.compile(r"<\s*+\w++\s++(\w++)\s*+>")
_FIELDS = re.compile(r"<\s*+(?:raw\s++)?(?=\w++\s*+=|>)")
_RESOURCE = re.compile(r'(?<![\w$.-])([\w$.-]++)"?:\s*+"0x\w{8}(\w*+)"')  # the first four bytes are an alignment
_HLO_DIALECTS = ("#stablehlo", "#mhlo", "#chlo")
_FLAGS = {"true": True, "false": False, "unit": True}
_CONFIG_KEYS = ("backend_config", "mhlo.backend_config")
_TYPE_NAMES = {
    **{f"{prefix}{kind.bits}": kind for kind in ElementType if kind.is_signed for prefix in ("i", "si")},
    **{f"ui{kind.bits}": kind for kind in ElementType if kind.is_unsigned},
    **{name: kind for name, kind in BY_SPELLING.items() if kind.is_float},
    "i1": ElementType.PRED,
    "index": ElementType.S64,
    "complex<f32>": ElementType.C64,
    "complex<f64>": ElementType.C128,
}


class Symbol(str):
    """The name of a function or a mesh, written `@name`."""


@dataclass(frozen=True)
class Signature:
    operands: list[Shape]
    results: list[Shape]


class AttributeParser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.aliases: Attributes = {}
        self._tensors: dict[str, Shape] = {}

    # Types

    def type(self) -> Shape:
        start = self.position
        if tensor := self.match(_TENSOR):
            if tensor[0] not in self._tensors:
                self._tensors[tensor[0]] = self._tensor(tensor)
            return self._tensors[tensor[0]]
        if self.take("tuple"):
            return Shape.tuple([self.type() for _ in self.items("<", ">")])
        if self.match(_TOKEN):
            return Shape(ElementType.TOKEN)
        if self.take("!stablehlo.future"):  # nothing here is asynchronous, so a future is its value
            values = [self.type() for _ in self.items("<", ">")]
            return values[0] if len(values) == 1 else Shape.tuple(values)
        if _DYNAMIC.match(self.text, start):
            raise self.error("pyxla needs static shapes: export with concrete dimensions", start, UnsupportedError)
        if self.take("tensor") and "!quant." in self.bracketed():
            raise self.error("pyxla has no quantized types: lower them to integers first", start, UnsupportedError)
        self.move_to(start)
        raise self.expected("a type such as tensor<2x3xf32>")

    def _tensor(self, spelling: re.Match[str]) -> Shape:
        kind = _TYPE_NAMES.get(spelling[2].lower())
        if kind is None:
            raise self.error(f"{spelling[2]} is not an element type of pyxla", spelling.start(2), UnsupportedError)
        shape = Shape(kind, tuple(map(int, spelling[1].split("x")[:-1])))
        try:
            shape.check()
        except VerifyError as error:
            raise self.error(str(error), spelling.start(), VerifyError) from None
        return shape

    def types(self) -> list[Shape]:
        """One or more types, perhaps in brackets."""
        if self.ahead("("):
            return [self.type() for _ in self.items("(", ")")]
        found = [self.type()]
        while self.take(","):
            found.append(self.type())
        return found

    def signature(self) -> Signature:
        operands = [self.type() for _ in self.items("(", ")")]
        self.expect("->")
        return Signature(operands, self.types() if self.ahead("(") else [self.type()])

    # Attributes

    def dictionary(self) -> Attributes:
        entries: Attributes = {}
        for _ in self.items("{", "}"):
            key = self.word("an attribute's name")
            if not self.take("="):
                entries[key] = True
            else:
                entries[key] = self._config() if key in _CONFIG_KEYS and self.ahead("{") else self.attribute()
        return entries

    def _config(self) -> str:
        """A custom call's dictionary as HLO text shows it: the same text, with the keys sorted."""
        entries = []
        for _ in self.items("{", "}"):
            start = self.position
            self.word("an attribute's name")
            entry = self.text[start : self.position].strip()
            if self.take("="):
                start = self.position
                self.attribute()
                entry += " = " + self.text[start : self.position].strip()
            entries.append(entry)
        return "{" + ", ".join(sorted(entries)) + "}"

    def attribute(self, typed: bool = True) -> Any:
        """`typed` says whether a colon after a number starts its own type."""
        if self.ahead("["):
            return [self.attribute() for _ in self.items("[", "]")]
        if self.ahead("{"):
            return self.dictionary()
        if self.ahead("("):
            return self.signature()
        if self.ahead("<"):
            return self.bracketed()
        if self.ahead("@"):
            return self.symbol()
        if self.ahead(("#", "!")):
            return self._dialect_attribute()
        if self.ahead("dense"):
            return self._dense()
        if self.take("array<"):
            return self._array()
        if number := self.match(_NUMBER):
            if typed and self.take(":"):
                self.require(WORD, "the number's type")
            return int(number[1], 16 if "x" in number[1] else 10) if number[1] else float(number[0])
        if self.ahead('"'):
            return self.word()
        word = self.word("an attribute")
        return word + self.bracketed() if self.ahead("<") else _FLAGS.get(word, word)

    def symbol(self) -> Symbol:
        self.expect("@")
        return Symbol(self.word())

    def _array(self) -> list[Any]:
        self.require(WORD, "the array's element type")
        return [] if self.take(">") else [self.attribute() for _ in self.items(":", ">")]

    def _dense(self) -> Dense:
        start = self.position
        keyword = self.word()
        elements = self.require(_ELEMENTS, "the elements in <...>")[1]
        self.expect(":")
        shape = self.type()
        try:
            if not shape.is_array or keyword not in ("dense", "dense_resource"):
                raise ParseError("a constant must be written dense<...> : tensor<...>")
            if keyword == "dense":
                return Dense(shape, read_elements(elements, shape))
            digits = self._resources.get(elements.strip('" '))
            return Dense(shape, None if digits is None else read_bytes(digits, shape))
        except ParseError as error:
            raise self.error(str(error), start) from None

    @cached_property
    def _resources(self) -> dict[str, str]:
        """The large constants that a file may keep at its end."""
        return dict(_RESOURCE.findall(self.text.partition("{-#")[2]))

    def _dialect_attribute(self) -> Any:
        """An enumeration gives its word, and a record its fields. Other dialects' attributes stay text."""
        name = self.require(ALIAS, "an attribute")[0]
        if not self.ahead("<"):
            return self.aliases.get(name, name)
        if name.startswith(_HLO_DIALECTS):
            if enumeration := self.match(_ENUM):
                return enumeration[1]
            if _FIELDS.match(self.text, self.position):
                return self._fields()
            if name.endswith(".conv"):
                self.expect("<")
                labels = self.convolution_labels()
                self.expect(">")
                return labels
        return name + self.bracketed()

    def _fields(self) -> Attributes:
        fields = {}
        for _ in self.items("<", ">"):
            key = self.word()
            key = self.word() if key == "raw" else key
            self.expect("=")
            fields[key] = self.attribute()
        return fields

    def convolution_labels(self) -> Attributes:
        """The fields that `[b, 0, f]x[0, i, o]->[b, 0, f]` stands for."""
        fields: Attributes = {}
        for array, separator, roles in [
            ("input", "x", {"b": "batch", "f": "feature"}),
            ("kernel", "->", {"i": "input_feature", "o": "output_feature"}),
            ("output", "", {"b": "batch", "f": "feature"}),
        ]:
            start = self.position
            labels = [str(self.attribute()) for _ in self.items("[", "]")]
            position = {label: index for index, label in enumerate(labels)}
            spatial = [str(number) for number in range(len(labels) - 2)]
            if position.keys() != {*roles, *spatial}:
                raise self.error(f"the labels must be {', '.join(roles)} and the numbers from 0, each once", start)
            fields |= {f"{array}_{role}_dimension": position[label] for label, role in roles.items()}
            fields[f"{array}_spatial_dimensions"] = [position[label] for label in spatial]
            self.expect(separator)
        return fields
