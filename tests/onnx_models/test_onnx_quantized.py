"""Quantized models give the right numbers, from matmuls and convolutions in int8."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest
from onnx_text import RANDOM, assert_agrees, assert_close, by_onnx_runtime, floats, integers, model_of, onnx, run

import pyxla

u8, s8 = np.uint8, np.int8


def products(folder):
    """The types of the operands and the result of each matmul and convolution."""
    found = [x for x in pyxla.load(folder / "model.onnx").entry.instructions if x.opcode in ("dot", "convolution")]
    return [" ".join(str(each.shape.element_type) for each in (*x.operands, x)) for x in found]


def scales(*shape):
    return np.float32(RANDOM.uniform(0.01, 0.02, shape))


def small(dtype, *shape):
    """ONNX Runtime's AVX2 kernels saturate on pairs of large weights."""
    return integers(dtype, *shape) // 2


@pytest.mark.parametrize(
    ("left", "right", "zeros", "types", "backend"),
    [
        (u8, s8, s8(0), "u8 s8 s32", "cpu"),
        (u8, u8, u8(128), "u8 s8 s32", "interpreter"),
        (u8, u8, integers(u8, 9), "u8 u8 s32", "cpu"),
        (s8, s8, s8(-3), "s8 s8 s32", "interpreter"),
    ],
)
def test_integer_matmuls_are_exact(left, right, zeros, types, backend, tmp_path):
    inputs, w = {"x": integers(left, 2, 5, 33), "xz": np.array(7, left)}, integers(right, 33, 9)
    model = model_of("y = MatMulInteger(x, w, xz, wz)", inputs, {"w": w, "wz": zeros})
    assert_close(run(model, tmp_path, inputs, backend), [(np.int32(inputs["x"]) - 7) @ (np.int32(w) - zeros)])
    assert products(tmp_path) == [types]


def test_a_quantized_convolution_pads_with_its_zero_point(backend, tmp_path):
    inputs = {"x": integers(u8, 2, 8, 6, 5)}
    constants = {"w": small(u8, 12, 4, 3, 2), "wz": np.full(12, 60, u8), "ws": scales(12), "xs": 0.5, "xz": u8(101)}
    constants |= {"ys": 200.0, "yz": u8(90), "b": np.int32(integers(s8, 12)) * 99, "one": u8(60)}
    window = "<group=2, pads=[1,0,2,1], strides=[2,1], dilations=[1,2]>"
    nodes = f"y = QLinearConv{window}(x, xs, xz, w, ws, wz, ys, yz, b) z = ConvInteger{window}(x, w, xz, one)"
    assert_agrees(model_of(nodes, inputs, constants, "y z"), tmp_path, inputs, backend)
    assert set(products(tmp_path)) == {"u8 u8 s32"}


def test_the_qdq_form_runs_in_integers(backend, tmp_path):
    nodes = """
        q = QuantizeLinear(x, xs, xz) d = DequantizeLinear(q, xs, xz)
        kernel = DequantizeLinear<axis=0>(k, ks, kz) bias = DequantizeLinear<axis=0>(b, ks)
        image = Conv<pads=[1,1,1,1]>(d, kernel, bias)
        rows = DequantizeLinear<axis=0>(w, ks, kz) columns = Transpose(rows) y = MatMul(d, columns)
        flat = Reshape(q, shape) matrix = DequantizeLinear(flat, xs, xz)
        z = Gemm<transB=1, alpha=0.5>(matrix, rows, bias)
    """
    inputs = {"x": floats(1, 8, 5, 6)}
    constants = {"xs": 0.03, "xz": u8(120), "k": integers(s8, 9, 8, 3, 3), "ks": scales(9), "kz": small(s8, 9)}
    constants |= {"b": np.int32(integers(s8, 9)), "w": integers(s8, 9, 6), "shape": [-1, 6]}
    assert_agrees(model_of(nodes, inputs, constants, "image y z"), tmp_path, inputs, backend)
    assert products(tmp_path) == ["u8 s8 s32"] * 3


def test_scales_along_the_sum_keep_a_matmul_in_floats(tmp_path):
    nodes = "a = DequantizeLinear(x, xs) b = DequantizeLinear<axis=0>(w, ws) y = MatMul(a, b)"
    inputs = {"x": integers(s8, 3, 6)}
    assert_agrees(model_of(nodes, inputs, {"xs": 0.1, "w": integers(s8, 6, 6), "ws": scales(6)}), tmp_path, inputs)
    assert products(tmp_path) == ["f32 f32 f32"]


@pytest.mark.parametrize("x", [floats(4, 9), abs(floats(4, 9)), np.zeros((4, 9), np.float32)])
def test_dynamic_quantization(x, tmp_path):
    model = model_of(
        "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z)", {"x": x}, {"w": small(s8, 9, 5)}, "q s z y"
    )
    assert_agrees(model, tmp_path, {"x": x})


@pytest.mark.parametrize(
    ("bits", "zeros", "backend"),
    [
        (8, "", "cpu"),
        (4, "packed", "cpu"),
        (4, "", "interpreter"),
        (4, "real", "interpreter"),
        (2, "packed", "interpreter"),
    ],
)
def test_weights_in_blocks(bits, zeros, backend, tmp_path):
    inputs, attributes = {"x": floats(2, 3, 40)}, f"<K=40, N=5, bits={bits}, block_size=16>"
    constants = {"w": integers(u8, 5, 3, 2 * bits), "s": scales(5, 3), "b": floats(5)}
    constants |= {"packed": integers(u8, 5, -(-3 * bits // 8)), "real": floats(5, 3) + 8}
    model = model_of(f'y = com.microsoft.MatMulNBits{attributes}(x, w, s, "{zeros}", "", b)', inputs, constants)
    assert_close(run(model, tmp_path, inputs, backend), by_onnx_runtime(model, inputs))


NETWORK = """
    a = Conv<pads=[1,1,1,1]>(x, k, b) r = Relu(a) c = Conv(r, point) sum = Add(c, r) gate = Sigmoid(sum)
    gated = Mul(gate, sum) leaky = LeakyRelu(c) both = Concat<axis=1>(gated, leaky)
    pooled = AveragePool<kernel_shape=[2,2]>(both) mean = GlobalAveragePool(pooled) flat = Flatten(mean)
    logits = Gemm<transB=1>(flat, w, b) h = MatMul(logits, square) y = Softmax(h)
"""


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_what_the_quantizer_of_onnx_runtime_writes(form, tmp_path):
    from onnxruntime import quantization

    inputs = {"x": floats(2, 3, 8, 8)}
    weights = {
        "k": floats(8, 3, 3, 3),
        "b": floats(8),
        "point": floats(8, 8, 1, 1),
        "w": floats(8, 16),
        "square": floats(8, 8),
    }
    model = model_of(NETWORK, inputs, {name: each / 4 for name, each in weights.items()}, outputs="", opset=17)
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (2, 8)))
    batches = SimpleNamespace(get_next=functools.partial(next, iter([inputs]), None))
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(model, tmp_path / "q.onnx", batches, quantization.QuantFormat[form], **options)
    assert_agrees(onnx.load(tmp_path / "q.onnx"), tmp_path, inputs, tolerance=0.02)
    assert products(tmp_path) == ["u8 s8 s32"] * 4
