"""Constants as HLO text spells them. Whole arrays go through regular expressions and NumPy, not a token loop."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from pyxla.errors import UnsupportedError
from pyxla.formats.hlo.scanner import Scanner
from pyxla.ir import ElementType, Literal, Shape
from pyxla.ir.cursor import COMMENT
from pyxla.ir.element_type import integer_range

_ELIDED = re.compile(r"\{\s*+\.\.\.\s*+\}|\.\.\.")
_OLD_ARRAY = re.compile(r"[a-z][a-z0-9]*+\[[0-9,]*+\](?:\{[0-9,]++\}(?=\s*+\{))?")
_OLD_TUPLE_AHEAD = re.compile(r"\([^{}]*?\]\)++\s*\(")
_NUMBER = r"[\w.+\-]++(?:\(0x[0-9a-fA-F]++\))?+"
_PAIR = rf"\(\s*+{_NUMBER}\s*+,\s*+{_NUMBER}\s*+\)"
_ELEMENT = re.compile(rf"{_PAIR}|{_NUMBER}")
_NUMBERS = re.compile(_NUMBER)
_COMMENTS = re.compile(COMMENT)
_BRACE = re.compile(rf"[{{}}]|{COMMENT}")
_MAX_EMPTY_GROUPS = 2**20  # pairs of braces that are printed for an array without elements
_TRUTH = {"true": 1, "false": 0}
_NOT_STRUCTURE = str.maketrans("", "", " \t\r\n\xa0,")


def read_literal(scanner: Scanner, shape: Shape) -> Literal | None:
    """The constant of `shape` that comes next, or None if the file left any of it out."""
    if scanner.match(_ELIDED):
        return None
    if shape.is_tuple and scanner.peek(_OLD_TUPLE_AHEAD):  # Until 2019 a constant repeated its shape.
        scanner.shape()
    scanner.match(_OLD_ARRAY)
    if shape.is_tuple:
        scanner.expect("(")
        elements = []
        for element in shape.elements:
            elements.append(read_literal(scanner, element))
            scanner.take(",")
        scanner.expect(")")
        present = [each for each in elements if each is not None]
        return Literal.tuple(present) if len(present) == len(elements) else None
    if not shape.is_array:
        raise scanner.error(f"a constant cannot have the shape {shape}")
    if scanner.match(_ELIDED):
        return None
    start = scanner.skip_space()
    body = _braced(scanner, shape) if shape.rank else scanner.require(_ELEMENT, f"a value of type {shape}")[0]
    numbers = _NUMBERS.findall(body)
    expected = shape.size * (2 if shape.element_type.is_complex else 1)
    if len(numbers) != expected:
        raise scanner.error(f"the shape {shape} needs {expected} numbers, but the constant has {len(numbers)}", start)
    # `{{1, 2}, {3, 4}}` has the structure `{{xx}{xx}}`.
    structure = _ELEMENT.sub("x", body).translate(_NOT_STRUCTURE)
    if _group_count(shape) > len(structure) or structure != _nest(["x"] * shape.size, shape.dimensions, ""):
        raise scanner.error(f"the constant's braces do not match the dimensions of {shape}", start)
    try:
        values = _to_array(numbers, shape.element_type.real_type).view(shape.element_type.dtype)
    except (ValueError, OverflowError):
        index = next(i for i, each in enumerate(numbers) if not _fits(each, shape.element_type.real_type))
        reason = f"{numbers[index][:40]} is not a value of type {shape.element_type}"
        raise scanner.error(reason, scanner.text.find(numbers[index], start)) from None
    return Literal.of(values.reshape(shape.dimensions), shape.element_type)


def spell_elided(shape: Shape) -> str:
    """What stands for a constant whose value is left out. XLA reads `{...}` only for an array with dimensions."""
    if shape.is_tuple and any(leaf.rank for _, leaf in shape.leaves()):
        parts = (spell_elided(e) if e.rank or e.is_tuple else spell_literal(Literal(e)) for e in shape.elements)
        return f"({', '.join(parts)})"
    return "{...}"


def spell_literal(literal: Literal) -> str:
    """The shortest digits that read back as the same bits."""
    shape = literal.shape
    if shape.is_tuple:
        return f"({', '.join(map(spell_literal, literal.elements))})"
    if not shape.is_array:
        raise UnsupportedError(f"HLO text cannot spell a constant of shape {shape}")
    if not shape.size and _group_count(shape) > _MAX_EMPTY_GROUPS:
        return spell_elided(shape)
    part = shape.element_type.real_type
    words = _to_words(literal.view().reshape(-1).view(part.dtype), part)
    if shape.element_type.is_complex:
        words = [f"({real}, {imaginary})" for real, imaginary in zip(words[::2], words[1::2], strict=True)]
    return _nest(words, shape.dimensions, ", ")


def _braced(scanner: Scanner, shape: Shape) -> str:
    """The text from the brace that comes next to its partner, without comments."""
    start, depth = scanner.position, 0
    scanner.expect("{")
    for found in _BRACE.finditer(scanner.text, start):
        depth += (found[0] == "{") - (found[0] == "}")
        if depth > shape.rank:
            raise scanner.error(f"the constant nests deeper than the dimensions of {shape}", found.start())
        if not depth:
            scanner.position = found.end()
            return _COMMENTS.sub(" ", scanner.text[start : found.end()])
    raise scanner.error("this constant is still unclosed where the text ends", start)


def _group_count(shape: Shape) -> int:
    """The most braces at one depth. An empty array can have many."""
    return max((math.prod(shape.dimensions[:depth]) for depth in range(shape.rank)), default=0)


def _nest(words: list[str], dimensions: Sequence[int], separator: str) -> str:
    for depth in reversed(range(len(dimensions))):
        size, count = dimensions[depth], math.prod(dimensions[:depth])
        words = ["{" + separator.join(words[i * size : (i + 1) * size]) + "}" for i in range(count)]
    return words[0]


def _fits(word: str, element_type: ElementType) -> bool:
    try:
        _to_array([word], element_type)
    except (ValueError, OverflowError):
        return False
    return True


def _to_array(words: list[str], element_type: ElementType) -> npt.NDArray[Any]:
    if element_type.is_float:
        return _to_floats(words, element_type)
    integers = [_TRUTH[word] if word in _TRUTH else int(word) for word in words]
    if element_type is ElementType.PRED:
        return np.array([each != 0 for each in integers], bool)
    if element_type is ElementType.U64:  # XLA reads every integer as 64 signed bits.
        integers = [each % 2**64 if -(2**63) <= each < 0 else each for each in integers]
    low, high = integer_range(element_type)
    if integers and not low <= min(integers) <= max(integers) <= high:
        raise OverflowError
    return np.array(integers, np.int64 if element_type.is_signed else np.uint64).astype(element_type.dtype)


def _to_floats(words: list[str], element_type: ElementType) -> npt.NDArray[Any]:
    with_payload = [i for i, word in enumerate(words) if word[-1] == ")"]  # such as nan(0x1234)
    plain = [word.partition("(")[0] for word in words] if with_payload else words
    doubles = np.array(list(map(float, plain)))
    with np.errstate(all="ignore"):
        values = doubles.astype(element_type.dtype)
        if (np.isfinite(doubles) & ~np.isfinite(values.astype(np.float64))).any():
            raise OverflowError
    bits, mask = _bits(values, element_type)
    for i in with_payload:
        payload = int(words[i].partition("(")[2][:-1], 16)
        if not math.isnan(doubles[i]) or not 0 < payload <= mask:
            raise ValueError
        bits[i] = int(bits[i]) & ~mask | payload
    return values


def _to_words(values: npt.NDArray[Any], element_type: ElementType) -> list[str]:
    if element_type is ElementType.PRED:
        return ["true" if each else "false" for each in values.tolist()]
    if element_type.is_integer:
        return list(map(str, values.tolist()))
    with np.errstate(all="ignore"):
        wide = values if element_type.bits >= 32 else values.astype(np.float32)
        # XLA would read -0 as an integer, and lose its sign.
        words = [word if word == "-0.0" else word.removesuffix(".0") for word in wide.astype(str).tolist()]
    bits, mask = _bits(values, element_type)
    for i in np.flatnonzero(np.isnan(wide)):
        payload = int(bits[i]) & mask
        is_plain = element_type.bits < 16 or payload == (mask + 1) // 2
        sign = "-" if np.signbit(wide[i]) else ""
        words[i] = f"{sign}nan" if is_plain else f"{sign}nan({payload:#x})"
    return words


def _bits(values: npt.NDArray[Any], element_type: ElementType) -> tuple[npt.NDArray[Any], int]:
    """The floats seen as unsigned integers, and the mask of their mantissas."""
    return values.view(f"u{element_type.byte_width}"), (1 << ml_dtypes.finfo(element_type.dtype).nmant) - 1
