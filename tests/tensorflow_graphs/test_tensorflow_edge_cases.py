"""Single operations at the edges of what they take, against NumPy."""

import numpy as np
import pytest
from graph_text import constant, load, node, placeholder, variable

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


def test_an_invalid_node_in_a_branch_fails_only_the_call_that_takes_it(tmp_path):
    nodes = [placeholder("x", 3), placeholder("p", dtype="DT_BOOL"), node("sides", "Switch", "x", "p")]
    nodes += [constant("cut", np.int32([[-1, 1]])), node("bad", "Pad", "sides:1", "cut")]
    run = compiled(tmp_path, *nodes, node("y", "Merge", "sides:0", "bad"))
    assert run(np.float32([1, 2, 3]), False)[0].tolist() == [1, 2, 3]
    with pytest.raises(pyxla.ExecutionError, match=r"'bad' \(Pad\): a padding is negative"):
        run(np.float32([1, 2, 3]), True)


def test_a_sparse_optimizer_takes_a_step_for_each_index(backend, tmp_path):
    nodes = [variable("w", 3, 1), variable("velocity", 3, 1), placeholder("g", 4, 1), constant("half", np.float32(0.5))]
    nodes += [placeholder("i", 4, dtype="DT_INT32")]
    nodes += [node("step", "ResourceSparseApplyMomentum", "w", "velocity", "half", "g", "i", "half")]
    w, velocity, gradient = np.ones((3, 1), np.float32), np.zeros((3, 1), np.float32), np.float32([[1], [2], [4], [8]])
    module = load(tmp_path, *nodes, targets=["step"], variables={"w": w.copy(), "velocity": velocity.copy()})
    run = pyxla.compile(module, backend=backend)
    for indices in ([2, 0, 2, 2], [1, 1, 1, 1], [0, 1, 1, 0]):
        run(g=gradient, i=np.int32(indices))
        for row, each in zip(indices, gradient, strict=True):
            velocity[row] = velocity[row] / 2 + each
            w[row] -= velocity[row] / 2
        np.testing.assert_array_equal(run.variables["w"], w)
