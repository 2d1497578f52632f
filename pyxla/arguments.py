"""From the arguments of a call to the flat, checked leaves that a backend's program takes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from pyxla.errors import ArgumentError, Error
from pyxla.ir import ElementType, Module, Shape

Array = npt.NDArray[Any]


class Signature:
    """The parameters that a module's caller passes: all of its entry's, but for the variables."""

    def __init__(self, module: Module) -> None:
        parameters = module.entry.parameters[: len(module.entry.parameters) - len(module.variables)]
        self.function = module.name
        self.shapes = [parameter.shape.without_layout() for parameter in parameters]
        self.names = list(module.argument_names[: len(parameters)]) or _plain_names([each.name for each in parameters])
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._exact = [(s.element_type.dtype, s.dimensions) if s.is_array else False for s in self.shapes]

    def leaves(self, positional: Sequence[Any], by_name: Mapping[str, Any]) -> Sequence[Array]:
        """The arguments' arrays in order, or an ArgumentError that says which does not fit."""
        if by_name or len(positional) != len(self.shapes):
            positional = self._bind(positional, by_name)
        if [(each.dtype, each.shape) if type(each) is np.ndarray else None for each in positional] == self._exact:
            return positional
        leaves: list[Array] = []
        for number, (shape, value) in enumerate(zip(self.shapes, positional, strict=True)):
            _flatten(value, shape, f"argument {number} ({self.names[number]}) of {self.function}", leaves)
        return leaves

    def _bind(self, positional: Sequence[Any], by_name: Mapping[str, Any]) -> list[Any]:
        if len(positional) > len(self.names):
            raise ArgumentError(f"{self} takes {len(self.names)} arguments, not {len(positional)}")
        bound = dict(enumerate(positional))
        for name, value in by_name.items():
            if name not in self._numbers:
                raise ArgumentError(f"{self} has no argument named {name!r}")
            if self._numbers[name] in bound:
                raise ArgumentError(f"{self} was given {name!r} twice")
            bound[self._numbers[name]] = value
        if missing := [name for number, name in enumerate(self.names) if number not in bound]:
            raise ArgumentError(f"{self} takes {len(self.names)} arguments; missing: {_listed(missing)}")
        return [bound[number] for number in range(len(self.names))]

    def __str__(self) -> str:
        parameters = [f"{name}: {shape}" for name, shape in zip(self.names, self.shapes, strict=True)]
        return f"{self.function}({_listed(parameters)})"


def _listed(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown}, and {len(items) - most} more"


def _plain_names(names: list[str]) -> list[str]:
    """The names without the numbers that XLA appends (`x.1`), if they are still all different."""
    plain = [re.sub(r"\.\d+$", "", name) for name in names]
    return plain if len(set(plain)) == len(plain) else names


def _flatten(value: Any, shape: Shape, what: str, leaves: list[Array]) -> None:
    if shape.is_tuple:
        if not isinstance(value, tuple | list) or len(value) != len(shape.elements):
            raise ArgumentError(f"{what} must be a tuple of {len(shape.elements)}: {shape}")
        for index, (element, element_shape) in enumerate(zip(value, shape.elements, strict=True)):
            _flatten(element, element_shape, f"element {index} of {what}", leaves)
    elif shape.is_array:
        leaves.append(_as_array(value, shape, what))
    else:
        leaves.append(np.zeros(0, bool))  # A token carries no data, so whatever was passed will do.


def _as_array(value: Any, shape: Shape, what: str) -> Array:
    dtype = shape.element_type.dtype
    try:
        array = np.asarray(value, dtype if type(value) in _python_numbers(shape.element_type) else None)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{what} must be {shape}: {error}") from error
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype == dtype and array.shape == shape.dimensions:
        return array
    try:
        found = str(Shape(ElementType.of(array.dtype), array.shape))
    except Error:
        found = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        raise ArgumentError(f"{what} must be {shape}, not {found}") from None
    hint = f"; convert it with .astype({dtype.name!r})" if array.shape == shape.dimensions else ""
    raise ArgumentError(f"{what} must be {shape}, not {found}{hint}")


def _python_numbers(element_type: ElementType) -> tuple[type, ...]:
    """A Python number has no width of its own, so it serves as any scalar of its kind."""
    if element_type.is_complex:
        return int, float, complex
    return (int, float) if element_type.is_float else (int,) if element_type.is_integer else ()
