"""Stable sorting and selection by unsigned keys, and the custom calls that ask for the largest elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops
from pyxla.routines.routine import LEAST_ACROSS, Job, Routine, read_options, reinterpret

_KEYS = (ElementType.U32, ElementType.U64)
_AT_ONCE = 16  # as in c/top_k.h
_LONGEST_NETWORK = 4096  # items that fit in the first-level cache


def first_in_order(build: Builder, keys: Instruction, k: int) -> Instruction:
    """The positions of the k smallest keys of each row, in rising order. Equal keys keep their order."""
    n = keys.shape.dimensions[-1]
    if n <= _LONGEST_NETWORK:
        return SMALLEST(build, keys, k=k)[0]
    (order,) = ARGSORT(build, keys)
    return order if k == n else build.slice_along(order, keys.shape.rank - 1, 0, k)


def selects_few(shape: Shape, k: int) -> bool:
    """Whether `select_few` is faster than `first_in_order`."""
    n = shape.dimensions[-1]
    return 4 * _room(k) <= n and not (_suits_lanes(n, k) and shape.size >= LEAST_ACROSS * n)


def select_few(build: Builder, x: Instruction, k: int, descending: bool) -> Instruction:
    """The positions of the first k of each row of 32-bit or 64-bit numbers, in their total order."""
    dtype = x.shape.element_type
    bits = reinterpret(build, x, x.shape.with_type(ElementType.integer(dtype.bits, signed=False)))
    return TOP_K(build, bits, k=k, signed=not dtype.is_unsigned, floats=dtype.is_float, descending=descending)[0]


def _positions(k: int, n: int) -> list[Shape]:
    if not 0 < k <= n:
        raise VerifyError(f"cannot pick {k} of {n} elements")
    if n >= 2**31:
        raise UnsupportedError(
            f"a row of {n:,} elements is too long to sort: the limit is 2**31 - 1,"
            f" and its work space would take {16 * n:,} bytes of memory or more"
        )
    return [Shape(ElementType.S32, (k,))]


def _suits_lanes(n: int, k: int) -> bool:
    """Whether insertion, with a row in each lane, beats a sorting network."""
    return (n - k // 2) * k <= 1024 and n <= 512


def _room(k: int) -> int:
    """How many candidates a selection holds."""
    return _power_of_two(2 * k + _AT_ONCE)


def _power_of_two(at_least: int) -> int:
    return max(1 << (at_least - 1).bit_length(), 16)


def _plan_argsort(dtype: ElementType, n: int) -> Job:
    # Two arrays of keys with their positions, and two counts of each digit.
    return Job(_positions(n, n), (n,), cost=200 * n, work_bytes=2 * n * 2 * dtype.byte_width + 2 * 4 * 2048)


def _argsort(keys: np.ndarray) -> tuple[Any, ...]:
    return (np.argsort(keys, axis=-1, kind="stable"),)


def _plan_smallest(dtype: ElementType, n: int, k: int) -> Job:
    work_bytes = 8 * _power_of_two(n) + (4 * (n + 16) if k < n else 0)
    across = n + 2 * k if _suits_lanes(n, k) else 0
    return Job(_positions(k, n), (n, k, n.bit_length()), n * n.bit_length() ** 2, work_bytes, across=across)


def _smallest(keys: np.ndarray, k: int) -> tuple[Any, ...]:
    return (_argsort(keys)[0][..., :k],)


def _plan_top_k(dtype: ElementType, n: int, k: int, signed: int, floats: int, descending: int) -> Job:
    results, room = _positions(k, n), _room(k)
    if room > n:
        raise VerifyError(f"{k} of {n} elements are too many to select")
    sizes = (n, k, room, room.bit_length(), signed, floats, descending)
    # For each candidate: an item of the network, a key, a position and a place in the order.
    return Job(results, sizes, cost=8 * n + 200 * room, work_bytes=(8 + 8 + 4 + 4) * room)


def _top_k(bits: np.ndarray, k: int, signed: int, floats: int, descending: int) -> tuple[Any, ...]:
    sign = bits.dtype.type(1 << (8 * bits.itemsize - 1))
    keys = np.where(bits >= sign, bits ^ ~sign, bits) if floats else bits
    keys = keys ^ sign if signed else keys
    return _smallest(~keys if descending else keys, k)


ARGSORT = Routine("argsort", "n", _plan_argsort, _argsort, dtypes=_KEYS, takes_batch=True)
SMALLEST = Routine("smallest", "n", _plan_smallest, _smallest, ("k",), _KEYS, takes_batch=True)
TOP_K = Routine("top_k", "n", _plan_top_k, _top_k, ("k", "signed", "floats", "descending"), _KEYS, takes_batch=True)


def top_k(build: Builder, instruction: Instruction) -> Instruction:
    """The custom call that XLA makes of the `topk` opcode."""
    results = instruction.shape.elements
    if len(instruction.operands) == 1 and results and results[0].rank:
        found = build.emit(ops.TopK(results[0].dimensions[-1]), *instruction.operands)
        if found.shape.compatible(instruction.shape):
            return found
    raise VerifyError("it takes one array, and gives its largest values and their s32 indices")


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
    raise VerifyError("it needs a comparator, `reduction_dim`, and one result for each array")
