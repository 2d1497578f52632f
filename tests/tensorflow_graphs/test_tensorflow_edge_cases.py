"""Single operations at the edges of what they take, against NumPy."""

import numpy as np
import pytest
from graph_text import constant, load, node, placeholder

import pyxla


def compiled(folder, *nodes, outputs=("y",)):
    return pyxla.compile(load(folder, *nodes, outputs=outputs), backend="interpreter")


def moving_slice(size):
    """`x[i : i + size]`, for an x of five elements."""
    inputs = placeholder("x", 5), placeholder("i", 1, dtype="DT_INT32")
    constants = constant("size", np.int32([size])), constant("one", np.int32([1]))
    return *inputs, *constants, node("end", "AddV2", "i", "size"), node("y", "StridedSlice", "x", "i", "end", "one")


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_moving_slice_gives_what_numpy_does_or_fails_if_that_is_cut_short(size, tmp_path):
    run, x = compiled(tmp_path, *moving_slice(size)), np.arange(5, dtype=np.float32)
    for start in range(-8, 8):
        if len(expected := x[start : start + size]) == size:
            np.testing.assert_array_equal(run(x, np.int32([start]))[0], expected, strict=True)
        else:
            with pytest.raises(pyxla.ExecutionError, match="the start of the slice"):
                run(x, np.int32([start]))


def test_a_moving_slice_that_ends_before_it_starts_has_no_fixed_size(tmp_path):
    with pytest.raises(pyxla.UnsupportedError, match="the size of this slice depends on the inputs"):
        compiled(tmp_path, *moving_slice(-2))  # x[1:-1] has three elements, and x[3:1] none


def test_an_average_pool_takes_a_large_image(tmp_path):
    window = {"ksize": "list { i: [1, 2, 2, 1] }", "strides": "list { i: [1, 2, 2, 1] }", "padding": 's: "SAME"'}
    run = compiled(tmp_path, placeholder("x", 1, 2101, 2101, 1), node("y", "AvgPool", "x", **window))
    np.testing.assert_array_equal(run(np.full((1, 2101, 2101, 1), 3, np.float32))[0], np.full((1, 1051, 1051, 1), 3))


def test_the_largest_values_keep_the_sign_of_zero(tmp_path):
    nodes = placeholder("x", 1, 4), constant("k", np.int32(3)), node("y", "TopKV2", "x", "k")
    values, indices = compiled(tmp_path, *nodes, outputs=["y:0", "y:1"])(np.float32([[-1, -0.0, 2, 0]]))
    assert (values.tobytes(), indices.tolist()) == (np.float32([2, -0.0, 0]).tobytes(), [[2, 1, 3]])


def test_a_nan_does_not_keep_equal_numbers_apart(tmp_path):
    run = compiled(tmp_path, placeholder("x", 5), node("y", "Unique", "x"), outputs=["y:1"])
    assert run(np.float32([1, np.nan, 1, 0, np.nan]))[0].tolist() == [0, 1, 0, 2, 3]


@pytest.mark.filterwarnings("error")
def test_a_complex_diagonal(tmp_path):
    run = compiled(tmp_path, placeholder("x", 2, dtype="DT_COMPLEX64"), node("y", "MatrixDiag", "x"))
    np.testing.assert_array_equal(run(np.complex64([1j, 2]))[0], np.diag(np.complex64([1j, 2])), strict=True)


def test_no_index_is_inside_an_empty_array(tmp_path):
    nodes = placeholder("x", 0, 2), placeholder("i", 1, 1, dtype="DT_INT32"), node("y", "GatherNd", "x", "i")
    with pytest.raises(pyxla.ExecutionError, match=r"an index is not in \[0, 0\)"):
        compiled(tmp_path, *nodes)(np.zeros((0, 2), np.float32), np.int32([[0]]))
