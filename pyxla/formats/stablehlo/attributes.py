"""MLIR's types, read as shapes, and its attributes, read as plain Python values."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyxla.errors import Error, ParseError, UnsupportedError, VerifyError
from pyxla.formats.stablehlo.constants import Dense, read_bytes, read_elements
from pyxla.formats.stablehlo.scanner import WORD, Scanner
from pyxla.ir import ElementType, Shape
from pyxla.ir.element_type import BY_SPELLING

Attributes = dict[str, Any]

ALIAS = re.compile(r"[#!](?:[\w$.]|-(?!>))++")
_TENSOR = re.compile(r"tensor<\s*+((?:\d{1,19}+\s*+x\s*+)*+)(complex<!?\w++>|!?[\w$-]++)\s*+>")
_DYNAMIC = re.compile(r"tensor<[\dx]*+[?*]")
_TOKEN = re.compile(r"!(?:stablehlo|mhlo)\.token\b")
# An integer, which is the group, or else a float.
_NUMBER = re.compile(r"(-?(?:0x[0-9a-fA-F]{1,32}+|\d{1,40}+(?![\d.eE])))|[-+]?\d++\.?\d*+(?:[eE][-+]?\d++)?")
_ELEMENTS = re.compile(r"<([^<>]*+)>")
# As in #stablehlo<transpose ADJOINT>, #mhlo<"transpose ADJOINT"> and #mhlo.rng_distribution<UNIFORM>.
_ENUM = re.compile(r'<\s*+"?(?:\w++\s++(?=\w))?(\w++)"?\s*+>')
_DIALECT_TYPE = re.compile(r"!(\w++)[.<]|(memref|vector)<")
_FIELDS = re.compile(r"<\s*+(?:raw\s++)?(?=\w++\s*+=|>)")
_RESOURCE = re.compile(r'(?<![\w$.-])([\w$.-]++)"?:\s*+"0x\w{8}(\w*+)"')  # the first four bytes are an alignment
_HLO_DIALECTS = ("#stablehlo", "#mhlo", "#chlo")
_FLAGS = {"true": True, "false": False, "unit": True}
_CONFIG_KEYS = ("backend_config", "mhlo.backend_config")
_MAX_ALIAS_USES = 100_000  # in one alias, with those in it written out; each could double the one before
_QUANTIZED = "pyxla has no quantized types: lower them to integers first"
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
        self._aliases: Attributes = {}
        self._alias_texts: dict[str, str] = {}
        self._alias_uses: dict[str, int] = {}
        self._tensors: dict[str, Shape] = {}

    def define(self, alias: str) -> None:
        """Read what an alias stands for. A type that pyxla lacks is refused only where it is used."""
        start, value = self.position, self.attribute()
        text, end = self.text[start : self.position].partition("\n")[0].partition("//")[0].strip(), self.position
        self._alias_texts[alias] = self._alias_texts.get(text, text)
        self._alias_uses[alias] = 1 + sum(self._alias_uses.get(x, 0) for x in ALIAS.findall(self.text, start, end))
        if self._alias_uses[alias] > _MAX_ALIAS_USES:
            raise self.error(f"{alias} stands for more than {_MAX_ALIAS_USES:,} others", start)
        if alias.startswith("!") and not isinstance(value, Signature):
            self.move_to(start)
            depth = self._depth
            try:
                value = self._checked(self.type(), start)
            except Error as error:
                value, self._depth = error, depth
            self.move_to(end)
        self._aliases[alias] = value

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
        if (alias := ALIAS.match(self.text, start)) and isinstance(known := self._aliases.get(alias[0]), Shape | Error):
            if isinstance(known, Error):
                raise known.with_traceback(None)
            self.move_to(alias.end())
            return known
        if (other := _DIALECT_TYPE.match(self.text, start)) and other[1] not in ("stablehlo", "mhlo", "quant"):
            raise self.other_dialect(other[1] or other[2], start)
        if _DYNAMIC.match(self.text, start):
            raise self.error("pyxla needs static shapes: export with concrete dimensions", start, UnsupportedError)
        if self.take("tensor") and "!quant." in self.bracketed():
            raise self.error(_QUANTIZED, start, UnsupportedError)
        self.move_to(start)
        raise self.expected("a type such as tensor<2x3xf32>")

    def _tensor(self, spelling: re.Match[str]) -> Shape:
        name = ALIAS.sub(lambda alias: self._alias_texts.get(alias[0], alias[0]), spelling[2])
        if (kind := _TYPE_NAMES.get(name.lower())) is None:
            reason = _QUANTIZED if name.startswith("!quant.") else f"{name} is not an element type of pyxla"
            raise self.error(reason, spelling.start(2), UnsupportedError)
        return self._checked(Shape(kind, tuple(map(int, spelling[1].split("x")[:-1]))), spelling.start())

    def _checked(self, shape: Shape, position: int) -> Shape:
        try:
            shape.check()
        except VerifyError as error:
            raise self.error(str(error), position, VerifyError) from None
        return shape

    def other_dialect(self, dialect: str, position: int) -> Error:
        reason = f"pyxla does not read the {dialect} dialect, only StableHLO, MHLO and CHLO; lower it to those first"
        return self.error(reason, position, UnsupportedError)

    def types(self) -> list[Shape]:
        """One or more types, perhaps in brackets."""
        if self.ahead("("):
            return [self.type() for _ in self.items("(", ")")]
        found = [self.type()]
        while self.take(","):
            found.append(self.type())
        return found

    def signature_ahead(self) -> bool:
        alias = self.ahead("!") and ALIAS.match(self.text, self.position)
        return isinstance(self._aliases.get(alias[0]), Signature) if alias else self.ahead("(")

    def signature(self) -> Signature:
        if self.ahead("!") and self.signature_ahead():
            aliased: Signature = self._dialect_attribute()
            return Signature(list(aliased.operands), list(aliased.results))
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
            return self._aliases.get(name, name)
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
