"""The report describes the user's program in the user's words, and says what its figures are not."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pyxla
from pyxla.plugin import Tracer


def report_of(module, **options):
    return json.loads(pyxla.plan(module, **options).memory_report().to_json())


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn])
def test_arrays_have_the_names_and_types_of_the_module(dtype):
    def step(x, w):
        return jax.grad(lambda w: jax.lax.scan(lambda h, _: (jnp.tanh(h @ w), None), x, length=6)[0].sum())(w)

    module = pyxla.jit(step).lower(*(jax.ShapeDtypeStruct(each, dtype) for each in [(5000, 64), (64, 64)]))
    shapes = {x.name: x.shape for computation in module.computations for x in computation.instructions}
    report = pyxla.plan(module, optimize=True).memory_report()
    assert not re.search(r"\bu(8|16)\[|bitcast-convert", report.to_html())
    document = json.loads(report.to_json())
    assert document["peak_instruction"]["name"] in shapes
    assert document["at_peak"][0]["shape"] == str(
        pyxla.Literal.of(np.zeros((6, 5000, 64), dtype)).shape.without_layout()
    )
    for array in document["at_peak"]:
        name, _, path = array["name"].rstrip("}").partition("{")
        shape = shapes[name].at(tuple(map(int, filter(None, path.split(",")))))
        assert "intermediate" in array or str(shape.without_layout()) == array["shape"]


def test_a_program_that_has_u16_keeps_it():
    module = pyxla.parse("""ENTRY m {
        x = bf16[100] parameter(0)
        bits = u16[100] bitcast-convert(x)
        ROOT more = u16[100] add(bits, bits) }""")
    assert sorted(each["shape"] for each in report_of(module, optimize=True)["at_peak"]) == ["bf16[100]", "u16[100]"]


def test_a_variable_counts_once_as_in_the_compiled_program():
    build = Tracer("counter")
    variable = build.variable("total", pyxla.Shape.parse("f32[1000]"), np.zeros(1000, np.float32))
    assign = pyxla.resource_ops()["AssignVariableOp"]
    build.perform(assign, "add", [variable, build.negate(build.state_of(variable))], {})
    module = build.program([])
    assert report_of(module)["total_bytes"] == report_of(module, optimize=True)["total_bytes"] == 4000
    assert pyxla.plan(module, optimize=True).memory_analysis() == pyxla.compile(module).memory_analysis()


@pytest.mark.parametrize(
    "root",
    [
        'custom-call(padded), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})}',
        "dynamic-update-slice(padded, x, zero, zero)",
        "while(padded), condition=never, body=flip",
    ],
)
def test_a_padded_operand_does_not_fit_in_an_unpadded_result(root):
    module = pyxla.parse(f"""
        never {{ s = f32[3,5] parameter(0)\n ROOT no = pred[] constant(false) }}
        flip {{ s = f32[3,5] parameter(0)\n ROOT t = f32[3,5] negate(s) }}
        ENTRY m {{
          x = f32[3,5] parameter(0)
          zero = s32[] constant(0)
          padded = f32[3,5]{{1,0:T(8,128)}} negate(x)
          ROOT y = f32[3,5]{{1,0}} {root}
        }}""")
    report = report_of(module)
    assert report["peak_bytes"] <= report["total_bytes"]
    assert "while" in root or report["peak_bytes"] == 60 + 4096 + 60


OFFLOAD = """
    more {
      state = (s32[], f32[4,256], f32[256]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      ROOT test = pred[] compare(i, s32[] constant(4)), direction=LT
    }
    step {
      state = (s32[], f32[4,256], f32[256]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      kept = f32[4,256] get-tuple-element(state), index=1
      h = f32[256] get-tuple-element(state), index=2
      away = f32[256] custom-call(h), custom_call_target="MoveToHost"
      stacked = f32[4,256] dynamic-update-slice(kept, f32[1,256] reshape(away), i, s32[] constant(0))
      ROOT next = tuple(add(i, s32[] constant(1)), stacked, sine(h))
    }
    ENTRY m {
      x = f32[256] parameter(0)
      n = s32[] parameter(1)
      zeros = f32[4,256] broadcast(f32[] constant(0)), dimensions={}
      loop = while(tuple(n, zeros, x)), condition=more, body=step
      ROOT all = f32[4,256] get-tuple-element(loop), index=1
    }"""


@pytest.mark.parametrize("optimize", [False, True])
def test_a_note_tells_how_much_of_the_peak_is_moved_to_the_host(optimize):
    device, host = report_of(pyxla.parse(OFFLOAD), optimize=optimize)["notes"]
    assert ("on a CPU" in device) == optimize and "GPU" in device
    assert f"Up to {4 if optimize else 5}.00 KiB of the peak" in host  # as written, the row has an array too


@pytest.mark.parametrize(
    ("instruction", "device"),
    [
        ('f32[3] custom-call(x), custom_call_target="__cublas$gemm"', "a GPU"),
        ('f32[3] negate(x), backend_config={"operation_queue_id":"0"}', "a GPU"),
        ('f32[3] custom-call(x), custom_call_target="tpu_custom_call"', "a TPU"),
        ("f32[3]{0:T(128)} negate(x)", "a GPU or a TPU"),
    ],
)
def test_a_dump_for_an_accelerator_is_told_apart(instruction, device):
    module = pyxla.parse(f"ENTRY m {{ x = f32[3] parameter(0)\n ROOT y = {instruction}\n}}")
    assert f"made for {device}. " in report_of(module)["notes"][0]
    assert "Note: This module" in str(pyxla.plan(module).memory_report())


def test_a_note_tells_that_most_of_the_file_is_left_out():
    small = "last { ROOT a = f32[] parameter(0) }"
    assert "notes" not in report_of(pyxla.parse(small))
    with pytest.warns(UserWarning, match="no ENTRY"):
        module = pyxla.parse("first { a = f32[9] parameter(0)\n ROOT b = f32[9] negate(a) }\n" + small)
    assert "for %last alone, which leaves out 1 of the file's 2" in report_of(module)["notes"][0]
