"""Whole algorithms under one opcode. Passes expand them into simpler operations."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.op import Ints, Op, Shapes, attribute, braces
from pyxla.ir.shape import Shape

_SOLVE = "triangular_solve_options."


def _require_square(shape: Shape) -> None:
    inexact = shape.element_type.is_float or shape.element_type.is_complex
    if shape.rank < 2 or shape.dimensions[-1] != shape.dimensions[-2] or not inexact:
        raise VerifyError(f"the shape {shape} must hold square matrices of floats")


class Cholesky(Op, opcode="cholesky", arity=1):
    """The triangular factor of each positive definite matrix; NaN for one that is not."""

    lower: bool = attribute("lower", "cholesky_options.lower", False)

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        _require_square(operands[0])
        return operands[0].without_layout()


class TriangularSolve(Op, opcode="triangular-solve", arity=2):
    """The x with `op(a) x = b`, or `x op(a) = b`, where op is NO_TRANSPOSE, TRANSPOSE or ADJOINT."""

    left_side: bool = attribute("left_side", _SOLVE + "left_side", False)
    lower: bool = attribute("lower", _SOLVE + "lower", False)
    unit_diagonal: bool = attribute("unit_diagonal", _SOLVE + "unit_diagonal", False)
    transpose_a: str = attribute("transpose_a", _SOLVE + "transpose_a", "NO_TRANSPOSE")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        a, b = operands
        _require_square(a)
        if self.transpose_a not in ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT") or b.rank != a.rank:
            raise VerifyError(f"cannot solve {a} against {b} with transpose_a={self.transpose_a}")
        size = b.dimensions[-2 if self.left_side else -1]
        require.compatible("the matrix", a, b.with_dimensions((*b.dimensions[:-2], size, size)))
        return b.without_layout()


class Fft(Op, opcode="fft", arity=1):
    """FFT, IFFT, RFFT or IRFFT over the last dimensions, whose sizes in the signal are `lengths`."""

    kind: str = attribute("fft_type")
    lengths: Ints = attribute("fft_length")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        (operand,), lengths = operands, self.lengths
        if self.kind not in ("FFT", "IFFT", "RFFT", "IRFFT") or not lengths or min(lengths) < 0:
            raise VerifyError(f"fft_type={self.kind}, fft_length={braces(lengths)} is not a transform")
        element, batch = operand.element_type, operand.dimensions[: -len(lengths)]
        half = (*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] else 0)  # the spectrum of a real signal
        fits = (element.is_float and element.bits >= 32) if self.kind == "RFFT" else element.is_complex
        if not fits or operand.dimensions[len(batch) :] != (half if self.kind == "IRFFT" else lengths):
            raise VerifyError(f"the shape {operand} does not fit an {self.kind} of length {braces(lengths)}")
        if self.kind == "RFFT":
            return Shape(element.complex_type, batch + half)
        return Shape(element.real_type if self.kind == "IRFFT" else element, batch + lengths)


class RngBitGenerator(Op, opcode="rng-bit-generator", arity=1):
    """The next state, and random bits of the declared shape: rng_default, rng_three_fry or rng_philox."""

    algorithm: str = attribute("algorithm", "rng_algorithm")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if len(declared.elements) != 2:
            raise VerifyError(f"the shape {declared} must be a tuple of a state and an array")
        require.arrays([*operands, declared.elements[1]])
        return Shape.tuple([operands[0], declared.elements[1]])


class Rng(Op, opcode="rng", arity=2):
    """Random numbers from a hidden state: rng_uniform between the operands, or rng_normal with them as moments."""

    distribution: str = attribute("distribution")
    has_effect = True

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.arrays([declared])
        for operand in operands:
            require.compatible("a parameter of the distribution", operand, Shape(declared.element_type))
        return declared


class _BatchNorm(Op):
    epsilon: float = attribute("epsilon")
    feature_index: int = attribute("feature_index")

    def _features(self, operand: Shape, per_feature: Shapes) -> Shape:
        if not operand.element_type.is_float:
            raise VerifyError(f"{self.opcode} needs floating-point elements, not {operand}")
        require.axes("feature_index", [self.feature_index], operand)
        features = operand.with_dimensions((operand.dimensions[self.feature_index],))
        for each in per_feature:
            require.compatible("a per-feature operand", each, features)
        return features


class BatchNormInference(_BatchNorm, opcode="batch-norm-inference", arity=5):
    """For (x, scale, offset, mean, variance): x normalized."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        self._features(operands[0], operands[1:])
        return operands[0].without_layout()


class BatchNormTraining(_BatchNorm, opcode="batch-norm-training", arity=3):
    """For (x, scale, offset): x normalized by its own mean and variance, then those two."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        features = self._features(operands[0], operands[1:])
        return Shape.tuple([operands[0].without_layout(), features, features])


class BatchNormGrad(_BatchNorm, opcode="batch-norm-grad", arity=5):
    """For (x, scale, mean, variance, gradient of the output): the gradients of x, scale and offset."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        features = self._features(operands[0], operands[1:4])
        require.compatible("the gradient", operands[4], operands[0])
        return Shape.tuple([operands[0].without_layout(), features, features])
