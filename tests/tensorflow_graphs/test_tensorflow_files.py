"""Constants, checkpoints, the options of `load`, and what it says about bad files."""

import ast
import subprocess
import sys
from pathlib import Path

import cramjam
import ml_dtypes
import numpy as np
import pytest
from graph_text import constant, load, node, placeholder, tensor, variable
from recording import Recording

import pyxla
import pyxla_tensorflow
from pyxla_tensorflow.files import checkpoint
from pyxla_tensorflow.files.crc32c import crc32c, masked_crc32c


@pytest.mark.parametrize(
    ("dtype", "shape", "values", "expected"),
    [
        ("DT_INT16", [2], r'tensor_content: "\001\000\377\377"', np.int16([1, -1])),
        ("DT_FLOAT", [2, 2], "float_val: [1, 2]", np.float32([[1, 2], [2, 2]])),
        ("DT_DOUBLE", [3], "double_val: -inf", np.full(3, -np.inf)),
        ("DT_UINT8", [2], "", np.uint8([0, 0])),
        ("DT_HALF", [2], "half_val: [15360, 49152]", np.float16([1, -2])),
        ("DT_BFLOAT16", [], "half_val: 16256", np.array(1, ml_dtypes.bfloat16)),
        ("DT_UINT64", [1], f"uint64_val: {2**64 - 1}", np.uint64([2**64 - 1])),
        ("DT_COMPLEX64", [2], "scomplex_val: [1, -2]", np.complex64([1 - 2j, 1 - 2j])),
        ("DT_BOOL", [0, 3], "", np.zeros((0, 3), bool)),
    ],
)
def test_every_encoding_of_a_constant(dtype, shape, values, expected, tmp_path):
    module = load(tmp_path, tensor("c", dtype, shape, values), outputs=["c"])
    np.testing.assert_array_equal(pyxla.compile(module, backend="interpreter")()[0], expected, strict=True)


def test_a_frozen_graph_needs_no_options(tmp_path):
    module = load(tmp_path, placeholder("x", 2), node("y", "Neg", "x"))
    assert pyxla.compile(module, backend="interpreter")(x=np.float32([1, -2]))[0].tolist() == [-1, 2]


X = placeholder("x", 2)
Y = {"outputs": ["y"]}
NEGATED = X, node("y", "Neg", "x")
READ = variable("w", 2), node("y", "ReadVariableOp", "w")
RECURSIVE = 'library { function { signature { name: "f" } node_def { name: "again" op: "f" } control_ret { key: "a" value: "again" } } }'  # noqa: E501


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([X, node("a", "Odd", "x"), node("y", "Even", "a"), node("idle", "Idle")], Y, r"Even: y\n  Odd: a$"),
        ([placeholder("x", -1, 4), NEGATED[1]], Y, r"'x' is \[\?,4\].*inputs=\{'x': \(1, 4\)\} or --shapes x=1,4"),
        (NEGATED, {"inputs": {"x": (3,)}}, r"'x' is \[2\], so it cannot be \[3\]"),
        (NEGATED, {"inputs": {"x": 3}}, "must be a sequence of integers"),
        (NEGATED, {"outputs": ["z"]}, "there is no 'z'; there is x, y"),
        (NEGATED, {"outputs": ["y:1"]}, "there is no tensor 'y:1'"),
        (NEGATED, {"signature": "s"}, "a GraphDef has no signatures"),
        (NEGATED, {"output": "y"}, "no option 'output'"),
        (READ, {}, "say what to run.* y"),
        (READ, Y, "'w' is read before it has a value"),
        (READ, Y | {"variables": {"w": np.zeros(2)}}, r"'w' is f32\[2\], but the value given for it is f64\[2\]"),
        (READ, Y | {"variables": {"v": [1, 2]}}, "no variable 'v'; there is w"),
        ([placeholder("x", dtype="DT_STRING"), NEGATED[1]], Y, "'x' has the type string"),
        ([NEGATED[1]], Y, "needs the node 'x'"),
        ([X, X], Y, "two nodes are named 'x'"),
        ([X, node("y", "AddV2", "x", "z"), node("z", "Neg", "y")], Y, "depends on itself"),
        ([RECURSIVE, node("y", "f")], {"targets": ["y"]}, "'f' calls itself"),
        ([X, node("y", "MatMul", "x")], Y, r"node 'y' \(MatMul\): its inputs and attributes do not fit"),
        ([X, node("y", "Cast", "x")], Y, "the attribute 'DstT' is missing"),
        ([X, placeholder("n", 1, dtype="DT_INT32"), node("y", "Reshape", "x", "n")], Y, "'n' decides a shape"),
        ([X, node("u", "Unique", "x"), node("y", "Size", "u")], Y, "depends on the data"),
        ([X, node("u", "Unique", "x"), node("y", "Shape", "u")], Y, "depends on the data"),
        ([tensor("y", "DT_FLOAT", [2], 'tensor_content: "abc"')], Y, "takes 8 bytes, but has 3"),
        ([tensor("y", "DT_FLOAT", [2**40], "float_val: [1, 2]")], Y, "too large"),
        ([node("x", "Placeholder", shape="i: 3"), NEGATED[1]], Y, "'shape' of the node 'x' does not hold a shape"),
        ([node("w", "VarHandleOp", shape='s: "a"'), READ[1]], Y, "'shape' of the node 'w' does not hold a shape"),
        ([variable("w", -1), READ[1]], Y | {"variables": {"w": [[1], [1, 2]]}}, r"'w' is \[\?\]; give it"),
        (READ, Y | {"variables": {"w": [1, 2], "w/.initialized": [[1], [1, 2]]}}, "cannot take the given value"),
        ([placeholder("x", 0), constant("a", np.int32(0)), node("y", "ArgMax", "x", "a")], Y, "the axis is empty"),
        ([X, "node { name: "], Y, "this text is not a GraphDef"),
    ],
)
def test_an_error_names_its_cause(nodes, options, message, tmp_path):
    with pytest.raises(pyxla.Error, match=message):
        load(tmp_path, *nodes, **options)


def test_an_unknown_signature_lists_the_others(tmp_path):
    with pytest.raises(pyxla.ArgumentError, match="choose one of peek, serving_default"):
        Recording("counter", tmp_path).load(signature="other")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_graph_in_any_encoding(encoding, tmp_path):
    (tmp_path / "graph").write_text("# café\r" + "".join(NEGATED), encoding)
    assert pyxla.load(tmp_path / "graph").result_names == ("y",)


def test_a_node_that_is_fed_has_its_default_type(tmp_path):
    nodes = node("real", "Real", "z", T="type: DT_COMPLEX64"), node("y", "Neg", "real")
    assert str(load(tmp_path, *nodes, inputs={"real": (2,)}, **Y).entry.parameters[0].shape) == "f32[2]"


def test_variables_in_two_containers_are_two(tmp_path):
    common = {"dtype": "type: DT_FLOAT", "shared_name": 's: "v"'}
    handles = [node(name, "VarHandleOp", container=f's: "{name}"', **common) for name in "ab"]
    reads = [node(f"read_{name}", "ReadVariableOp", name) for name in "ab"]
    module = load(tmp_path, *handles, *reads, node("y", "Sub", "read_a", "read_b"), variables={"a/v": 5, "b/v": 3}, **Y)
    assert pyxla.compile(module, backend="interpreter")()[0] == 2


def test_a_given_variable_is_not_changed_by_the_main_op(tmp_path):
    module = Recording("main_op", tmp_path).load(variables={"scale": [0, 0], "w": [1, 2]})
    assert pyxla.compile(module, backend="interpreter")(x=np.float32([7, 7]))[0].tolist() == [1, 2]


def compressed(index, compress):
    """The index with its one block of entries compressed, and so with a new list of blocks and a new footer."""

    def varints(*numbers):
        return b"".join(bytes([n & 127 | 128, n >> 7] if n > 127 else [n]) for n in numbers)

    def sealed(block, method):
        return block + method + masked_crc32c(block + method).to_bytes(4, "little")

    entries = [varints(0, len(key), len(value)) + key + value for key, value in checkpoint._table(index)]
    restarts = bytes(4) + (1).to_bytes(4, "little")
    block = compress(b"".join(entries) + restarts)
    blocks = varints(0, 1, len(place := varints(0, len(block)))) + b"\xff" + place + restarts
    footer = varints(0, 0, len(block) + 5, len(blocks)).ljust(40, b"\0") + index[-8:]
    return sealed(block, b"\1") + sealed(blocks, b"\0") + footer


def test_an_index_that_is_compressed_with_snappy(tmp_path):
    recording = Recording("counter", tmp_path)
    whole = (index := recording.path / "variables" / "variables.index").read_bytes()
    index.write_bytes(compressed(whole, lambda block: bytes(cramjam.snappy.compress_raw(block))))
    recording.replay(recording.load(), "interpreter")
    for damaged in (b"\x20abc", b"\xff\xff\xff\xff\x0f"):
        index.write_bytes(compressed(whole, lambda _, damaged=damaged: damaged))
        with pytest.raises(pyxla.ParseError, match=r"index is damaged.*unpack"):
            recording.load()


def test_the_checksum_is_castagnolis():
    def bit_by_bit(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
        return crc ^ 0xFFFFFFFF

    assert crc32c(b"123456789") == 0xE3069283
    data = np.random.default_rng(0).bytes(3001)
    for size in (*range(20), 1000, 3001):
        assert crc32c(data[:size]) == bit_by_bit(data[:size])
    # A message followed by its checksum has a fixed one, which here tests the joint between two chunks.
    assert crc32c(data * 400 + crc32c(data * 400).to_bytes(4, "little")) == 0x48674BC7


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_damage_to_a_checkpoint_is_caught(name, tmp_path):
    recording = Recording("counter", tmp_path)
    file = recording.path / "variables" / name
    whole = file.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (0, 5, 11, 40, 100)]
    for content in (*flipped, whole[:-1], b""):
        file.write_bytes(content)
        with pytest.raises(pyxla.ParseError, match=f"{name} is (damaged|cut short)"):
            recording.load()
    file.unlink()
    with pytest.raises(pyxla.ParseError, match=f"cannot read the checkpoint's {name}"):
        recording.load()


@pytest.mark.parametrize(("name", "file"), [("counter", "model/saved_model.pb"), ("reference_variables", "graph.pb")])
def test_a_damaged_graph_loads_or_is_an_error(name, file, tmp_path):
    recording, random, refused = Recording(name, tmp_path), np.random.default_rng(0), 0
    whole = np.fromfile(tmp_path / file, np.uint8)
    for _ in range(100):
        damaged = whole.copy()
        damaged[random.integers(whole.size, size=2)] ^= np.uint8(1 << random.integers(7))
        damaged.tofile(tmp_path / file)
        try:
            recording.load()
        except pyxla.Error:
            refused += 1
    assert refused > 10


def test_the_plugin_uses_only_what_is_public():
    for path in Path(pyxla_tensorflow.__file__).parent.rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.ImportFrom) and statement.module.split(".")[0] == "pyxla":
                assert statement.module in ("pyxla", "pyxla.plugin", "pyxla.provisional"), path
                names = {each.name for each in statement.names}
                assert names <= set(getattr(sys.modules[statement.module], "__all__", names)), path


def test_listing_the_operations_loads_no_rule():
    script = "import sys, pyxla; pyxla.resource_ops(); print(*[m for m in sys.modules if 'tensorflow' in m])"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert loaded == ["pyxla_tensorflow", "pyxla_tensorflow.resources"]
