"""If, Loop, Scan, functions, and the exporters' arithmetic on shapes."""

import numpy as np
import pytest
from onnx_text import assert_agrees, floats, model_of, run, saved

import pyxla

X = {"x": floats(4, 3)}


def loop(inputs, nodes, outputs, limit="n", condition="yes", start="x"):
    """A loop whose body has the step `i`, the condition `c` and the state `s`."""
    header = f"(int64 i, bool c, {inputs} s) => (bool goes_on, {outputs})"
    return f"Loop<body=body {header} {{ {nodes} }}>({limit}, {condition}, {start})"


def test_a_branch_on_the_data_uses_what_is_around_it(backend, tmp_path):
    nodes = """
        total = ReduceSum<keepdims=0>(x) up = Greater(total, zero)
        y = If<then_branch=a () => (float[4,3] p) {p = Mul(x, w)}, else_branch=b () => (float[4,3] q) {q = Neg(x)}>(up)
    """
    for x in (abs(X["x"]), -abs(X["x"])):
        assert_agrees(model_of(nodes, X, {"zero": 0.0, "w": floats(3)}), tmp_path, {"x": x}, backend)


def test_a_branch_on_a_shape_may_give_any_shape(tmp_path):
    nodes = """
        shape = Shape(x) rows = Gather(shape, zero) one_row = Equal(rows, one)
        y = If<then_branch=a () => (float[] p) {p = Squeeze(x)},
               else_branch=b () => (float[] q) {q = Identity(x)}>(one_row)
    """
    for inputs in (X, {"x": floats(1, 3)}):
        assert_agrees(model_of(nodes, inputs, {"zero": 0, "one": 1}), tmp_path, inputs)


def test_a_loop_may_end_on_the_data(backend, tmp_path):
    body = "t = Add(s, s) a = Abs(t) top = ReduceMax<keepdims=0>(a) goes_on = Less(top, bound)"
    model = model_of("y = " + loop("float[4,3]", body, "float[4,3] t", limit='""'), X, {"yes": np.True_, "bound": 99.0})
    assert_agrees(model, tmp_path, X, backend)


@pytest.mark.parametrize(("limit", "end", "backend"), [(3, 9, "cpu"), (9, 1, "interpreter"), (0, 9, "interpreter")])
def test_a_loop_stacks_a_slice_that_moves(limit, end, backend, tmp_path):
    body = """
        first = Unsqueeze(i, zero) last = Add(first, two) rows = Slice(x, first, last, zero)
        t = Tanh(s) goes_on = Less(i, end)
    """
    constants = {"n": limit, "yes": np.True_, "zero": [0], "two": [2], "end": end}
    model = model_of("y, z = " + loop("float[4,3]", body, "float[4,3] t, float[2,3] rows"), X, constants, "y z")
    assert_agrees(model, tmp_path, X, backend)


def test_a_loop_that_fills_a_sequence_is_unrolled(tmp_path):
    body = "row = Gather(x, i) t = SequenceInsert(s, row) goes_on = Identity(c)"
    nodes = "e = SequenceEmpty() all = " + loop("seq(float[3])", body, "seq(float[3]) t", start="e")
    model = model_of(nodes + " y = ConcatFromSequence<axis=0>(all)", X, {"n": 3, "yes": np.True_})
    assert_agrees(model, tmp_path, X)


def test_a_stack_whose_length_depends_on_the_data_is_refused(tmp_path):
    inputs = X | {"n": np.array(3)}
    nodes = "[steps] a, y = " + loop(
        "float[4,3]", "t = Neg(s) goes_on = Identity(c) u = Abs(s)", "float[] t, float[] u"
    )
    with pytest.raises(pyxla.UnsupportedError, match=r"node 'steps' \(Loop\).*depends on the data"):
        run(model_of(nodes, inputs, {"yes": np.True_}), tmp_path, inputs)


def test_a_scan_has_axes_and_directions(tmp_path):
    nodes = """y, z = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
        scan_output_directions=[1], body=b (float[4] s, float[4] r) => (float[4] t, float[4] u) {
            t = Add(s, r) u = Mul(t, r)
        }>(start, x)"""
    assert_agrees(model_of(nodes, X, {"start": floats(4)}, "y z"), tmp_path, X)


FUNCTIONS = """
    <domain: "local", opset_import: ["": 21, "local": 1]> Twice<slope>(p) => (r) {
        q = local.Leak<slope: float = @slope>(p) r = local.Leak(q)
    }
    <domain: "local", opset_import: ["": 21]> Leak<slope: float = 0.5>(x) => (y) {
        y = LeakyRelu<alpha: float = @slope>(x)
    }
    <domain: "local", opset_import: ["local": 1]> Forever(x) => (y) { y = local.Forever(x) }
"""


def test_functions_pass_their_attributes_on(tmp_path):
    (y,) = run(model_of("y = local.Twice<slope=0.25>(x)", X, functions=FUNCTIONS), tmp_path, X)
    np.testing.assert_array_equal(y, np.where(X["x"] < 0, X["x"] / 8, X["x"]))


def test_a_function_that_calls_itself_is_refused(tmp_path):
    with pytest.raises(pyxla.UnsupportedError, match="calls itself") as caught:
        run(model_of("y = local.Forever(x)", X, functions=FUNCTIONS), tmp_path, X)
    assert len(str(caught.value)) < 300


def test_arithmetic_on_shapes_leaves_nothing_to_run(tmp_path):
    nodes = """
        shape = Shape(x) rows = Gather(shape, zero) half = Div(rows, two) first = Unsqueeze(half, axes)
        new = Concat<axis=0>(first, rest) y = Reshape(x, new)
    """
    module = pyxla.load(saved(model_of(nodes, X, {"zero": 0, "two": 2, "axes": [0], "rest": [-1]}), tmp_path))
    assert [each.opcode for each in module.entry.instructions] == ["parameter", "reshape", "tuple"]
    assert module.entry.root.shape.elements[0].dimensions == (2, 6)


@pytest.mark.parametrize("node", ["Reshape(x, shape)", "NonZero(x)", "ConstantOfShape(shape)"])
def test_a_shape_that_depends_on_the_data_is_refused_with_its_node(node, tmp_path):
    inputs = X | {"shape": np.int64([2, 6])}
    with pytest.raises(pyxla.UnsupportedError, match=r"node 'culprit' .*depends on the"):
        run(model_of(f"[culprit] y = {node}", inputs), tmp_path, inputs)
