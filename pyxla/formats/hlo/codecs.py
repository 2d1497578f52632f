"""How each kind of attribute value is spelled in text and stored in protobuf.

This file has the general kinds; `geometry` and `devices` have the others.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pyxla.errors import ParseError
from pyxla.formats.hlo.literal_proto import load_literal, load_shape, store_literal, store_shape
from pyxla.formats.hlo.literal_text import read_literal, spell_literal
from pyxla.formats.hlo.scanner import NAME, Scanner, decode, encode, quote, readable
from pyxla.formats.hlo.schema import ENUMS
from pyxla.ir import Layout, Literal, Shape, ops
from pyxla.ir.op import Ints, braces


class Codec:
    """`read` and `spell` are the text form. `load` and `store` are the form in a field of a protobuf message."""

    def read(self, scanner: Scanner) -> Any:
        raise NotImplementedError

    def spell(self, value: Any) -> str:
        return str(value)

    def load(self, message: Any, field: str) -> Any:
        return getattr(message, field)

    def store(self, message: Any, field: str, value: Any) -> None:
        setattr(message, field, value)


class Integer(Codec):
    def read(self, scanner: Scanner) -> int:
        return scanner.integer()


class Float(Codec):
    """A float of 32 bits."""

    _NUMBER = re.compile(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|-?inf")

    def read(self, scanner: Scanner) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(scanner.require(self._NUMBER, "a number")[0]))

    def spell(self, value: float) -> str:
        return str(np.float32(value))


class Boolean(Codec):
    _WORD = re.compile(r"(?:true|false)\b")

    def read(self, scanner: Scanner) -> bool:
        return scanner.require(self._WORD, "true or false")[0] == "true"

    def spell(self, value: bool) -> str:
        return "true" if value else "false"


class Word(Codec):
    def read(self, scanner: Scanner) -> str:
        return scanner.name()

    def load(self, message: Any, field: str) -> str:
        word: str = getattr(message, field)
        if word and not re.fullmatch(NAME, word):
            raise ParseError(f"{field} must be a word, not {word[:80]!r}")
        return word


class Enum(Word):
    """A word that protobuf stores as a number. `spelling` turns a value's protobuf name into that word."""

    def __init__(self, name: str, spelling: Callable[[str], str] = str) -> None:
        self.numbers = {spelling(word): number for word, number in ENUMS[name].items()}
        self.words = {number: word for word, number in self.numbers.items()}

    def read(self, scanner: Scanner) -> str:
        start, word = scanner.skip_space(), scanner.name()
        for known in self.numbers:
            if known.lower() == word.lower():
                return known
        raise scanner.error(f"expected one of {', '.join(self.numbers)}", start)

    def word(self, number: int) -> str:
        if number not in self.words:
            raise ParseError(f"{number} is not the number of any of {', '.join(self.numbers)}")
        return self.words[number]

    def load(self, message: Any, field: str) -> str:
        return self.word(getattr(message, field))

    def store(self, message: Any, field: str, value: str) -> None:
        setattr(message, field, self.numbers[value])


class String(Codec):
    """Text or bytes in quotes."""

    def read(self, scanner: Scanner) -> str:
        return scanner.string()

    def spell(self, value: str) -> str:
        return quote(value)

    def load(self, message: Any, field: str) -> str:
        value = getattr(message, field)
        return decode(value) if isinstance(value, bytes) else str(value)

    def store(self, message: Any, field: str, value: str) -> None:
        setattr(message, field, encode(value) if isinstance(getattr(message, field), bytes) else readable(value))


class Config(String):
    """A string that goes without quotes if it is a dictionary, in JSON or in MLIR's syntax."""

    def read(self, scanner: Scanner) -> str:
        return scanner.value() if scanner.ahead("{") else scanner.string()

    def spell(self, value: str) -> str:
        try:
            bare = value[:1] == "{" and value[-1] == "}" and value.isprintable() and Scanner(value).value() == value
        except ParseError:
            bare = False
        return value if bare else quote(value)


class ListOf(Codec):
    """Values in braces, and a repeated field. A subclass converts the items that protobuf holds in another form."""

    def __init__(self, item: Codec) -> None:
        self.item = item

    def read(self, scanner: Scanner) -> tuple[Any, ...]:
        return scanner.items(lambda: self.item.read(scanner))

    def spell(self, value: tuple[Any, ...]) -> str:
        return braces(map(self.item.spell, value))

    def load(self, message: Any, field: str) -> tuple[Any, ...]:
        return tuple(getattr(message, field)[:])

    def store(self, message: Any, field: str, value: tuple[Any, ...]) -> None:
        getattr(message, field).extend(value)


class EnumList(ListOf):
    item: Enum

    def load(self, message: Any, field: str) -> tuple[str, ...]:
        return tuple(map(self.item.word, getattr(message, field)))

    def store(self, message: Any, field: str, value: tuple[str, ...]) -> None:
        getattr(message, field).extend(self.item.numbers[each] for each in value)


class OneDimension(Codec):
    """One number where XLA has a list."""

    def read(self, scanner: Scanner) -> int:
        scanner.expect("{")
        value = scanner.integer()
        scanner.expect("}")
        return value

    def spell(self, value: int) -> str:
        return braces([value])

    def load(self, message: Any, field: str) -> int:
        values = getattr(message, field)
        if len(values) != 1:
            raise ParseError(f"{field} must hold one number, not {len(values)}")
        return int(values[0])

    def store(self, message: Any, field: str, value: int) -> None:
        getattr(message, field).append(value)


class BareDimension(OneDimension):
    """One number where only the protobuf has a list."""

    def read(self, scanner: Scanner) -> int:
        return scanner.integer()

    def spell(self, value: int) -> str:
        return str(value)


class OneShape(Codec):
    def read(self, scanner: Scanner) -> Shape:
        return scanner.shape()

    def load(self, message: Any, field: str) -> Shape:
        return load_shape(getattr(message, field))

    def store(self, message: Any, field: str, value: Shape) -> None:
        setattr(message, field, store_shape(value))


class OperandLayouts(ListOf):
    def load(self, message: Any, field: str) -> tuple[Shape, ...]:
        return tuple(map(load_shape, getattr(message, field)))

    def store(self, message: Any, field: str, value: tuple[Shape, ...]) -> None:
        getattr(message, field).extend(map(store_shape, value))
        message.constrain_layout = True


class ShapedLiteral(Codec):
    """`f32[2] {1, 2}`, or such values in parentheses."""

    def read(self, scanner: Scanner) -> Literal:
        if scanner.ahead("("):
            return Literal.tuple(scanner.items(lambda: self._array(scanner), "(", ")"))
        return self._array(scanner)

    def _array(self, scanner: Scanner) -> Literal:
        literal = read_literal(scanner, scanner.shape())
        if literal is None:
            raise scanner.error("this literal was left out of the file")
        return literal

    def spell(self, value: Literal) -> str:
        if value.shape.is_tuple:
            return f"({', '.join(map(self.spell, value.elements))})"
        # Without a layout, the value's opening brace would be read as one.
        layout = Layout.row_major(value.shape.rank) if value.shape.rank else ""
        return f"{value.shape}{layout} {spell_literal(value)}"

    def load(self, message: Any, field: str) -> Literal:
        return load_literal(getattr(message, field))

    def store(self, message: Any, field: str, value: Literal) -> None:
        store_literal(value, getattr(message, field), value.shape)


class OperandAliases(Codec):
    """`{{0}: (1, {})}`: element 0 of the result takes over operand 1."""

    def read(self, scanner: Scanner) -> ops.OperandAliases:
        return scanner.items(lambda: self._alias(scanner))

    def _alias(self, scanner: Scanner) -> tuple[Ints, int, Ints]:
        output = scanner.integers()
        scanner.expect(":")
        scanner.expect("(")
        operand = scanner.integer()
        scanner.expect(",")
        path = scanner.integers()
        scanner.expect(")")
        return output, operand, path

    def spell(self, value: ops.OperandAliases) -> str:
        return "{" + ", ".join(f"{braces(output)}: ({number}, {braces(path)})" for output, number, path in value) + "}"

    def load(self, message: Any, field: str) -> ops.OperandAliases:
        aliases = getattr(message, field)
        return tuple((tuple(a.output_shape_index), a.operand_index, tuple(a.operand_shape_index)) for a in aliases)

    def store(self, message: Any, field: str, value: ops.OperandAliases) -> None:
        for output, number, path in value:
            getattr(message, field).add(output_shape_index=output, operand_index=number, operand_shape_index=path)


class Dictionary(Codec):
    """`{key="value",other={"json":1}}`: XLA's frontend attributes."""

    _KEY = re.compile(r"[^\s=,{}\"]+")

    def read(self, scanner: Scanner) -> dict[str, str]:
        return dict(scanner.items(lambda: self._entry(scanner)))

    def _entry(self, scanner: Scanner) -> tuple[str, str]:
        key = scanner.string() if scanner.ahead('"') else scanner.require(self._KEY, "a key")[0]
        scanner.expect("=")
        return key, Config().read(scanner)

    def spell(self, value: dict[str, str]) -> str:
        keys = {key: key if re.fullmatch(r"[\w.\-]+", key) else quote(key) for key in sorted(value)}
        return braces(f"{spelled}={Config().spell(value[key])}" for key, spelled in keys.items())

    def load(self, message: Any, field: str) -> dict[str, str]:
        return dict(getattr(message, field).map)

    def store(self, message: Any, field: str, value: dict[str, str]) -> None:
        getattr(message, field).map.update({readable(key): readable(each) for key, each in value.items()})


class Accuracy(Codec):
    """`{mode=highest}`, or `{tolerance={atol=0,rtol=0,ulps=1}}`. The value is that text."""

    _FORMS = re.compile(
        r"\{mode=(default|highest)\}|\{tolerance=\{atol=([-+.e0-9]+), ?rtol=([-+.e0-9]+), ?ulps=([0-9]{1,18})\}\}"
    )

    def read(self, scanner: Scanner) -> str:
        return scanner.require(self._FORMS, "a mode or a tolerance")[0]

    def load(self, message: Any, field: str) -> str:
        accuracy = getattr(message, field)
        if not accuracy.HasField("tolerance"):
            return "{mode=highest}" if accuracy.mode else "{mode=default}"
        limit = accuracy.tolerance
        return f"{{tolerance={{atol={limit.atol:g},rtol={limit.rtol:g},ulps={limit.ulps}}}}}"

    def store(self, message: Any, field: str, value: str) -> None:
        mode, atol, rtol, ulps = Scanner(value).require(self._FORMS, "a mode or a tolerance").groups()
        accuracy = getattr(message, field)
        if mode:
            accuracy.mode = ENUMS["AccuracyMode"][mode.upper()]
        else:
            accuracy.tolerance.atol, accuracy.tolerance.rtol = float(atol), float(rtol)
            accuracy.tolerance.ulps = int(ulps)
