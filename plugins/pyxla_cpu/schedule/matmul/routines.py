"""The usual microkernels, and the packing of a plain matrix, as routines that take their sizes at run time.

They are the same for all programs, so they are compiled once. A matmul that calls them is left with its outer loops
and its epilogue.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product
from typing import Any, NamedTuple, TypeGuard

from pyxla import ElementType
from pyxla.provisional import (
    Array,
    Body,
    Call,
    For,
    Index,
    Load,
    Routine,
    Scalar,
    Substitution,
    Var,
    extents,
    flatten,
    volume,
)
from pyxla_cpu.codegen.gathers import PIECE_BYTES
from pyxla_cpu.schedule.matmul.blocking import TILE_VECTORS, KBlocks, most_rows
from pyxla_cpu.schedule.normalize import in_step
from pyxla_cpu.schedule.plain import TYPES
from pyxla_cpu.targets import Target

_MOST_PREFETCHES = 2  # in one step
_ROWS_AHEAD = 8  # that packing asks for, since the processor does not foresee short pieces of rows
_MOST_RUNS = 256  # of K, each of which has two numbers in a table

# Row r of the tile starts at `lhs + rows[r]`. K is `count` runs of `terms`; run n starts at `runs[2 n]` in the rows and
# at `runs[2 n + 1]` in the panel. The empty assembly keeps gcc from holding an address for each row, and spilling them.
_MICROKERNEL = """\
ROUTINE void {name}(any_{T} *out, ptrdiff_t out_row, ptrdiff_t adds, ptrdiff_t panels, const any_{T} *lhs,
        const s64 *rows, ptrdiff_t lhs_step, const any_{T} *rhs, ptrdiff_t rhs_panel, ptrdiff_t rhs_step,
        const s64 *runs, ptrdiff_t count, ptrdiff_t terms{more}) {{
    VECTOR_TYPE(V, {T}, {width});
    const any_{T} {rows};
    for (ptrdiff_t panel = 0; panel < panels; panel++) {{
        V {zeros};
        size_t ahead = {ahead};
        const s64 *run = runs;
        do {{
            ptrdiff_t i = run[0], j = run[1] + panel * rhs_panel, left = terms;
            if (lhs_step == 1 && rhs_step == {columns} && terms % 4 == 0) {{
                _Pragma("GCC unroll 4") for (left &= ~3; left; left--, i++, j += {columns}) {{
                    {step}
                }}
            }} else if (rhs_step == {columns} && terms % 4 == 0) {{
                _Pragma("GCC unroll 4") for (left &= ~3; left; left--, i += lhs_step, j += {columns}) {{
                    {step} __asm__("" : "+r"(i));
                }}
            }} else do {{
                {step}
                i += lhs_step, j += rhs_step;
                __asm__("" : "+r"(i));
            }} while (--left);
        }} while ((run += 2) < runs + 2 * count);
        any_{T} *from = out + panel * {columns}, *to = from;
        if (adds) {{ {adds} }}
        {stores}
    }}
}}"""
_TO_PREFETCH = ",\n        const void *array, ptrdiff_t start, ptrdiff_t panel_pace, ptrdiff_t pace, ptrdiff_t apart"

_PACK = """\
ROUTINE void {name}(any_{T} *out, const any_{T} *rhs, ptrdiff_t rhs_step, ptrdiff_t terms, ptrdiff_t most_terms,
        ptrdiff_t columns) {{
    VECTOR_TYPE(V, {T}, {width});
    for (ptrdiff_t k = 0; k < terms; k++) {{
        const any_{T} *from = rhs + k * rhs_step;
        ptrdiff_t to = k * {columns}, left = columns;
        for (; left >= {columns}; left -= {columns}, from += {columns}, to += most_terms * {columns}) {{
            {copies}
            PREFETCH(from, {lead} * rhs_step), PREFETCH(from, {lead} * rhs_step + {columns} - 1);
        }}
        for (; left >= {width}; left -= {width}, from += {width}, to += {width}) AT(V, out, to) = AT(V, from, 0);
        while (left-- > 0) out[to++] = *from++;
    }}
}}"""

# Square blocks, of which the last in K moves back. Columns beyond the last repeat it.
_TRANSPOSE = """\
ROUTINE void {name}(any_{T} *out, const any_{T} *rhs, ptrdiff_t panel, ptrdiff_t column_step, ptrdiff_t terms,
        ptrdiff_t most_terms, ptrdiff_t columns) {{
    VECTOR_TYPE(V, {T}, {width});
    typedef s{bits} M __attribute__((vector_size(sizeof(V)), unused));
    for (ptrdiff_t column = 0; column < columns; column += {width}) {{
        const any_{T} {rows};
        any_{T} *to = out + column / panel * panel * most_terms + column % panel;
        for (ptrdiff_t next = 0; next < terms; next += {width}) {{
            ptrdiff_t k = AT_MOST(terms - {width}, next);
            {block}
        }}
    }}
}}"""


@cache
def _microkernel(dtype: ElementType, width: int, rows: int, vectors: int, prefetches: int) -> Routine:
    """Multiplies a tile by some panels, and stores the sums, or `adds` them to what is there."""
    tile = list(product(range(rows), range(vectors)))
    step = [f"V b{v} = AT(V, rhs, j + {v * width});" for v in range(vectors)]
    step += [f"c{r}{v} += SPLAT(V, a{r}[i]) * b{v};" for r, v in tile]
    if prefetches:
        step += [f"__builtin_prefetch((void *)(ahead + {n} * apart), 0, 2);" for n in range(prefetches)]
        step.append('ahead += pace; __asm__("" : "+r"(ahead));')

    def each_sum(statement: str, pointer: str) -> str:
        lines = (
            " ".join(statement.format(f"c{r}{v}", f"AT(V, {pointer}, {v * width})") for v in range(vectors))
            for r in range(rows)
        )
        return f'\n        {pointer} += out_row; __asm__("" : "+r"({pointer})); '.join(lines)

    name = f"pyxla_multiply_{dtype}x{width}_{rows}x{vectors}_{prefetches}"
    text = _MICROKERNEL.format(
        name=name,
        T=dtype,
        width=width,
        columns=vectors * width,
        more=_TO_PREFETCH if prefetches else "",
        ahead="(size_t)array + (size_t)(start + panel * panel_pace)" if prefetches else 0,
        rows=", ".join(f"*a{r} = lhs + rows[{r}]" for r in range(rows)),
        zeros=", ".join(f"c{r}{v} = {{0}}" for r, v in tile),
        step=" ".join(step),
        adds=each_sum("{} += {};", "from"),
        stores=each_sum("{1} = {0};", "to"),
    )
    return Routine(name, text)


@cache
def _packing(dtype: ElementType, width: int, vectors: int) -> Routine:
    """Copies `terms` rows of a matrix into panels of that many vectors, which have room for `most_terms`."""
    name = f"pyxla_pack_{dtype}x{width}_{vectors}"
    copies = " ".join(
        f"V b{v} = AT(V, from, {v * width}); AT(V, out, to + {v * width}) = b{v};" for v in range(vectors)
    )
    text = _PACK.format(name=name, T=dtype, width=width, columns=vectors * width, copies=copies, lead=_ROWS_AHEAD)
    return Routine(name, text)


@cache
def _transposing(dtype: ElementType, width: int) -> Routine:
    """The same for a matrix whose terms are neighbours. Each round interleaves runs that are twice as long."""
    block, held, run = [f"V x1_{n} = AT(V, a{n}, k);" for n in range(width)], [[*range(width)]] * width, 1
    while run < width:
        piece, old = max(PIECE_BYTES // dtype.byte_width, 2 * run), list(held)
        for n in range(width):
            half = piece // 2 if n & run else 0
            starts = [at + half + each for at in range(0, width, piece) for each in range(0, piece // 2, run)]
            lanes = [start + source + lane for start in starts for source in (0, width) for lane in range(run)]
            held[n] = [old[n & ~run][each % width] for each in lanes]  # the term in each lane
            block.append(f"V x{2 * run}_{n} = SHUFFLE(M, x{run}_{n & ~run}, x{run}_{n | run}, {str(lanes)[1:-1]});")
        run *= 2
    block += [f"AT(V, to, (k + {held[n][0]}) * panel) = x{width}_{n};" for n in range(width)]
    rows = ", ".join(f"*a{n} = rhs + AT_MOST(columns - 1, column + {n}) * column_step" for n in range(width))
    name, lines = f"pyxla_transpose_{dtype}x{width}", "\n            ".join(block)
    return Routine(name, _TRANSPOSE.format(name=name, T=dtype, bits=dtype.bits, width=width, rows=rows, block=lines))


def _usual_tiles(target: Target) -> list[tuple[int, int]]:
    """The rows and vectors of the tallest, and of a single row. Few matmuls have any other."""
    tiles = [(most_rows(vectors, target.registers) - fewer, vectors) for vectors in TILE_VECTORS for fewer in range(3)]
    return [each for each in [*tiles, (1, target.accumulators)] if each[0] * each[1] >= target.accumulators]


def matmul_routines(target: Target) -> list[Routine]:
    found = []
    for dtype in TYPES if target.vector_bytes else ():
        width = target.lanes(dtype.byte_width)
        found += [
            _microkernel(dtype, width, *tile, x) for tile in _usual_tiles(target) for x in range(_MOST_PREFETCHES + 1)
        ]
        found += [_transposing(dtype, width), *(_packing(dtype, width, vectors) for vectors in TILE_VECTORS)]
    return found


def table(values: Sequence[int]) -> Load:
    return Load(Array("table", ElementType.S64, len(values), values), Index())


class Routines(NamedTuple):
    """Calls them for the tiles of one matmul. The loads that it is given depend on the variables of a block of K."""

    target: Target
    dtype: ElementType
    width: int
    vectors: int
    k: KBlocks
    row: Var  # in a tile

    def takes(self, value: Scalar) -> TypeGuard[Load]:
        """Whether an operand is floats in memory, at even steps of K."""
        if self.dtype not in TYPES or self.width * self.dtype.byte_width != self.target.vector_bytes:
            return False
        if not isinstance(value, Load) or value.type is not self.dtype or value.array.values is not None:
            return False
        return all(value.index.stride(each) is not None for each in self.k.variables)

    def has_microkernel(self, prefetches: int) -> bool:
        is_usual = (self.row.extent, self.vectors) in _usual_tiles(self.target)
        return is_usual and prefetches <= _MOST_PREFETCHES and volume(self.k.variables[:-1]) <= _MOST_RUNS

    def pack(self, packed: Array, rhs: Scalar, columns: Var, first: Index, count: Index) -> Body | None:
        """So many of the columns, from `first` on, if either they or the terms are neighbours."""
        if not self.takes(rhs):
            return None
        variables, index = self.k.variables, rhs.index
        inner = next(n for n in range(len(variables)) if all(in_step(*x, [index]) for x in pairwise(variables[n:])))
        terms = Index(volume(variables[inner:])) if inner else self.k.length * volume(variables[1:])
        term_step, column_step = index.stride(variables[-1]), index.stride(columns)
        if column_step == 1:
            routine, steps = _packing(self.dtype, self.width, self.vectors), [term_step]
        elif column_step and term_step == 1 and terms.low >= self.width:
            routine, steps = _transposing(self.dtype, self.width), [self.vectors * self.width, column_step]
        else:
            return None
        start = Substitution(dict.fromkeys(variables[inner:], Index()) | {columns: first}).index
        offset = start(flatten([*map(Index.of, variables)], extents(variables))) * (self.vectors * self.width)
        arguments: list[Any] = [Load(packed, offset), Load(rhs.array, start(index)), *steps, terms, volume(variables)]
        body: Body = [Call(routine, [*arguments, count])]
        for each in reversed(variables[:inner]):
            body = [For(each, body, stop=self.k.length if each is variables[0] else None)]
        return body

    def multiply(
        self, out: Load, lhs: Load, rows: Load, rhs: Load, ahead: Sequence[Load], panel: Var, panels: Index
    ) -> Call:
        """For the first `panels` values of `panel`. `rows` is a table of how far the tile's rows are from `lhs`."""
        *outer, last = variables = self.k.variables
        count, terms = self.k.length * volume(outer[1:]), Index(last.extent)
        if all(in_step(*each, [lhs.index, rhs.index]) for each in pairwise(variables)):
            outer, count, terms = [], Index(1), self.k.length * volume(variables[1:])
        runs = [
            sum(n * each.index.terms.get(variable, 0) for variable, n in zip(outer, at, strict=True))
            for at in product(*map(range, extents(outer)))
            for each in (lhs, rhs)
        ]

        def start(load: Load) -> Load:
            return Load(load.array, self._start(load.index, panel))

        def steps(load: Load, *along: Var, size: int = 1) -> list[int]:
            return [load.index.terms.get(each, 0) * size for each in along]

        arguments: list[Any] = [
            *(start(out), *steps(out, self.row), Index.of(self.k.number), panels),
            *(start(lhs), rows, *steps(lhs, last)),
            *(start(rhs), *steps(rhs, panel, last)),
            *(table(runs), count, terms),
        ]
        if ahead:  # in bytes, and not as an address, since it may lie outside the array
            first, size = ahead[0], ahead[0].type.byte_width
            arguments += [Load(first.array, Index()), start(first).index * size, *steps(first, panel, last, size=size)]
            arguments.append((ahead[-1].index - first.index) * size)
        return Call(_microkernel(self.dtype, self.width, self.row.extent, self.vectors, len(ahead)), arguments)

    def _start(self, index: Index, *others: Var) -> Index:
        return Substitution(dict.fromkeys([*self.k.variables, self.row, *others], Index())).index(index)
