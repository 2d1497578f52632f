"""A mistake in the use of a builder is an error that names it."""

import pytest

import pyxla
from pyxla import Builder, ElementType, Shape

MATRIX = Shape.parse("f32[2,3]")


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (lambda build, x: build.apply("exp", x), "'exp' is not one of .* exponential"),
        (lambda build, x: build.reduce(x, 0, [0], "max"), "'max' is not one of .* maximum"),
        (lambda build, x: build.element(build.pack([x]), 1), "index=1 is outside"),
        (lambda build, x: build.multiply(build.convert(x, ElementType.S32), 0.5), "must be whole"),
        (lambda build, x: build.slice_along(x, 2, 0, 1), "no dimension 2"),
        (lambda build, x: build.reshape(x, [-2, -3]), "%reshape.*negative dimension"),
        (lambda build, x: build.parameter(Shape(ElementType.F32, [2])), "must be a tuple, not a list"),
        (lambda build, x: build.constant([[1], [2, 3]], ElementType.F32), "cannot make a constant of type f32"),
        (lambda build, x: Builder().parameter(MATRIX, "stranger"), "%stranger: the root belongs to another"),
        (lambda build, x: build.conditional(build.constant(0, ElementType.S32), [lambda b: [x]], [])[0], "%x is used"),
    ],
)
def test_a_mistake_is_named(root, message):
    build = Builder()
    with pytest.raises(pyxla.Error, match=message):
        build.module(root(build, build.parameter(MATRIX, "x")))
