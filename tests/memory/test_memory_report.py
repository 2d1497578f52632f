import json
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from planned_programs import RandomProgram

import pyxla
from pyxla.ir import Alias
from pyxla.memory import plan_memory

SOURCE = """
    HloModule outer
    plus {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = f32[] add(a, b)
    }
    square {
      v = f32[100] parameter(0)
      ROOT grid = f32[100,100] broadcast(v), dimensions={0}
    }
    ENTRY main {
      x = f32[100] parameter(0), metadata={op_name="state['x']"}
      y = s32[100] parameter(1)
      z = f32[100] parameter(2)
      called = f32[100,100] call(x), to_apply=square, metadata={source_file="model.py" source_line=7}
      raised = f32[100,100] exponential(called), metadata={source_file="model.py" source_line=8}
      zero = f32[] constant(0)
      ROOT sums = f32[100] reduce(raised, zero), dimensions={0}, to_apply=plus,
          metadata={source_file="model.py" source_line=9}
    }"""


def report_of(module, **options):
    return json.loads(pyxla.plan(module, **options).memory_report().to_json())


def test_the_peak_names_its_instruction_and_the_arrays_alive_then():
    report = report_of(pyxla.parse(SOURCE))
    assert (report["format_version"], report["optimized"], report["peak_bytes"]) == (1, False, 41600)
    assert report["peak_instruction"]["name"] == "sums"
    assert [(each["name"], each["bytes"], each["source"], each["argument"]) for each in report["at_peak"]] == [
        ("raised", 40000, "model.py:8", None),
        ("x", 400, None, "state['x']"),
        ("y", 400, None, None),
        ("z", 400, None, None),
        ("sums", 400, "model.py:9", None),
    ]
    assert report["temp_bytes"] == report["temp_lower_bound_bytes"] == 40000


def test_the_json_has_the_keys_that_are_promised_and_the_manual_has_each():
    module = pyxla.parse(SOURCE.replace("z = f32[100]", "z = f32[100]{0:S(5)}"))
    report = report_of(replace(module, aliases=(Alias(0),)))
    of_a_space = """memory_space argument_bytes output_bytes alias_bytes temp_bytes temp_lower_bound_bytes scratch_bytes
        total_bytes constant_bytes peak_bytes peak_instruction at_peak by_source"""
    promised = [
        (report, f"format_version module optimized donations other_memory_spaces {of_a_space}"),
        (report["other_memory_spaces"][0], of_a_space),
        (report["peak_instruction"], "name opcode computation source"),
        (report["at_peak"][0], "name shape bytes padding_bytes kind source operation argument"),
        (report["by_source"][0], "source bytes arrays"),
        (report["donations"][0], "argument shape bytes used reason"),
    ]
    manual = (Path(__file__).parents[2] / "docs" / "memory.md").read_text()
    for entry, keys in promised:
        assert sorted(entry) == sorted(keys.split())
        assert [key for key in entry if f"`{key}`" not in manual] == []
    groups = [tuple(each.values()) for each in report["by_source"]]
    assert groups == [("model.py:7", 40000, 1), ("(arguments)", 800, 2)]


def test_an_array_without_a_line_has_that_of_its_call():
    report = report_of(pyxla.parse(SOURCE.replace("reduce(raised", "reduce(called")))
    assert {each["name"]: each["source"] for each in report["at_peak"]}["grid"] == "model.py:7"


def test_each_donation_has_its_reason():
    module = replace(pyxla.parse(SOURCE), aliases=(Alias(0), Alias(1), Alias(2)))
    assert [(each["argument"], each["used"], each["reason"]) for each in report_of(module)["donations"]] == [
        ("state['x']", True, "its storage becomes the result"),
        ("y", False, "no result has the shape s32[100]; the nearest is f32[100]"),
        ("z", False, "every result of the shape f32[100] is taken by another donation, or has another layout"),
    ]
    text = str(pyxla.plan(module).memory_report())
    for fact in (
        "planned as written",
        "%grid (broadcast) in %square",
        "39.06 KiB",
        "model.py:7",
        "1 of 3 used",
        "lower bound",
    ):
        assert fact in text


def test_a_name_cannot_steer_the_terminal():
    module = replace(pyxla.parse(SOURCE), argument_names=("a\x1b[2Jb", "c\nd", "e"))
    text = str(pyxla.plan(module).memory_report())
    assert r"a\x1b[2Jb" in text and r"c\nd" in text


@pytest.mark.parametrize("seed", range(40))
def test_the_figures_agree_with_one_another(seed):
    plan = plan_memory(RandomProgram(seed).module(), reschedule=bool(seed % 2))
    report = json.loads(plan.memory_report().to_json())
    sizes = [each["bytes"] for each in report["at_peak"]]
    assert sizes == sorted(sizes, reverse=True)
    assert report["output_bytes"] <= sum(sizes) == report["peak_bytes"] <= report["total_bytes"]
    assert report["temp_lower_bound_bytes"] <= report["temp_bytes"] == plan.memory_analysis().temp_size_in_bytes


def test_a_function_too_large_to_run_is_explained_by_line_and_pytree_path():
    def loss(weights, x):
        hidden = jnp.tanh(x @ weights["up"])
        return hidden.T @ (hidden @ weights["down"])

    def array(*dimensions):
        return jax.ShapeDtypeStruct(dimensions, jnp.float32)

    module = pyxla.jit(loss).lower({"up": array(64, 100_000), "down": array(100_000, 64)}, array(100_000, 64))
    largest, *others = report_of(module, optimize=True)["at_peak"]
    assert largest["bytes"] == 40_000_000_000
    assert largest["source"] == f"{__file__}:{loss.__code__.co_firstlineno + 1}"
    assert {"weights['up']", "weights['down']", "x"} <= {each["argument"] for each in others}


def test_each_result_of_a_fusion_has_its_own_line():
    report = report_of(
        pyxla.parse("""
        both {
          p = f32[100] parameter(0)
          a = f32[100] negate(p), metadata={source_file="/src/net/layers.py" source_line=1}
          b = f32[100] abs(p), metadata={source_file="/src/train.py" source_line=2}
          ROOT t = (f32[100], f32[100]) tuple(a, b)
        }
        ENTRY main {
          x = f32[100] parameter(0)
          ROOT f = (f32[100], f32[100]) fusion(x), kind=kLoop, calls=both, metadata={source_file="/src/other.py"}
        }""")
    )
    assert [each["source"] for each in report["at_peak"]] == [None, "/src/net/layers.py:1", "/src/train.py:2"]


def test_code_is_quoted_only_from_files_that_this_process_has_loaded(tmp_path):
    (private := tmp_path / "private.py").write_text("password = 1234\n" * 9)
    assert "password" not in str(pyxla.plan(pyxla.parse(SOURCE.replace("model.py", str(private)))).memory_report())

    module = pyxla.jit(lambda x: jnp.outer(x, x)).lower(jax.ShapeDtypeStruct((100,), jnp.float32))
    assert "test_memory_report.py" in (text := str(pyxla.plan(module).memory_report()))
    assert "module = pyxla.jit(lambda x: jnp.outer(x, x))" in text
