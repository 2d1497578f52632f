"""The types and functions that generated C uses, each written out once for every type and width that needs it.

The functions are templates in `runtime/vector*.h`. There `T` is the element type; `V`, `M` and `U` are vectors of it,
of signed and of unsigned integers of its size; `D` is as many bytes of f64, and `H` as many lanes of u16; `LANES`,
`BYTES`, `BITS` and `MANTISSA` are numbers; and a name that ends in `_V` is the function for `V`. Routines leave their
types to the preprocessor, but here one file needs a function at many widths, and each use has to bring in just the
functions that it calls. A rarely taken path is a `ROUTINE`, which need not be compiled with each program.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import numpy as np

from pyxla import ElementType

RUNTIME = Path(__file__).parent.parent / "runtime"
_PLACEHOLDER = re.compile(r"\b(\w+_)?([TVMUDH]|LANES|BYTES|BITS|MANTISSA)\b")


@cache
def runtime_text(name: str) -> str:
    return (RUNTIME / name).read_text(encoding="utf-8")


@cache
def _type_name(element_type: ElementType, width: int) -> str:
    return f"{element_type}x{width}" if width > 1 else str(element_type)


def signed(bits: int) -> ElementType:
    return ElementType.integer(bits, signed=True)


def unsigned(bits: int) -> ElementType:
    return ElementType.integer(bits, signed=False)


class Library:
    """Collects `definitions`, by name, each after those that it uses."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def type(self, element_type: ElementType, width: int = 1) -> str:
        name = _type_name(element_type, width)
        if width > 1 and name not in self.definitions:
            self.definitions[name] = f"VECTOR_TYPE({name}, {element_type}, {width});"
        return name

    def function(self, function: str, element_type: ElementType, width: int) -> str | None:
        """The name of a function on vectors; None if there is no template for it."""
        name = f"{function}_{element_type}x{width}"
        if name not in self.definitions:
            self.definitions |= _with_needs(name, function, element_type, width)
        return name if name in self.definitions else None

    def instantiate(self, template: str, element_type: ElementType, width: int) -> str:
        bits = element_type.bits
        words = {"T": element_type, "LANES": width, "BYTES": bits // 8 * width, "BITS": bits}
        words["MANTISSA"] = np.finfo(element_type.dtype).nmant if element_type.is_float else 0
        vectors = {"V": element_type, "M": signed(bits), "U": unsigned(bits), "D": ElementType.F64, "H": unsigned(16)}
        own = _defined_name(template)

        def spell(match: re.Match[str]) -> str:
            """`any_T` is a type, and `exp_V` a function that has to be defined first."""
            prefix, word = match[1] or "", match[2]
            if word not in vectors:
                return f"{prefix}{words[word]}" if word == "T" or not prefix else match[0]
            lanes = width if word == "H" else width * bits // vectors[word].bits
            if prefix and prefix != own + "_":
                self.function(prefix[:-1], vectors[word], lanes)
            return prefix + self.type(vectors[word], lanes)

        return _PLACEHOLDER.sub(spell, template)


def slow_paths(vector_bytes: int) -> list[str]:
    """The names of the `ROUTINE`s for vectors of up to that size."""
    return [
        f"{function}_{dtype}x{size // dtype.byte_width}"
        for dtype in (ElementType.F32, ElementType.F64)
        for function, text in (_templates(f"vector_{dtype}.h") | _templates("vector_float.h")).items()
        for size in range(16, vector_bytes + 1)
        if "ROUTINE" in text and size.bit_count() == 1
    ]


def standalone(name: str) -> str:
    """The function of that name with all that it needs, if it comes from a template."""
    found = re.fullmatch(r"(\w+)_(f\d+)x(\d+)", name)
    return (
        "\n".join(_with_needs(name, found[1], ElementType[found[2].upper()], int(found[3])).values()) if found else ""
    )


@cache
def _with_needs(name: str, function: str, element_type: ElementType, width: int) -> dict[str, str]:
    library = Library()
    if template := _find_template(function, element_type):
        library.definitions[name] = library.instantiate(template, element_type, width)
    return library.definitions


def _find_template(function: str, element_type: ElementType) -> str | None:
    files = [f"vector_{element_type}.h", "vector_float.h"] if element_type.is_float else ["vector_integer.h"]
    for file in [*files, "vector_memory.h", "dot_products.h"]:
        if template := _templates(file).get(function):
            return template
    return None


@cache
def _templates(file: str) -> dict[str, str]:
    """Blank lines separate the functions of a template file."""
    paragraphs = [each.strip() for each in runtime_text(file).split("\n\n")]
    return {name: each for each in paragraphs if (name := _defined_name(each))}


def _defined_name(template: str) -> str:
    found = re.search(r"^(?:static|INLINE|ROUTINE)\b.*?(\w+)_V\(", template, re.MULTILINE)
    return found[1] if found else ""
