"""Small ONNX models from their nodes in onnx's text syntax, and what ONNX Runtime computes for them."""

import numpy as np
import pytest

import pyxla

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(4)

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def integers(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def model_of(nodes, inputs, constants=None, outputs="y", opset=21, functions=""):
    """`inputs` and `constants` map names to arrays. A list or a number is a constant of i64 or f32."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g () => () {{ {nodes} }} {functions}")
    for name, x in inputs.items():
        number = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, number, x.shape))
    for name, value in (constants or {}).items():
        array = np.asarray(value)
        array = np.asarray(array, np.float32) if not hasattr(value, "dtype") and array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    return model


def saved(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def run(model, folder, inputs, backend="interpreter"):
    return pyxla.compile(pyxla.load(saved(model, folder)), backend=backend)(*inputs.values())


def by_onnx_runtime(model, inputs):
    """With no optimization, so that each node means what the standard says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(inputs))


def assert_close(results, expected, tolerance=2e-5):
    for got, want in zip(results, expected, strict=True):
        if want.dtype.kind == "f":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def assert_agrees(model, folder, inputs, backend="interpreter", tolerance=2e-5):
    assert_close(run(model, folder, inputs, backend), by_onnx_runtime(model, inputs), tolerance)
