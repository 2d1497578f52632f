"""One module, as people save it and as XLA's dump flags wrap it, always gives the same result."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import textwrap
import warnings
import zipfile

import numpy as np
import pytest
from jaxlib import _hlo

import pyxla

CLEAN = """\
HloModule scale, entry_computation_layout={(f32[3]{0})->f32[3]{0}}

ENTRY %main (x: f32[3]) -> f32[3] {
  %x = f32[3]{0} parameter(0)
  %w = f32[3]{0} constant({1.5, -2, 4})
  ROOT %y = f32[3]{0} multiply(%x, %w), metadata={op_name="jit(scale)//é" source_file="C:\\\\model.py" source_line=3}
}
"""
PROTO = _hlo.hlo_module_from_text(CLEAN).as_serialized_hlo_module_proto()
TEXT_PROTO = """
    name: "scale" entry_computation_id: 1 profile_info { relative_speedup: 1 }
    computations {
      name: "main" id: 1 root_id: 4
      instructions { name: "x" opcode: "parameter" id: 2 shape { element_type: F32 dimensions: 3 } }
      instructions {
        name: "w" opcode: "constant" id: 3 shape { element_type: F32 dimensions: 3 }
        literal { shape { element_type: F32 dimensions: 3 } f32s: [1.5, -2, 4] }
      }
      instructions { name: "y" opcode: "multiply" id: 4 operand_ids: [2, 3] shape { element_type: F32 dimensions: 3 } }
    }
"""


STABLEHLO = """\
#loc1 = loc("x")
module @jit_scale attributes {mhlo.num_partitions = 1 : i32} {
  func.func public @main(%x: tensor<3xf32> loc(#loc1)) -> tensor<3xf32> {
    %w = stablehlo.constant dense<[1.5, -2.0, 4.0]> : tensor<3xf32>
    %y = stablehlo.multiply %x, %w : tensor<3xf32> loc(#loc2)
    return %y : tensor<3xf32>
  }
}
#loc2 = loc("model.py":3:0)
"""


def sized(data):
    """With its length before it, as a varint."""
    return bytes([len(data) & 127 | 128, len(data) >> 7] if len(data) > 127 else [len(data)]) + data


def field(number, data):
    return bytes([number << 3 | 2]) + sized(data)


TEXTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "crlf_twice": CLEAN.replace("\n", "\r\r\n"),
    "old_mac": CLEAN.replace("\n", "\r"),
    "no_final_newline": CLEAN.rstrip(),
    "end_of_file_mark": CLEAN + "\x1a",
    "blank_lines": "\n\n" + CLEAN.replace("\n", " \t\n\n"),
    "tabs": CLEAN.replace(" = ", "\t=\t"),
    "web_page": CLEAN.replace("  ", "\xa0 ").replace(" = ", "\xa0=\xa0"),
    "indented": textwrap.indent(CLEAN, "    "),
    "one_line": CLEAN.replace("\n", " "),
    "no_header": CLEAN.partition("\n")[2],
    "code_fence": f"Why is this slow? It's {{small}}.\n\n```hlo\n{CLEAN}```\nThanks!\n",
    "prose_about_it": f"This HloModule is the one that fails:\n{CLEAN}",
    "python_prompt": f'>>> print(jax.jit(f).lower(x).as_text("hlo"))\n{CLEAN}\n>>> \n',
    "notebook_prompt": f"In [3]: print(text)\n{CLEAN}\nIn [4]: ",
    "shell_prompt": f"$ cat module_0001.txt\n{CLEAN}$ ",
    "python_string": f">>> text\n{CLEAN!r}\n",
    "notebook_string": f"Out[7]: {CLEAN!r}\n",
    "triple_quotes": f'text = """{CLEAN}"""\n',
    "raw_cpp_string": f'const char* text = R"(\n{CLEAN})";\n',
    "quoted_mail": "You wrote:\n" + textwrap.indent(CLEAN, "> "),
    "log_above": f"I0612 10:00:00.1 42 dump.cc:7] The module: {CLEAN}I0612 10:00:00.2 42 dump.cc:9] done\n",
    "log_on_each_line": textwrap.indent(CLEAN, "2024-06-12 10:00:00.1: I xla/service/dump.cc:7] "),
    "colours": CLEAN.replace("multiply", "\x1b[1;32mmultiply\x1b[0m"),
    "test_comments": f"// RUN: hlo-opt %s\n// CHECK: HloModule other, x={{\n{CLEAN}// CHECK: f32[3]\n",
    "text_proto": TEXT_PROTO,
    "wrapped_text_proto": f"hlo_module {{{TEXT_PROTO}}}",
    "text_snapshot": f"hlo {{\n hlo_module {{{TEXT_PROTO}}} }}\n execution_platform: 'Host'",
}
PASTED_STABLEHLO = {
    "code_fence": f"Why is module @jit_scale slow? It's {{small}}.\n\n```mlir\n{STABLEHLO}```\nThanks!\n",
    "python_prompt": f">>> print(lowered.as_text())\n{STABLEHLO}\n>>> \n",
    "shell_prompt": f"$ cat scale.mlir\n{STABLEHLO}$ ",
    "python_string": f">>> text\n{STABLEHLO!r}\n",
    "triple_quotes": f'text = """{STABLEHLO}"""\n',
    "quoted_mail": "You wrote:\n" + textwrap.indent(STABLEHLO, "> "),
    "log_above": f"I0612 10:00:00.1 42 dump.cc:7] The module: {STABLEHLO}I0612 10:00:00.2 42 dump.cc:9] done\n",
    "web_page": STABLEHLO.replace("  ", "\xa0 ").replace(" = ", "\xa0=\xa0").replace("\n", "\r\n"),
    "end_of_file_mark": STABLEHLO + "\x1a",
}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    "utf8_mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf16_little": codecs.BOM_UTF16_LE + TEXTS["crlf"].encode("utf-16-le"),
    "utf16_big": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf32": CLEAN.encode("utf-32"),
    "utf16_without_a_mark": CLEAN.encode("utf-16-le"),
    "utf16_of_an_interrupted_log": (CLEAN + "\x03").encode("utf-16"),
    "windows_1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip_of_utf16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "HloModuleProto": PROTO,
    "gzip_of_protobuf": gzip.compress(PROTO),
    "HloProto": field(1, PROTO) + field(3, b"\x0a\x02\x08\x01"),
    "HloSnapshot": field(1, field(1, PROTO)) + field(4, b"Host"),
    "HloModuleGroupProto": field(1, b"group") + field(2, PROTO),
    "HloUnoptimizedSnapshot": sized(field(1, PROTO) + b"\x18\x01") + bytes(12),
}


def check(module):
    result = pyxla.compile(module, backend="interpreter")(np.float32([1, 2, 3]))
    np.testing.assert_array_equal(result, np.float32([1.5, -4, 12]), strict=True)


@pytest.mark.parametrize("name", FILES)
def test_the_content_tells_the_format_whatever_the_name(name, tmp_path):
    path = tmp_path / "résumé (copie 2).mlir"
    path.write_bytes(FILES[name])
    check(pyxla.load(path))
    check(pyxla.parse(TEXTS.get(name, FILES[name])))


@pytest.mark.parametrize("name", ["crlf", "old_mac", "quoted_mail", "log_on_each_line", "code_fence"])
def test_lines_keep_their_numbers_and_metadata_its_text(name):
    root = pyxla.parse(FILES[name]).entry.root
    assert "multiply" in TEXTS[name].replace("\r\n", "\n").replace("\r", "\n").split("\n")[root.line - 1]
    assert (root.metadata.op_name, root.metadata.source) == ("jit(scale)//é", "C:\\model.py:3")


@pytest.mark.parametrize("name", PASTED_STABLEHLO)
def test_pasted_stablehlo_is_found_too(name):
    check(module := pyxla.parse(PASTED_STABLEHLO[name].encode("utf-16")))
    assert module.entry.root.metadata.source == "model.py:3"


def test_the_rest_of_damaged_stablehlo_is_not_taken_for_prose():
    with pytest.raises(pyxla.ParseError, match="line 13, column 1"):
        pyxla.parse(PASTED_STABLEHLO["code_fence"].replace("```\nThanks", "}\n```\nThanks"))


def test_of_several_modules_the_first_is_read_with_a_warning():
    with pytest.warns(UserWarning, match="line 9, column 1: only the module above"):
        check(pyxla.parse(f"{CLEAN}// -----\n{CLEAN.replace('multiply', 'add')}"))


def test_a_file_without_an_entry_warns_if_its_last_computation_leaves_others_out():
    unmarked = CLEAN.partition("\n")[2].replace("ENTRY ", "")
    with warnings.catch_warnings(action="error"):
        check(pyxla.parse(unmarked))
    with pytest.warns(UserWarning, match="no ENTRY.*%last.*leaves out 1 of its 2 computations"):
        assert pyxla.parse(unmarked + "last { ROOT a = f32[] parameter(0) }").entry.name == "last"


def test_a_pipe_is_read_once():
    program = "import pyxla; print(pyxla.load('/dev/stdin').name)"
    assert subprocess.run([sys.executable, "-c", program], input=PROTO, capture_output=True).stdout == b"scale\n"


def archive(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as files:
        for name in names:
            files.writestr(name, CLEAN * 400)
    return packed.getvalue()


FOREIGN = {
    "zip archive": archive("module.hlo"),
    "TensorFlow Lite.*tf2onnx": b"\x1c\0\0\0TFL3" + bytes(200),
    r"Keras model.*\.export": archive("metadata.json", "config.json", "model.weights.h5"),
    "HDF5.*Keras": b"\x89HDF\r\n\x1a\n" + bytes(200),
    "PyTorch.*torch.onnx.export": archive("model/data.pkl", "model/data/0"),
    "PyTorch file": pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2) + pickle.dumps({}),  # as torch.save once began
    "Python pickle": pickle.dumps({"weights": [1.0]}),
    "safetensors": (30).to_bytes(8, "little") + b'{"w":{"dtype":"F32"}}' + bytes(50),
    "NumPy arrays": archive("x.npy"),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1000\n",
    "web page": b"<!DOCTYPE html>\n<title>model.hlo</title>",
}


@pytest.mark.parametrize("options", [{}, {"inputs": {"x": (1,)}}])
@pytest.mark.parametrize("message", FOREIGN)
def test_a_file_of_another_kind_is_named_and_not_called_damaged(message, options, tmp_path):
    (tmp_path / "model").write_bytes(FOREIGN[message])
    with pytest.raises(pyxla.ParseError, match=f"model is .*{message}") as caught:
        pyxla.load(tmp_path / "model", **options)
    assert "damaged" not in str(caught.value)


def test_a_folder_of_another_kind_is_named(tmp_path):
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(pyxla.ParseError, match="weights but no program"):
        pyxla.load(tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder: pyxla.load(folder / "missing.hlo"), "missing.hlo: No such file"),
        (lambda folder: pyxla.load(folder), "is a folder"),
        (lambda folder: pyxla.load(CLEAN), "to read text, use parse"),
        (lambda folder: pyxla.load(PROTO), "to read text or bytes, use parse"),
        (lambda folder: pyxla.parse(folder / "m.hlo"), "to read a file, use load"),
        (lambda folder: pyxla.parse(os.fspath(folder / "m.hlo")), "to read a file, use load"),
        (lambda folder: pyxla.load(folder / "m.hlo", format="caffe"), "no format called 'caffe'; there are hlo, proto"),
        (lambda folder: pyxla.load(folder / "m.hlo", format="proto"), "not in the format 'proto'"),
        (lambda folder: pyxla.load(folder / "m.hlo", inputs={}), "takes the option inputs"),
    ],
)
def test_a_wrong_call_says_what_would_be_right(call, message, tmp_path):
    (tmp_path / "m.hlo").write_text(CLEAN, "utf-8")
    with pytest.raises(pyxla.Error, match=message):
        call(tmp_path)
