"""The checks that shape rules share. Each raises a `VerifyError` without a place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyxla.errors import VerifyError
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Shapes, braces
from pyxla.ir.shape import Shape


def arrays(shapes: Iterable[Shape]) -> None:
    for shape in shapes:
        if not shape.is_array:
            raise VerifyError(f"expected an array, found the shape {shape}")


def compatible(what: str, found: Shape, expected: Shape) -> None:
    if not found.compatible(expected):
        raise VerifyError(f"{what} has the shape {found}, but must have {expected}")


def same_dimensions(shapes: Shapes) -> None:
    arrays(shapes)
    for shape in shapes[1:]:
        if shape.dimensions != shapes[0].dimensions:
            raise VerifyError(f"the operands' shapes {shapes[0]} and {shape} must have the same dimensions")


def axes(key: str, axes: Sequence[int], shape: Shape) -> None:
    if len(set(axes)) != len(axes) or not all(0 <= axis < shape.rank for axis in axes):
        raise VerifyError(f"{key}={braces(axes)} must name different dimensions of {shape}")


def one_each(key: str, values: Sequence[object], shape: Shape) -> None:
    if len(values) != shape.rank:
        raise VerifyError(f"{key} has {len(values)} entries, but {shape} has {shape.rank} dimensions")


def call(callee: Computation, arguments: Shapes, result: Shape | None = None) -> Shape:
    """Check a call of `callee`, and give what it returns."""
    if len(callee.parameters) != len(arguments):
        raise VerifyError(f"%{callee.name} has {len(callee.parameters)} parameters, but is given {len(arguments)}")
    for number, (parameter, argument) in enumerate(zip(callee.parameters, arguments, strict=True)):
        compatible(f"parameter {number} of %{callee.name}", parameter.shape, argument)
    if result is not None:
        compatible(f"the result of %{callee.name}", callee.root.shape, result)
    return callee.root.shape
