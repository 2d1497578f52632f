"""Nests that are the same in all programs but for their sizes: the sums or extremes of long rows, and fills.

Each is a call of a routine, which is compiled once.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache

from pyxla import ElementType
from pyxla.provisional import Apply, Array, Call, Const, Hole, Index, Load, Nest, Routine, Substitution, Var
from pyxla_cpu.codegen.library import Library
from pyxla_cpu.schedule.scratch import Scratch
from pyxla_cpu.targets import Target

TYPES = (ElementType.F32, ElementType.F64)
"""That routines are compiled for."""

_COMBINERS = {"add": "{0} + {1}", "maximum": "maximum_V({0}, {1})", "minimum": "minimum_V({0}, {1})"}
_LONG_ROW = 16  # vectors; the lanes of shorter rows are better combined several rows at a time

_REDUCE = """\
ROUTINE void {name}(any_T *out, const any_T *row, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t length, const T *initial) {{
    V none = SPLAT(V, *initial);
    for (ptrdiff_t number = 0; number < rows; number++) {{
        const any_T *in = row + number * step;
        V a = none, b = none, c = none, d = none;
        ptrdiff_t k = 0;
        for (; k + 4 * LANES <= length; k += 4 * LANES) {{ {four} }}
        for (; k + LANES <= length; k += LANES) {{ {one} }}
        if (k < length) {{
            M lanes = {{{lanes}}}, is_new = (M)(lanes >= SPLAT(M, (int)(k + LANES - length)));
            V last = SELECT(is_new, AT(V, in, length - LANES), none);
            {tail}
        }}
        {gather}
        out[number] = a[0];
    }}
}}"""

_FILL = """\
ROUTINE void {name}(any_T *out, ptrdiff_t step, ptrdiff_t rows, ptrdiff_t length, const T *value) {{
    V all = SPLAT(V, *value);
    for (ptrdiff_t start = 0; rows > 0; rows--, start += step) {{
        ptrdiff_t k = 0;
        for (; k + LANES <= length; k += LANES) AT(V, out, start + k) = all;
        for (; k < length; k++) out[start + k] = all[0];
    }}
}}"""


def call_reduction(nest: Nest, target: Target, scratch: Scratch) -> tuple[Call, Nest | None] | None:
    """The call that reduces the nest's rows, and the nest that is left to do with their totals."""
    reduction = nest.reduction
    if not reduction or len(nest.variables) > 1 or len(nest.reduced) > 1 or len(reduction.terms) > 1:
        return None
    (term,), (initial,), (total,), (along,) = reduction.terms, reduction.initials, reduction.results, nest.reduced
    row, dtype = (*nest.variables, Var(1))[0], total.type
    if not isinstance(term, Load) or not isinstance(initial, Const) or not _has_routines(term.array, target):
        return None
    step, width, holes = term.index.stride(row), target.lanes(dtype.byte_width), (Hole(dtype), Hole(dtype))
    if step is None or term.index.stride(along) != 1 or along.extent < _LONG_ROW * width:
        return None
    (both,) = reduction.combine(holes[:1], holes[1:])
    if not isinstance(both, Apply) or both.function not in _COMBINERS or {*both.operands} != {*holes}:
        return None
    start = Substitution({row: Index(), along: Index()}).index
    (array, offset, value), *others = nest.stores
    if value is total and not others and offset.stride(row) == (row.extent > 1):
        out, rest = Load(array, start(offset)), None
    else:
        out = Load(scratch.take(Array("totals", dtype, row.extent)), Index())
        rest = replace(nest, stores=tuple(nest.finished({}, Load(out.array, Index.of(row)))), reduction=None)
    arguments = out, Load(term.array, start(term.index)), step, row.extent, along.extent, _address(initial)
    return Call(_reducing(both.function, dtype, width), arguments), rest


def call_fill(nest: Nest, target: Target) -> Call | None:
    """For a nest that puts one number in runs of elements, as in the border of an image."""
    if nest.reduction or nest.scatters or len(nest.stores) > 1 or len(nest.variables) not in (1, 2):
        return None
    ((array, offset, value),), (row, along) = nest.stores, (Var(1), *nest.variables)[-2:]
    if not isinstance(value, Const) or not _has_routines(array, target):
        return None
    step, width = offset.stride(row), target.lanes(array.type.byte_width)
    if step is None or offset.stride(along) != 1:
        return None
    start = Load(array, Substitution({row: Index(), along: Index()}).index(offset))
    return Call(_filling(array.type, width), (start, step, row.extent, along.extent, _address(value)))


def plain_routines(target: Target) -> list[Routine]:
    widths = [(dtype, target.lanes(dtype.byte_width)) for dtype in TYPES if target.vector_bytes]
    return [x for each in widths for x in (_filling(*each), *(_reducing(name, *each) for name in _COMBINERS))]


def _has_routines(array: Array, target: Target) -> bool:
    return array.type in TYPES and array.values is None and target.vector_bytes > 0


def _address(number: Const) -> Load:
    return Load(Array("number", number.type, 1, [number.value]), Index())


@cache
def _reducing(function: str, dtype: ElementType, width: int) -> Routine:
    def combine(*pairs: tuple[str, str]) -> str:
        return " ".join(f"{total} = {_COMBINERS[function].format(total, term)};" for total, term in pairs)

    loads = [(total, f"AT(V, in, k + {n} * LANES)") for n, total in enumerate("abcd")]
    partners = [[lane ^ 1 << bit for lane in range(width)] for bit in range(width.bit_length() - 1)]
    rounds = [("a", "b"), ("c", "d"), ("a", "c"), *(("a", f"SHUFFLE(M, a, a, {str(x)[1:-1]})") for x in partners)]
    parts = {"four": combine(*loads), "one": combine(loads[0]), "tail": combine(("b", "last"))}
    lanes = ", ".join(map(str, range(width)))
    return _routine(f"{function}_rows", _REDUCE, dtype, width, lanes=lanes, gather=combine(*rounds), **parts)


@cache
def _filling(dtype: ElementType, width: int) -> Routine:
    return _routine("fill", _FILL, dtype, width)


def _routine(name: str, template: str, dtype: ElementType, width: int, **parts: str) -> Routine:
    """It brings the types and functions that it needs, under names of its own."""
    library = Library()
    text = library.instantiate(template.format(name="NAME", **parts), dtype, width)
    text = re.sub(
        r"(?<![a-z])[fsu]\d\dx\d+", rf"\g<0>_for_{name}_{dtype}", "\n".join([*library.definitions.values(), text])
    )
    name = f"pyxla_{name}_{dtype}x{width}"
    return Routine(name, text.replace("NAME", name))
