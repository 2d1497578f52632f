"""Index expressions against Python's integers."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from index_values import evaluate, grid

from pyxla.loops.index import Index, Var, flatten, unflatten
from pyxla.loops.scalar import Substitution

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)

divisors = st.sampled_from([1, 2, 3, 4, 5, 6, 8, 12, 24])
extents = st.tuples(*[st.integers(1, 8)] * 3)
formulas = st.recursive(
    st.sampled_from("ijk"),
    lambda inner: st.one_of(
        st.builds("({} * {} + {})".format, inner, st.integers(-4, 4) | divisors, inner | st.integers(-9, 9)),
        st.builds("({} // {})".format, inner, divisors),
        st.builds("({} % {})".format, inner, divisors),
        st.builds("({0} // {1} * {1} + {0} % {1})".format, inner, divisors),
        st.builds("clamp({}, {}, {})".format, inner, st.integers(-3, 2), st.integers(2, 9)),
    ),
    max_leaves=8,
)


def variables_and_values(sizes):
    return grid([Var(size) for size in sizes])


def as_index(formula, operands):
    return eval(formula, {"clamp": Index.clamp, **dict(zip("ijk", operands, strict=True))})


def as_numbers(formula, operands):
    return eval(formula, {"clamp": np.clip, **dict(zip("ijk", operands, strict=True))})


@quick
@given(formulas, extents)
def test_an_index_has_the_value_of_its_formula_and_stays_within_its_bounds(formula, sizes):
    values = variables_and_values(sizes)
    index, expected = as_index(formula, map(Index.of, values)), as_numbers(formula, values.values())
    np.testing.assert_array_equal(evaluate(index, values), expected)
    assert index.low <= expected.min() <= expected.max() <= index.high
    for axis, variable in enumerate(values):
        if (stride := index.stride(variable)) is not None:
            assert (np.diff(expected, axis=axis) == stride).all()


@quick
@given(formulas, formulas, extents)
def test_substitution_is_composition(outer, inner, sizes):
    values = variables_and_values(sizes)
    first, *others = values
    inner = f"({inner} % {first.extent})"
    change = Substitution({first: as_index(inner, map(Index.of, values))})
    expected = as_numbers(outer, [as_numbers(inner, values.values()), *map(values.get, others)])
    np.testing.assert_array_equal(evaluate(change.index(as_index(outer, map(Index.of, values))), values), expected)


@quick
@given(extents, st.permutations(range(3)))
def test_a_reshape_finds_the_elements_that_numpy_does(sizes, order):
    values, other = variables_and_values(sizes), [sizes[d] for d in order]
    position = unflatten(flatten([*map(Index.of, values)], sizes), other)
    expected = np.unravel_index(np.arange(math.prod(sizes)).reshape(sizes), other)
    for index, wanted in zip(position, expected, strict=True):
        np.testing.assert_array_equal(evaluate(index, values), wanted)


def test_a_reshape_there_and_back_leaves_no_division():
    for sizes in itertools.product([1, 2, 3, 4, 7], repeat=3):
        offset = Index.of(Var(math.prod(sizes)))
        assert flatten(unflatten(offset, sizes), sizes) == offset


def test_bounds_reduction_divisions_and_clamps_away():
    row, column = Index.of(Var(5)), Index.of(Var(8))
    assert (row * 8 + column) // 8 == row
    assert (row * 8 + column) % 8 == column
    assert (row * 8 + column) // 16 == row // 2
    assert (column + 1).clamp(0, 8) == column + 1
    assert (column + 9).clamp(0, 8) == Index(8)
