"""Indices as sums of unknowns, each times a number. The size of `x[i * 4 : i * 4 + 4]` is known though `i` is not."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from pyxla.plugin import Instruction, ops
from pyxla_tensors.tensor import Array, Tensor

Form = dict[tuple[Instruction, int] | None, Array]
"""An array of factors for each unknown, which is an element of an instruction; under None, the constant terms."""

_DEEPEST, _MOST_ELEMENTS = 24, 256


def known_entries(x: Tensor) -> list[int | None]:
    """The elements of a small array of integers, with None for each that is not a constant."""
    if x.value is not None:
        return list(x.ints())
    if x.size > _MOST_ELEMENTS:
        return [None] * x.size

    @functools.cache
    def form_of(instruction: Instruction, depth: int) -> Form:
        return _form(x.wrap(instruction), depth, lambda operand: form_of(operand, depth + 1))

    form = form_of(x.instruction, 0)
    varies = np.any([factors != 0 for unknown, factors in form.items() if unknown], axis=0)
    pairs = zip(form[None].flat, np.ravel(varies), strict=True)
    return [None if is_unknown else int(number) for number, is_unknown in pairs]


def _form(x: Tensor, depth: int, form_of: Callable[[Instruction], Form]) -> Form:
    if x.value is not None:
        return {None: x.value.astype(np.int64)}
    operands = list(map(x.wrap, x.instruction.operands))
    can_follow = depth < _DEEPEST and all(each.dtype.is_signed and each.size <= _MOST_ELEMENTS for each in operands)
    if can_follow and (linear := _linear_map(x, operands)):
        forms = [form_of(each.instruction) for each in operands]
        zeros = [np.zeros(each.shape, np.int64) for each in operands]
        return {
            unknown: np.asarray(linear(*(form.get(unknown, zero) for form, zero in zip(forms, zeros, strict=True))))
            for unknown in dict.fromkeys(unknown for form in forms for unknown in form)
        }
    # Each element is an unknown of its own.
    units = np.eye(x.size, dtype=np.int64).reshape(x.size, *x.shape)
    return {None: np.zeros(x.shape, np.int64)} | {(x.instruction, number): unit for number, unit in enumerate(units)}


def _linear_map(x: Tensor, operands: list[Tensor]) -> Callable[..., Array] | None:
    match x.instruction.op:
        case ops.Elementwise("add" | "subtract" | "negate" as function):
            return {"add": np.add, "subtract": np.subtract, "negate": np.negative}[function]
        case ops.Elementwise("multiply") if operands[0].value is not None:
            return lambda _, b: operands[0].known() * b
        case ops.Elementwise("multiply") if operands[1].value is not None:
            return lambda a, _: a * operands[1].known()
        case ops.Reshape() | ops.Convert():
            return lambda a: a.reshape(x.shape)
        case ops.Broadcast(()):
            return lambda a: np.broadcast_to(a, x.shape)
        case ops.Concatenate(axis):
            return lambda *parts: np.concatenate(parts, axis)
        case ops.Slice(ranges):
            return lambda a: a[tuple(slice(*each) for each in ranges)]
    return None
