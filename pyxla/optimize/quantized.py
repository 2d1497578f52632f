"""Readies 8-bit contractions for a machine that has dot-product instructions.

Both operands stay bytes, and a zero point becomes a term of the result, which is constant if the weights are.

    dot(convert(x) - 3, w)     =>     dot(x, w) - 3 * sum(w, over K)

An operand changes its sign by way of that zero point, if the machine is faster for it: x86 takes one of each sign, and
Arm two of the same. Without vectors, weights also get K as their last dimension.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from pyxla.analysis.patterns import uniform_value
from pyxla.formulas.term import Term
from pyxla.ir import Builder, ElementType, Instruction, Module, Shape, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import Machine
from pyxla.optimize.packed_weights import has_small_weights
from pyxla.optimize.widening import rows_and_columns

_FEWEST_ROWS, _FEWEST_COLUMNS = 8, 32

_S8, _U8, _S32 = ElementType.S8, ElementType.U8, ElementType.S32


class _Bytes(NamedTuple):
    """An operand as `array - zero_point`."""

    array: Instruction
    zero_point: int = 0


def keep_bytes_narrow(module: Module, machine: Machine) -> Module:
    if not machine.dot_product(_S8, _S8, _S32):
        return module
    return rewrite_where(module, ops.Contraction, partial(_narrowed, machine=machine))


def _narrowed(build: Builder, contraction: Instruction, machine: Machine) -> Instruction | None:
    op, shape = contraction.op, contraction.shape
    if not isinstance(op, (ops.Dot, ops.Convolution)) or shape.element_type is not _S32:
        return None
    lhs, rhs = (_as_bytes(build, each) for each in contraction.operands)
    if not lhs or not rhs:
        return None
    rows, columns = rows_and_columns(contraction)
    repays_sums = rows >= _FEWEST_ROWS and columns >= _FEWEST_COLUMNS  # that are taken at run time
    if _values(rhs) is not None or (repays_sums and isinstance(op, ops.Convolution)):
        lhs = _with_faster_sign(build, lhs, rhs, machine, has_small_weights(rhs.array))
    elif repays_sums:  # it is packed anyway
        rhs = _with_faster_sign(build, rhs, lhs, machine)
    for zero_point, summed in (lhs.zero_point, rhs), (rhs.zero_point, lhs):
        if zero_point and _values(summed) is None and not repays_sums:
            return None
    if rhs.zero_point and isinstance(op, ops.Convolution):
        return None

    # (x - a) (w - b) = x w - a (w - b) - b x
    corrections = [
        _sums_over_k(build, op, shape, side, summed, zero_point)
        for side, summed, zero_point in [(1, rhs, lhs.zero_point), (0, _Bytes(lhs.array), rhs.zero_point)]
        if zero_point
    ]
    operands = [lhs.array, rhs.array]
    for side, values in enumerate(map(_values, (lhs, rhs)) if not machine.vector_bytes else ()):
        if values is not None and (side or isinstance(op, ops.Dot)):
            op, order = _with_k_last(op, side, values.shape)
            if order != sorted(order):
                operands[side] = build.constant(values.transpose(order))
    return reduce(build.subtract, corrections, build.keep(contraction.with_operands(tuple(operands), op)))


def _values(x: _Bytes) -> np.ndarray | None:
    op = x.array.op
    return op.literal.view() if isinstance(op, ops.Constant) and op.literal else None


def _with_faster_sign(build: Builder, x: _Bytes, partner: _Bytes, machine: Machine, is_small: bool = False) -> _Bytes:
    own = _dtype(x)
    other, offset = (_U8, 128) if own is _S8 else (_S8, -128)
    rest = _dtype(partner), _S32, is_small
    if _values(x) is not None or machine.word_terms(other, *rest) <= machine.word_terms(own, *rest):
        return x
    flipped = Term(build, x.array).bitcast(_U8) ^ 128
    return _Bytes(flipped.bitcast(other).instruction, x.zero_point + offset)


def _as_bytes(build: Builder, x: Instruction) -> _Bytes | None:
    """None unless the operand is bytes that were widened, moved, padded with zeros, or offset by one number."""
    if x.shape.element_type in (_S8, _U8):
        return _Bytes(x)
    if x.shape.element_type is not _S32:
        return None
    match x.op, x.operands:
        case ops.Constant(literal), _ if literal and np.array_equal(literal.view(), literal.view().astype(np.int8)):
            return _Bytes(build.constant(literal.view(), _S8))
        case ops.Convert(), [source]:
            return _as_bytes(build, source)
        case ops.Reshape() | ops.Transpose(), [source] if inner := _as_bytes(build, source):
            return inner._replace(array=build.emit(x.op, inner.array, shape=x.shape.with_type(_dtype(inner))))
        case ops.Pad(padding), [source, value] if uniform_value(value) == 0 and (inner := _as_bytes(build, source)):
            limits = np.iinfo(_dtype(inner).dtype)
            fits = limits.min <= inner.zero_point <= limits.max
            return inner._replace(array=build.pad(inner.array, inner.zero_point, padding)) if fits else None
        case ops.Elementwise("add" | "subtract" as function), [source, amount]:
            offset, inner = uniform_value(amount), _as_bytes(build, source)
            if offset is None or not inner or isinstance(inner.array.op, ops.Constant):
                return None
            return _Bytes(inner.array, inner.zero_point + (int(offset) if function == "subtract" else -int(offset)))
    return None


def _dtype(operand: _Bytes) -> ElementType:
    return operand.array.shape.element_type


def _dot_axes(op: ops.Dot, side: int, rank: int) -> tuple[list[int], list[int], list[int]]:
    """An operand's batch dimensions, its free ones, and those of K."""
    batch, k = (op.rhs_batch, op.rhs_contracting) if side else (op.lhs_batch, op.lhs_contracting)
    return list(batch), [d for d in range(rank) if d not in batch + k], list(k)


def _sums_over_k(
    build: Builder, op: ops.Dot | ops.Convolution, result: Shape, side: int, x: _Bytes, factor: int
) -> Instruction:
    """An operand's sums times `factor`, spread over the result. A convolution has no padding by now."""
    shape = x.array.shape
    if isinstance(op, ops.Convolution):
        kept, placement = [op.dimensions.kernel_output_feature], [op.dimensions.output_feature]
    else:
        batch, free, _ = _dot_axes(op, side, shape.rank)
        first_free = result.rank - len(free) if side else len(batch)
        kept, placement = batch + free, [*range(len(batch)), *range(first_free, first_free + len(free))]
    k, order = [d for d in range(shape.rank) if d not in kept], [sorted(kept).index(d) for d in kept]
    if (values := _values(x)) is not None:  # which has no zero point
        sums = build.constant(np.asarray(factor * values.sum(tuple(k), np.int64)).transpose(order), _S32)
    else:
        terms = build.subtract(build.convert(x.array, _S32), x.zero_point)
        sums = build.multiply(build.transpose(build.reduce(terms, 0, k), order), factor)
    return build.broadcast(sums, result.dimensions, placement)


def _with_k_last(
    op: ops.Dot | ops.Convolution, side: int, dimensions: tuple[int, ...]
) -> tuple[ops.Dot | ops.Convolution, list[int]]:
    """The operation that takes its weights transposed, and their permutation."""
    rank = len(dimensions)
    if isinstance(op, ops.Convolution):
        d = op.dimensions
        if dimensions[d.kernel_input_feature] == 1 and op.feature_group_count > 1:  # depthwise: no run of K to pair
            return op, list(range(rank))
        labels = replace(
            d, kernel_output_feature=0, kernel_spatial=tuple(range(1, rank - 1)), kernel_input_feature=rank - 1
        )
        return replace(op, dimensions=labels), [d.kernel_output_feature, *d.kernel_spatial, d.kernel_input_feature]
    batch, free, k = _dot_axes(op, side, rank)
    moved = tuple(range(len(batch))), tuple(range(rank - len(k), rank))
    if side:
        return replace(op, rhs_batch=moved[0], rhs_contracting=moved[1]), batch + free + k
    return replace(op, lhs_batch=moved[0], lhs_contracting=moved[1]), batch + free + k
