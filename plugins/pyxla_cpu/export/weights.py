"""Embedded weights: the constants as read-only data. The smallest are spelled out in C, and the rest are included."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from pyxla import ElementType, Literal
from pyxla_cpu.export.constants import Packed, distinct
from pyxla_cpu.export.folder import Content, content_hash
from pyxla_cpu.export.interface import ALIGNMENT
from pyxla_cpu.export.names import private_prefix
from pyxla_cpu.export.text import listed, source_file, template

_MOST_SPELLED = 1 << 18  # numbers; a compiler reads about a million a second
_BYTES_IN_A_LINE = 24


def embedded_files(name: str, constants: Sequence[Literal]) -> dict[str, Content]:
    """The files that define NAME__constants, the addresses of those literals."""
    if not constants:
        return {}
    private, stored = private_prefix(name), distinct(constants)
    arrays = dict.fromkeys(stored.values())
    spelled = {each: f"constant{number}" for number, each in enumerate(_smallest(arrays))}
    rest = Packed([each for each in arrays if each not in spelled])
    addresses = [
        spelled.get(stored[x]) or f"{private}weights + {rest.offsets[stored[x]]} /* {x.shape} */" for x in constants
    ]
    included = ""
    if rest.chunks:
        values = {"name": name, "NAME": name.upper(), "private": private, "size": rest.size}
        included = template("included.c.in", **values, sha256=content_hash(rest.chunks))
    code = template(
        "weights.c.in",
        arrays="".join(_array(symbol, each) + "\n\n" for each, symbol in spelled.items()).removesuffix("\n"),
        included=included,
        table=listed(f"const void *const {private}constants[] = {{", addresses, "};"),
    )
    text = source_file(f"The constants of {name}. They are read-only, so they can stay in flash.", code)
    return {f"{name}_weights.c": text} | ({f"{name}_weights.c.bin": rest.chunks} if rest.chunks else {})


def _smallest(constants: Collection[Literal]) -> list[Literal]:
    chosen, room = [], _MOST_SPELLED
    for literal in sorted(constants, key=lambda each: each.element_count):
        room -= literal.element_count
        if room >= 0:
            chosen.append(literal)
    return chosen


def _array(name: str, literal: Literal) -> str:
    """Finite floats in the fewest digits that give them back exactly; anything else as its bits."""
    dtype = literal.shape.element_type.real_type
    values = literal.view().reshape(-1).view(dtype.dtype)
    if dtype in (ElementType.F32, ElementType.F64) and np.isfinite(values).all():
        c_type, suffix = ("float", "f") if dtype is ElementType.F32 else ("double", "")
        texts = [np.format_float_scientific(each, trim="0", exp_digits=1) + suffix for each in values]
    else:
        c_type = f"uint{8 * dtype.byte_width}_t"
        texts = list(map(hex, values.view(f"u{dtype.byte_width}").tolist()))
    count = _BYTES_IN_A_LINE // max(dtype.byte_width, 2)
    lines = ["    " + ", ".join(texts[start : start + count]) + "," for start in range(0, len(texts), count)]
    # Padding would outweigh a small array, and few of its loads would gain.
    alignment = f"_Alignas({ALIGNMENT}) " if values.nbytes >= 4 * ALIGNMENT else ""
    head = f"/* {literal.shape} */\nstatic const {alignment}{c_type} {name}[] = {{"
    return "\n".join([head, *(lines or ["    0"]), "};"])
