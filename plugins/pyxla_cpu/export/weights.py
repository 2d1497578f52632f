"""The constants, as read-only data. The smallest are spelled out in C; the assembler takes the rest from a file."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyxla.ir import ElementType, Literal
from pyxla_cpu.export.folder import Content
from pyxla_cpu.export.interface import ALIGNMENT, private_prefix
from pyxla_cpu.export.text import listed, template

_MOST_SPELLED = 1 << 18  # numbers; a compiler reads about a million a second
_BYTES_IN_A_LINE = 24


def weight_files(name: str, constants: Sequence[Literal]) -> dict[str, Content]:
    """The files that define NAME__constants, the addresses of those literals."""
    if not constants:
        return {}
    private, spelled = private_prefix(name), _smallest(constants)
    arrays, addresses, chunks, size = [], [], list[memoryview](), 0
    for number, literal in enumerate(constants):
        if literal in spelled:
            arrays.append(_array(f"constant{number}", literal))
            addresses.append(f"constant{number}")
        else:
            addresses.append(f"{private}weights + {size} /* {literal.shape} */")
            data = literal.view().reshape(-1).view(np.uint8).data
            padding = memoryview(bytes(-len(data) % ALIGNMENT))
            chunks += [data, padding]
            size += len(data) + len(padding)
    text = template(
        "weights.c.in",
        name=name,
        arrays="".join(each + "\n\n" for each in arrays).removesuffix("\n"),
        included=template("included.c.in", NAME=name.upper(), private=private, size=size) if chunks else "",
        table=listed(f"const void *const {private}constants[] = {{", addresses, "};"),
    )
    return {f"{name}_weights.c": text} | ({f"{name}_weights.c.bin": chunks} if chunks else {})


def _smallest(constants: Sequence[Literal]) -> set[Literal]:
    chosen, room = set(), _MOST_SPELLED
    for literal in sorted(constants, key=lambda each: each.element_count):
        room -= literal.element_count
        if room >= 0:
            chosen.add(literal)
    return chosen


def _array(name: str, literal: Literal) -> str:
    """Finite floats in the fewest digits that give them back exactly; anything else as its bits."""
    kind = literal.shape.element_type.real_type
    values = literal.view().reshape(-1).view(kind.dtype)
    if kind in (ElementType.F32, ElementType.F64) and np.isfinite(values).all():
        c_type, suffix = ("float", "f") if kind is ElementType.F32 else ("double", "")
        texts = [np.format_float_scientific(each, trim="0", exp_digits=1) + suffix for each in values]
    else:
        c_type = f"uint{8 * kind.byte_width}_t"
        texts = list(map(hex, values.view(f"u{kind.byte_width}").tolist()))
    count = _BYTES_IN_A_LINE // max(kind.byte_width, 2)
    lines = ["    " + ", ".join(texts[start : start + count]) + "," for start in range(0, len(texts), count)]
    # Padding would outweigh a small array, and few of its loads would gain.
    alignment = f"_Alignas({ALIGNMENT}) " if values.nbytes >= 4 * ALIGNMENT else ""
    head = f"/* {literal.shape} */\nstatic const {alignment}{c_type} {name}[] = {{"
    return "\n".join([head, *(lines or ["    0"]), "};"])
