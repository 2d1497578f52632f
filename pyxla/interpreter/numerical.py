"""Whole algorithms under one opcode, in double precision."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyxla.formulas import random_bits
from pyxla.interpreter.evaluation import Evaluator, Value, rule
from pyxla.interpreter.numbers import Array, convert, precise
from pyxla.ir import Instruction, ops


@rule(ops.Cholesky, copies=8)
def _cholesky(evaluator: Evaluator, op: ops.Cholesky, instruction: Instruction, a: Array) -> Array:
    a = precise(a) if op.lower else precise(a).mT.conj()
    factor, definite = np.zeros(a.shape, a.dtype), np.ones((*a.shape[:-2], 1, 1), bool)
    for j in range(a.shape[-1]):
        column = a[..., j:, j : j + 1] - factor[..., j:, :j] @ factor[..., j : j + 1, :j].mT.conj()
        pivot = column[..., :1, :].real
        definite &= pivot > 0
        factor[..., j:, j : j + 1] = column / np.sqrt(pivot)
        factor[..., j, j] = np.sqrt(pivot[..., 0, 0])
    factor = np.where(definite, factor, np.nan)
    return convert(factor if op.lower else factor.mT.conj(), instruction.shape.element_type)


@rule(ops.TriangularSolve, copies=8)
def _triangular_solve(
    evaluator: Evaluator, op: ops.TriangularSolve, instruction: Instruction, a: Array, b: Array
) -> Array:
    a, x, lower = precise(a), precise(b).copy(), op.lower
    if op.transpose_a == "ADJOINT":
        a = a.conj()
    # x a = b is a' x' = b', and an upper triangle is a lower one read backwards. `rows` is a view of `x`.
    if (op.transpose_a != "NO_TRANSPOSE") == op.left_side:
        a, lower = a.mT, not lower
    rows = x if op.left_side else x.mT
    if not lower:
        a, rows = a[..., ::-1, ::-1], rows[..., ::-1, :]
    for i in range(a.shape[-1]):
        rows[..., i : i + 1, :] -= a[..., i : i + 1, :i] @ rows[..., :i, :]
        if not op.unit_diagonal:
            rows[..., i, :] /= a[..., i, i : i + 1]
    return convert(x, instruction.shape.element_type)


@rule(ops.Fft, copies=10)
def _fft(evaluator: Evaluator, op: ops.Fft, instruction: Instruction, x: Array) -> Array:
    shape = instruction.shape
    if not shape.size:
        return np.zeros(shape.dimensions, shape.element_type.dtype)
    transform = getattr(np.fft, f"{op.kind.lower()}n")
    return convert(transform(precise(x), op.lengths, range(-len(op.lengths), 0)), shape.element_type)


@rule(ops.RngBitGenerator, ops.Rng)
def _random(
    evaluator: Evaluator, op: ops.RngBitGenerator | ops.Rng, instruction: Instruction, *operands: Array
) -> Value:
    expand = random_bits.rng if isinstance(op, ops.Rng) else random_bits.rng_bit_generator
    return evaluator.call(evaluator.expansion(instruction, expand), operands)


@rule(ops.BatchNormInference, ops.BatchNormTraining, ops.BatchNormGrad, copies=12)
def _batch_norm(evaluator: Evaluator, op: Any, instruction: Instruction, *operands: Array) -> Value:
    dtype, axis = instruction.operands[0].shape.element_type, op.feature_index
    x, scale, *rest = map(precise, operands)
    x = np.moveaxis(x, axis, -1)  # so that the per-feature operands broadcast
    others, count = tuple(range(x.ndim - 1)), np.prod(x.shape[:-1])

    def restored(y: Array) -> Array:
        return convert(np.moveaxis(y, -1, axis), dtype)

    def normalized(mean: Array, variance: Array) -> Any:
        return (x - mean) / np.sqrt(variance + op.epsilon)

    if isinstance(op, ops.BatchNormInference):
        offset, mean, variance = rest
        return restored(normalized(mean, variance) * scale + offset)
    if isinstance(op, ops.BatchNormTraining):
        (offset,) = rest
        mean = x.sum(others) / count
        variance = np.square(x - mean).sum(others) / count
        return restored(normalized(mean, variance) * scale + offset), convert(mean, dtype), convert(variance, dtype)
    mean, variance, gradient = rest
    y, gradient = normalized(mean, variance), np.moveaxis(gradient, axis, -1)
    of_scale, of_offset = (gradient * y).sum(others), gradient.sum(others)
    of_x = scale / np.sqrt(variance + op.epsilon) * (gradient - (of_offset + y * of_scale) / count)
    return restored(of_x), convert(of_scale, dtype), convert(of_offset, dtype)
