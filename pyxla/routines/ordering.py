"""Stable sorting and selection by unsigned keys, and the custom calls that ask for the largest elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops
from pyxla.routines.routine import Job, Routine, read_options

_KEYS = (ElementType.U32, ElementType.U64)
_SHORT_ROW = 64  # up to this length, comparing all pairs of keys is fastest
_RUN = 32  # as in c/smallest.h


def _indices(count: int, length: int) -> list[Shape]:
    if length >= 2**31:
        raise UnsupportedError(f"a row of {length} elements is too long to sort: the limit is 2**31 - 1")
    return [Shape(ElementType.S32, (count,))]


def _radix_bytes(kind: ElementType, n: int) -> int:
    """Two arrays of keys with their positions, and two counts of each digit."""
    return 2 * n * 2 * kind.byte_width + 2 * 4 * min(32 * n, 2048)


def _plan_argsort(kind: ElementType, n: int) -> Job:
    if n <= _SHORT_ROW:
        return Job(_indices(n, n), (n,), n * n, flags=("IS_SHORT",))
    return Job(_indices(n, n), (n,), 100 * n, _radix_bytes(kind, n))


def _argsort(keys: np.ndarray) -> tuple[Any, ...]:
    """The positions of the keys in rising order. Equal keys keep their order."""
    return (np.argsort(keys, axis=-1, kind="stable"),)


def _plan_smallest(kind: ElementType, n: int, k: int) -> Job:
    if not 0 < k <= n:
        raise VerifyError(f"cannot pick {k} of {n} elements")
    room = min(2 * k + 2, n)
    return Job(_indices(k, n), (n, k, room), 4 * n + 1000 * k, _radix_bytes(kind, room + _RUN) + 4 * (room + _RUN))


def _smallest(keys: np.ndarray, k: int) -> tuple[Any, ...]:
    """The first k of `argsort`."""
    return (_argsort(keys)[0][..., :k],)


ARGSORT = Routine("argsort", "n", _plan_argsort, _argsort, kinds=_KEYS, takes_batch=True)
SMALLEST = Routine("smallest", "n", _plan_smallest, _smallest, ("k",), _KEYS, takes_batch=True)


def top_k(build: Builder, instruction: Instruction) -> Instruction:
    """The custom call that XLA makes of the `topk` opcode."""
    results = instruction.shape.elements
    if len(instruction.operands) == 1 and results and results[0].rank:
        found = build.emit(ops.TopK(results[0].dimensions[-1]), *instruction.operands)
        if found.shape.compatible(instruction.shape):
            return found
    raise VerifyError(f"{instruction.place}: TopK takes one array, and gives its largest values and their s32 indices")


def approximate_top_k(build: Builder, instruction: Instruction) -> Instruction:
    """For the operands (arrays..., initial values...): the start of their exact sort, as long as the result is."""
    assert isinstance(instruction.op, ops.CustomCall)
    results = [shape for _, shape in instruction.shape.leaves()]
    dimension = read_options(instruction).get("reduction_dim", -1)
    if len(instruction.op.functions) == 1 and results and 0 <= dimension < results[0].rank:
        sort = ops.Sort(dimension, instruction.op.functions[0], is_stable=True)
        arrays = build.unpack(build.emit(sort, *instruction.operands[: len(results)]))
        starts = [build.slice_along(each, dimension, 0, results[0].dimensions[dimension]) for each in arrays]
        found = build.pack(starts) if instruction.shape.is_tuple else starts[0]
        if found.shape.compatible(instruction.shape):
            return found
    raise VerifyError(f"{instruction.place}: ApproxTopK needs a comparator, `reduction_dim`, and a result an array")
