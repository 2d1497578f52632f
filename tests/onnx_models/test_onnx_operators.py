"""What the standard's own cases leave out, against ONNX Runtime: old opsets, mixed attributes and wide images."""

import itertools

import numpy as np
import pytest
from onnx_text import RANDOM, assert_agrees, floats, model_of, run

import pyxla

X, IMAGE = {"x": floats(2, 3, 4)}, {"x": floats(2, 8, 7, 6)}
NORM = {"s": floats(8), "b": floats(8), "m": floats(8), "v": abs(floats(8))}
LAST = np.iinfo(np.int64).max

# The opset, the nodes, the inputs and the constants.
CASES = {
    "softmax_over_the_rest": (11, "y = Softmax<axis=1>(x)", X, {}),
    "hardmax_over_the_rest": (9, "y = Hardmax(x)", X, {}),
    "clip_by_attributes": (9, "y = Clip<min=-0.5>(x)", X, {}),
    "pad_by_attributes": (9, "y = Pad<pads=[0,1,2,0,2,1], value=3.0>(x)", X, {}),
    "slice_by_attributes": (9, "y = Slice<starts=[1,-3], ends=[9,-1], axes=[1,2]>(x)", X, {}),
    "split_by_attributes": (11, "a, y = Split<axis=2, split=[1,3]>(x)", X, {}),
    "squeeze_by_attributes": (11, "a = Unsqueeze<axes=[0,-1]>(x) y = Squeeze<axes=[0]>(a)", X, {}),
    "reduce_by_attributes": (11, "y = ReduceL2<axes=[0,-1], keepdims=0>(x)", X, {}),
    "top_by_attributes": (9, "y, i = TopK<k=2, axis=1>(x)", X, {}),
    "converted_from_7": (7, "a = Relu(x) y = Add(a, x)", X, {}),
    "upsample": (9, 'y = Upsample<mode="linear">(x, s)', IMAGE, {"s": [1, 1, 2, 1.5]}),
    "old_nearest": (10, "y = Resize(x, s)", IMAGE, {"s": [1, 1, 0.6, 2.5]}),
    "old_bilinear": (10, 'y = Resize<mode="linear">(x, s)', IMAGE, {"s": [1, 1, 0.6, 2.5]}),
    "many_taps": (
        18,
        'y = Resize<mode="cubic", antialias=1>(x, "", "", s)',
        {"x": floats(1, 2, 40, 9)},
        {"s": [1, 2, 7, 4]},
    ),
    "old_batch_norm": (9, "y = BatchNormalization(x, s, b, m, v)", IMAGE, NORM),
    "groups_of_18": (18, "y = GroupNormalization<num_groups=2>(x, s, b)", IMAGE, {"s": floats(2), "b": floats(2)}),
    "slice_backwards": (
        13,
        "y = Slice(x, s, e, a, t)",
        X,
        {"s": [-9, LAST], "e": [-LAST, -LAST], "a": [1, -1], "t": [-1, -2]},
    ),
    "slice_in_one_step": (13, "y = Slice(x, s, e, a, t)", X, {"s": [1], "e": [LAST], "a": [2], "t": [LAST]}),
    "reflect_and_cut": (19, 'y = Pad<mode="reflect">(x, p)', X, {"p": [0, 2, -1, 0, 1, 2]}),
    "wrap_twice": (19, 'y = Pad<mode="wrap">(x, p)', X, {"p": [0, 2, 3, 0, 3, 1]}),
    "einsum_of_three": (12, 'y = Einsum<equation="bij,bij,bik">(x, x, w)', X, {"w": floats(2, 3, 5)}),
    "matmul_broadcasts": (13, "y = MatMul(x, w)", X, {"w": floats(5, 1, 4, 2)}),
    "gather_fewer": (13, "y = GatherElements<axis=1>(x, i)", X, {"i": RANDOM.integers(-3, 3, (1, 5, 2))}),
    "nonzero_as_range": (9, "n = Shape(x) c = ConstantOfShape<value=int64[1]{1}>(n) y = NonZero(c)", X, {}),
    "compress": (11, "y = Compress<axis=1>(x, c)", X, {"c": np.array([True, False, True])}),
    "unique": (11, "a, b, y, d = Unique<sorted=0>(c)", {}, {"c": [5, 2, 5, 9, 2]}),
    "pool_regions": (
        21,
        "y = MaxRoiPool<pooled_shape=[2,3]>(x, r)",
        IMAGE,
        {"r": [[1, 0, 1, 4.2, 5], [0, 3, 4, 9, 12]]},
    ),
    "grid_sample": (16, 'y = GridSample<padding_mode="reflection">(x, g)', IMAGE | {"g": 2 * floats(2, 5, 4, 2)}, {}),
    "odd_fourier": (17, "y = DFT<axis=1, onesided=1>(x, n)", {"x": floats(2, 9, 1)}, {"n": 7}),
    "sequences": (
        17,
        "s = SplitToSequence<axis=2, keepdims=0>(x) e = SequenceErase(s, one) a = SequenceAt(s, last)"
        " t = SequenceInsert(e, a, zero) m = SequenceMap<body=b (float[2,3] i) => (float[2,3] o) {o = Neg(i)}>(t)"
        " y = ConcatFromSequence<axis=1, new_axis=1>(m)",
        X,
        {"zero": 0, "one": 1, "last": -1},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_agrees_with_onnx_runtime(name, tmp_path):
    opset, nodes, inputs, constants = CASES[name]
    assert_agrees(model_of(nodes, inputs, constants, opset=opset), tmp_path, inputs)


@pytest.mark.parametrize("transform", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ['"nearest"', '"nearest", nearest_mode="floor"', '"linear"', '"cubic"'])
def test_resizing(mode, transform, tmp_path):
    attributes = f'mode={mode}, coordinate_transformation_mode="{transform}"'
    nodes = f'y = Resize<{attributes}>(x, "", "", sizes) z = Resize<{attributes}>(x, "", scales)'
    for sizes, scales in [((21, 4), (0.6, 3.0)), ((3, 9), (1.7, 0.5)), ((14, 10), (2.0, 2.0))]:
        constants = {"sizes": [2, 8, *sizes], "scales": [1, 1, *scales]}
        assert_agrees(model_of(nodes, IMAGE, constants, "y z"), tmp_path, IMAGE)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "AveragePool<count_include_pad=1,", "LpPool<p=3,"])
def test_pooling(op, tmp_path):
    paddings = ["pads=[1,0,1,1]", "pads=[1,1,1,1], ceil_mode=1", "ceil_mode=1", 'auto_pad="SAME_LOWER"']
    for padding, strides in itertools.product(paddings, ["[2,2]", "[3,1]"]):
        nodes = f"y = {op if '<' in op else op + '<'} kernel_shape=[3,2], strides={strides}, {padding}>(x)"
        assert_agrees(model_of(nodes, IMAGE), tmp_path, IMAGE)


@pytest.mark.parametrize(
    "attributes",
    [
        "pads=[1,0,2,1], output_padding=[1,0]",
        "dilations=[2,1], group=2",
        'auto_pad="SAME_UPPER"',
        'auto_pad="SAME_LOWER", group=8',
        "output_shape=[14,16]",
    ],
)
def test_transposed_convolutions(attributes, tmp_path):
    nodes = f"y = ConvTranspose<strides=[2,3], {attributes}>(x, w)"
    assert_agrees(model_of(nodes, IMAGE, {"w": floats(8, 5, 3, 4)}), tmp_path, IMAGE)


NETWORK = """
    a = Conv<pads=[1,1,1,1]>(x, w) n = BatchNormalization(a, s, b, m, v) r = Relu(n) sum = Add(r, x)
    d = Conv<group=8, strides=[2,1], auto_pad="SAME_UPPER">(sum, depthwise, b) p, where = MaxPool<kernel_shape=[2,2]>(d)
    mean = GlobalAveragePool(p) gate = Sigmoid(mean) gated = Mul(p, gate) planes = Add(gated, plane)
    left, right = Split<axis=1, num_outputs=2>(planes) both = Concat<axis=1>(right, p, left)
    padded = Pad(both, pads) soft = Softmax<axis=1>(padded) y = Conv(soft, narrow)
    t = Transpose<perm=[0,3,1,2]>(both) rows = ReduceMax<keepdims=0>(both, axes) positive = Greater(both, zero)
"""


def test_operators_between_convolutions_see_the_channels_second(backend, tmp_path):
    constants = NORM | {"w": floats(8, 8, 3, 3), "depthwise": floats(8, 1, 3, 3), "narrow": floats(2, 16, 1, 1)}
    constants |= {"plane": floats(8, 3, 1), "pads": [0, 0, 1, 0, 0, 0, 0, 2], "axes": [2], "zero": 0.0}
    assert_agrees(model_of(NETWORK, IMAGE, constants, "y t rows positive where"), tmp_path, IMAGE, backend)


def test_no_image_or_kernel_is_transposed_between_convolutions(tmp_path):
    nodes = "a = Conv(x, w, b) r = Relu(a) p = MaxPool<kernel_shape=[2,2]>(r) y = Conv(p, w)"
    run(model_of(nodes, IMAGE, {"w": floats(8, 8, 3, 3), "b": floats(8)}), tmp_path, IMAGE)
    opcodes = [each.opcode for each in pyxla.load(tmp_path / "model.onnx").entry.instructions]
    assert opcodes.count("transpose") == 2  # of the input and of the output


@pytest.mark.parametrize(
    ("op", "gates", "attributes", "backend"),
    [
        ("LSTM", 4, "", "cpu"),
        ("LSTM", 4, ", clip=0.7, input_forget=1", "interpreter"),
        ("GRU", 3, ", linear_before_reset=1", "interpreter"),
        ("GRU", 3, ", clip=0.7", "interpreter"),
        (
            "RNN",
            1,
            ', activations=["LeakyRelu", "Affine"], activation_alpha=[0.3, 0.5], activation_beta=[0.1, 0.1]',
            "interpreter",
        ),
    ],
)
def test_recurrent_layers_in_both_directions_with_lengths(op, gates, attributes, backend, tmp_path):
    inputs = {"x": floats(5, 3, 4), "lengths": np.int32([5, 2, 0]), "h": floats(2, 3, 6)}
    constants = {"w": floats(2, 6 * gates, 4), "r": floats(2, 6 * gates, 6) / 2, "b": floats(2, 12 * gates)}
    outputs, more = ("y h1 c1", ", h, p") if op == "LSTM" else ("y h1", "")
    nodes = f'{outputs.replace(" ", ",")} = {op}<hidden_size=6, direction="bidirectional"{attributes}>'
    model = model_of(f"{nodes}(x, w, r, b, lengths, h{more})", inputs, constants | {"p": floats(2, 18)}, outputs)
    assert_agrees(model, tmp_path, inputs, backend)


def test_an_index_out_of_range_fails_the_call(backend, tmp_path):
    inputs = {"i": np.int64([0, -3])}
    model = model_of("[lookup] y = Gather(table, i)", inputs, {"table": [1.0, 2.0, 3.0]})
    assert run(model, tmp_path, inputs, backend)[0].tolist() == [1, 1]
    for index in (3, -4, 2**32):
        with pytest.raises(pyxla.ExecutionError, match=r"node 'lookup' \(Gather\): an index is out of range"):
            run(model, tmp_path, {"i": np.int64([0, index])}, backend)


def test_random_operators_have_their_distributions_and_move_on(tmp_path):
    nodes = """
        n = RandomNormal<shape=[20000], mean=3.0, scale=2.0>() u = RandomUniformLike<low=1.0, high=2.0>(n)
        chance = Sub(u, u) quarter = Add(chance, rate) b = Bernoulli(quarter) d = Dropout(u, rate, training)
        m = Multinomial<sample_size=20000>(logits)
    """
    constants = {"rate": 0.25, "training": np.True_, "logits": np.log(np.float32([[1, 2, 7]]))}
    run(model_of(nodes, {}, constants, "n u b d m"), tmp_path, {})
    draw = pyxla.compile(pyxla.load(tmp_path / "model.onnx"))
    n, u, b, d, m = draw()
    figures = [n.mean(), n.std(), u.min(), u.max(), b.mean(), (d == 0).mean(), d.mean(), *np.bincount(m[0]) / 20000]
    np.testing.assert_allclose(figures, [3, 2, 1, 2, 0.25, 0.25, 1.5, 0.1, 0.2, 0.7], atol=0.04)
    assert abs(np.corrcoef([n, u, draw()[0]])[0, 1:]).max() < 0.03
