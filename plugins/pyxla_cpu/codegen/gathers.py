"""Loads a vector whose lanes lie at known distances, with a few wide loads and shuffles instead of one a lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyxla.provisional import Array
from pyxla_cpu.codegen.code import Value
from pyxla_cpu.codegen.operations import Operations

PIECE_BYTES = 16  # shuffles are cheapest within pieces of a vector that are this long
BLOCK_SIDE = 4  # the fewest columns that are worth transposing in registers
_SMALL_ARRAY = 64  # elements
_FEW_LANES = 4


def is_small(array: Array) -> bool:
    """A small array was probably just written lane by lane, and a load that spans several fresh stores has to wait."""
    return array.size <= _SMALL_ARRAY


def is_worth_wide_access(array: Array, lanes: int) -> bool:
    """Whether that many lanes are better reached in whole or masked vectors than one by one."""
    return lanes > _FEW_LANES or not is_small(array)


def windows(distances: Sequence[int], width: int) -> list[int]:
    """The starts of few vectors that cover the distances. None of them overhangs, unless a single one has to."""
    starts: list[int] = []
    for distance in sorted(distances):
        if not starts or distance >= starts[-1] + width:
            starts.append(max(min(distance, max(distances) - width + 1), min(distances)))
    return starts


def merged(operations: Operations, lanes: Sequence[tuple[Value, int]]) -> Value:
    """The vector whose lane i is the given lane of the given vector."""
    vectors = list(dict.fromkeys(vector for vector, _ in lanes))
    result, width = vectors[0], vectors[0].width
    places = [lane if vector == result else 0 for vector, lane in lanes] + list(range(len(lanes), width))
    in_place = list(range(width))
    if len(vectors) == 1 and places != in_place:
        return operations.shuffle(result, result, places)
    for other in vectors[1:]:
        for number, (vector, lane) in enumerate(lanes):
            if vector == other:
                places[number] = width + lane
        result, places = operations.shuffle(result, other, places), list(in_place)
    return result


def column(operations: Operations, rows: Callable[[int], Value], side: int, number: int) -> Value:
    """One column of the square blocks of 16 bytes a row, where each piece of `rows(r)` is row r of a block.

    The columns of a block share their loads and half their shuffles, none of which crosses from piece to piece.
    """
    vectors, run = [rows(each) for each in range(side)], 1
    width = vectors[0].width
    while run < side:  # interleave the runs of two vectors, in that half of each piece which holds the column
        half = number * run % side // (side // 2) * (side // 2)
        starts = [piece + half + each for piece in range(0, width, side) for each in range(0, side // 2, run)]
        pattern = [start + source + lane for start in starts for source in (0, width) for lane in range(run)]
        vectors = [operations.shuffle(*pair, pattern) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
        run *= 2
    return vectors[0]
