"""Readies 8-bit contractions for a machine that has dot-product instructions.

Both operands stay bytes, and a zero point becomes a constant term of the result.

    dot(convert(x) - 3, w)     =>     dot(x, w) - 3 * sum(w, over K)

Activations change their sign by way of that zero point, if the machine is faster for it: x86 takes unsigned ones, and
Arm signed ones. Without vectors, weights also get K as their last dimension.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pyxla.analysis.patterns import uniform_value
from pyxla.formulas.term import Term
from pyxla.ir import Builder, ElementType, Instruction, Module, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import Machine
from pyxla.optimize.packed_weights import has_small_weights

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
    if isinstance(rhs.array.op, ops.Constant) and not isinstance(lhs.array.op, ops.Constant):
        lhs = _with_faster_sign(build, lhs, rhs.array, machine)
    operands, correction = [lhs.array, rhs.array], None
    for side, (weights, other) in enumerate([(lhs, rhs), (rhs, lhs)]):
        constant = weights.array.op
        if isinstance(constant, ops.Constant) and constant.literal and (side or isinstance(op, ops.Dot)):
            values = constant.literal.view()
            if other.zero_point:
                sums, placement = _sums_over_k(op, side, values, shape.rank)
                correction = build.broadcast(build.constant(other.zero_point * sums, _S32), shape.dimensions, placement)
            if not machine.vector_bytes:
                op, order = _with_k_last(op, side, values.shape)
                if order != sorted(order):
                    operands[side] = build.constant(values.transpose(order))
        elif other.zero_point:
            return None
    result = build.keep(contraction.with_operands(tuple(operands), op))
    return build.subtract(result, correction) if correction else result


def _with_faster_sign(build: Builder, x: _Bytes, weights: Instruction, machine: Machine) -> _Bytes:
    own = _dtype(x)
    other, offset = (_U8, 128) if own is _S8 else (_S8, -128)
    rest = weights.shape.element_type, _S32, has_small_weights(weights)
    if machine.word_terms(other, *rest) <= machine.word_terms(own, *rest):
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


def _sums_over_k(op: ops.Dot | ops.Convolution, side: int, w: np.ndarray, rank: int) -> tuple[np.ndarray, list[int]]:
    """Also which of the result's `rank` dimensions they run along. A convolution has no padding by now."""
    if isinstance(op, ops.Convolution):
        by_feature = np.moveaxis(w, op.dimensions.kernel_output_feature, 0)
        return by_feature.reshape(len(by_feature), -1).sum(1, np.int64), [op.dimensions.output_feature]
    batch, free, k = _dot_axes(op, side, w.ndim)
    sums = w.transpose(batch + free + k).sum(tuple(range(w.ndim - len(k), w.ndim)), np.int64)
    first_free = rank - len(free) if side else len(batch)
    return np.asarray(sums), [*range(len(batch)), *range(first_free, first_free + len(free))]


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
