"""Options, names, external data, damaged files, and the way from a file to C."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_text import assert_close, by_onnx_runtime, floats, model_of, onnx, saved

import pyxla
import pyxla_onnx
import pyxla_tensors

INPUTS = {"x": floats(2, 40), "mask": floats(2, 9)}
WEIGHTS = {"w": floats(40, 9), "b": floats(9)}


def dense(dimensions=None):
    model = model_of("[fc] h = Gemm(x, w, b) [act] r = Relu(h) y = Mul(r, mask)", INPUTS, WEIGHTS)
    for declared, name in zip(model.graph.input, dimensions or (), strict=False):
        declared.type.tensor_type.shape.dim[0].dim_param = name
    return model


def assert_runs(path, **options):
    assert_close(
        pyxla.compile(pyxla.load(path, **options), backend="interpreter")(**INPUTS), by_onnx_runtime(dense(), INPUTS)
    )


def test_a_named_dimension_sizes_the_other_inputs(tmp_path):
    assert_runs(saved(dense(["batch", "batch"]), tmp_path), inputs={"x": (2, 40)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"the input 'x' is \[batch, 40\] and .* or --shapes x=1,40 mask=1,9$"),
        ({"inputs": {"x": (2, 40)}}, r"the input 'mask' is \[rows, 9\].*inputs={'x': \(2, 40\), 'mask': \(1, 9\)}"),
        ({"inputs": {"x": (2, 41)}}, r"the input 'x' is \[batch, 40\], so it cannot be \[2, 41\]"),
        ({"inputs": {"x": 2}}, "must be a sequence of integers"),
        ({"inputs": {"masks": (2, 9)}}, "has no input 'masks'; it has x, mask"),
        ({"outputs": ["q"]}, "has no tensor 'q'"),
        ({"signature": "serve"}, "has no option 'signature'"),
    ],
)
def test_a_bad_option_says_what_to_type(options, message, tmp_path):
    with pytest.raises(pyxla.ArgumentError, match=message):
        pyxla.load(saved(dense(["batch", "rows"]), tmp_path), **options)


def test_outputs_stop_before_an_operator_that_is_refused(tmp_path):
    path = saved(model_of("h = Relu(x) [a] i = local.Odd(h) [b] j = local.Odd(i) y = StringSplit(j)", INPUTS), tmp_path)
    with pytest.raises(pyxla.UnsupportedError, match=r"StringSplit \(node 'y'\); local.Odd \(node 'a' and 1 more\)"):
        pyxla.load(path)
    assert_close(pyxla.compile(pyxla.load(path, outputs=["h"]), backend="interpreter")(**INPUTS), [INPUTS["x"].clip(0)])


def test_an_input_with_an_initializer_is_a_constant_unless_it_is_named(tmp_path):
    model = dense()
    model.graph.input.append(onnx.helper.make_tensor_value_info("b", onnx.TensorProto.FLOAT, [9]))
    path = saved(model, tmp_path)
    assert pyxla.load(path).argument_names == ("x", "mask")
    assert pyxla.load(path, inputs={"b": (9,)}).argument_names == ("x", "mask", "b")


def test_nodes_out_of_order_and_any_file_name(tmp_path):
    model = dense()
    model.graph.node.reverse()
    assert_runs(saved(model, tmp_path).rename(tmp_path / "model.pb"))


def test_a_sparse_initializer(tmp_path):
    model = model_of("y = Identity(s)", {})
    values, places = (
        onnx.numpy_helper.from_array(np.float32([5, 7]), "s"),
        onnx.numpy_helper.from_array(np.int64([1, 2])),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [2, 2]))
    assert pyxla.compile(pyxla.load(saved(model, tmp_path)), backend="interpreter")()[0].tolist() == [[0, 5], [7, 0]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, z) z = Neg(y)", "depends on its own output"),
        ("y = Neg(z)", "nothing gives the tensor 'z'"),
        ("y = Neg(x) y = Abs(x)", "both .* give the tensor 'y'"),
        ("y = Softmax<axes=1>(x)", "no attribute 'axes'"),
        ("y = MatMul(x)", r"cannot have 1 input"),
        ("y = MatMul(x, mask)", r"node 'y' \(MatMul\): cannot multiply f32\[2,40\] by f32\[2,9\]"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, message, tmp_path):
    with pytest.raises(pyxla.Error, match=message):
        pyxla.load(saved(model_of(nodes, INPUTS), tmp_path))


# External data


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    onnx.save(dense(), tmp_path / "model/m.onnx", save_as_external_data=True, location="m.data")
    return tmp_path / "model/m.onnx"


def test_external_data_beside_the_model(external):
    assert_runs(external)


def test_a_model_and_its_data_that_are_linked_from_a_cache(external, tmp_path):
    for name in ("m.onnx", "m.data"):
        (tmp_path / name).symlink_to((external.parent / name).rename(external.parent / f"blob_{name[2:]}"))
    assert_runs(tmp_path / "m.onnx")


@pytest.mark.parametrize("location", ["../m.data", "ABSOLUTE", "link"])
def test_external_data_outside_of_the_folder_is_refused(location, external, tmp_path):
    outside = (external.parent / "m.data").rename(tmp_path / "m.data")
    (external.parent / "link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.replace("ABSOLUTE", str(outside))
    external.write_bytes(model.SerializeToString())
    with pytest.raises(pyxla.ParseError, match=r"the tensor 'w'.*outside of the model's folder"):
        pyxla.load(external)


def test_external_data_that_is_short_or_missing(external):
    data = external.parent / "m.data"
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(pyxla.ParseError, match="cannot read the tensor 'w'"):
        pyxla.load(external)
    data.unlink()
    with pytest.raises(pyxla.ParseError, match=r"'m\.data', which must be beside the model"):
        pyxla.load(external)


# Damage


def test_a_file_that_is_cut_short_gets_a_short_error(tmp_path):
    content, path = dense().SerializeToString(), tmp_path / "cut.onnx"
    for length in range(0, len(content) - 50, 97):
        path.write_bytes(content[:length])
        with pytest.raises(
            pyxla.ParseError, match=r"cut\.onnx: it is not an ONNX model, or it is cut short or damaged$"
        ):
            pyxla.load(path)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "m.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(pyxla.ParseError, match="Git LFS"):
        pyxla.load(tmp_path / "m.onnx")


def test_changed_bytes_give_a_module_or_an_error(tmp_path):
    nodes = (
        'c = Conv<pads=[1,1]>(x, w) p = MaxPool<kernel_shape=[2]>(c) r = Resize<mode="linear">(p, "", s) y = Gelu(r)'
    )
    content = model_of(nodes, {"x": floats(1, 2, 5)}, {"w": floats(1, 2, 2), "s": [1, 1, 2.0]}).SerializeToString()
    random, path, refused = np.random.default_rng(0), tmp_path / "damaged.onnx", 0
    for _ in range(400):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            pyxla.load(path)
        except pyxla.Error:
            refused += 1
    assert 100 < refused < 400


# From a file to C


def test_names_reach_the_header_the_profile_and_the_report_as_text(tmp_path):
    model, name = dense(), '/fc*/ "<b>\n#error'
    for node in model.graph.node:
        node.name = name
    model.graph.input[0].name = model.graph.node[0].input[0] = "input:0*/"
    module = pyxla.load(saved(model, tmp_path))
    assert pyxla.parse(module.to_text()).entry.root.shape == module.entry.root.shape
    run = pyxla.compile(module)
    assert_close(run(*INPUTS.values()), by_onnx_runtime(dense(), INPUTS))
    assert {each.source for each in run.profile(*INPUTS.values()).kernels} == {name}
    assert all(json.dumps(each) in run.memory_report().to_json() for each in (name, "input:0*/"))

    subprocess.run([sys.executable, "-m", "pyxla", "export", tmp_path / "model.onnx", tmp_path / "c"], check=True)
    header = (tmp_path / "c/model.h").read_text()
    assert all(macro in header for macro in ("MODEL_INPUT_0", "MODEL_MASK_SIZE", "MODEL_Y_SIZE"))
    subprocess.run(["make", "-s"], cwd=tmp_path / "c", check=True)


# The plugin


@pytest.mark.parametrize("package", [pyxla_onnx, pyxla_tensors])
def test_the_plugin_uses_only_what_is_public(package):
    for path in Path(package.__file__).parent.rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.ImportFrom) and statement.module.split(".")[0] == "pyxla":
                assert statement.module in ("pyxla", "pyxla.plugin"), path
                assert {each.name for each in statement.names} <= set(sys.modules[statement.module].__all__), path


def test_without_onnx_the_hooks_load_and_the_error_says_what_to_install(tmp_path):
    script = f"""
import sys, pyxla
sys.modules["onnx"] = None
try:
    pyxla.load({str(saved(dense(), tmp_path))!r})
except pyxla.UnsupportedError as error:
    print(error, [name for name in sys.modules if name.startswith("pyxla_onnx")])
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.endswith("pip install 'pyxla-compiler[onnx]' ['pyxla_onnx']\n")
