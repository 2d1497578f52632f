"""HLO through text and protobuf, with XLA's own reader and printer as the oracle."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hlo_samples import SAMPLES, TERSE, module
from jaxlib import _hlo

import pyxla
from pyxla.ir import Builder, Literal, Module, Shape, Variable


def as_xla_prints(xla_module):
    """Its computations, with constants and configurations, and with names that depend only on their places."""
    options = _hlo.HloPrintOptions.canonical()
    options.print_backend_config = options.print_large_constants = options.print_control_dependencies = True
    return xla_module.to_string(options).partition("\n")[2]


def outline(xla_module):
    result = _hlo.XlaComputation(xla_module.as_serialized_hlo_module_proto()).program_shape().result_shape()
    return sorted(len(each.instructions()) for each in xla_module.computations()), re.sub(r"\{.*?\}", "", str(result))


def read_by_xla(text):
    try:
        return _hlo.hlo_module_from_text(text)
    except RuntimeError as error:
        pytest.skip(f"this jaxlib does not read the sample: {str(error).splitlines()[1]}")


@pytest.mark.parametrize("name", SAMPLES)
def test_xla_finds_the_same_program_in_what_pyxla_writes(name):
    original, ours = _hlo.hlo_module_from_text(SAMPLES[name]), pyxla.parse(SAMPLES[name])
    printed = _hlo.hlo_module_from_text(ours.to_text())
    assert as_xla_prints(printed) == as_xla_prints(original)
    assert sorted(printed.to_string().partition("\n")[0]) == sorted(original.to_string().partition("\n")[0])
    assert as_xla_prints(_hlo.HloModule.from_serialized_hlo_module_proto(ours.to_proto())) == as_xla_prints(original)


@pytest.mark.parametrize("name", SAMPLES)
def test_pyxla_finds_the_same_program_in_what_xla_writes(name):
    original = _hlo.hlo_module_from_text(SAMPLES[name])
    options = _hlo.HloPrintOptions()
    options.print_large_constants = options.print_operand_shape = True
    for written in original.as_serialized_hlo_module_proto(), original.to_string(options):
        assert as_xla_prints(_hlo.hlo_module_from_text(pyxla.parse(written).to_text())) == as_xla_prints(original)


@pytest.mark.parametrize("name", TERSE)
def test_other_spellings_keep_their_outline(name):
    original = read_by_xla(TERSE[name])
    assert outline(_hlo.hlo_module_from_text(pyxla.parse(TERSE[name]).to_text())) == outline(original)


@pytest.mark.parametrize("name", [*SAMPLES, *TERSE])
def test_a_module_plans_and_its_print_is_stable(name):
    read = pyxla.parse((SAMPLES | TERSE)[name])
    again = pyxla.parse(read.to_text())
    assert again.to_text() == read.to_text()
    through_proto = pyxla.parse(read.to_proto())
    assert pyxla.parse(through_proto.to_proto()).to_text() == through_proto.to_text()
    assert pyxla.plan(through_proto).memory_analysis() == pyxla.plan(read).memory_analysis()
    assert "Peak" in str(pyxla.plan(read, optimize=True).memory_report())


def test_repeated_lines_keep_their_own_particulars():
    named = {each.name: each for each in pyxla.parse(SAMPLES["repeated_lines"]).entry.instructions}
    assert [named[name].metadata.op_name for name in "abcde"] == ["a", "b", "b", "", ""]
    assert [len(named[name].extras) for name in "cde"] == [0, 1, 0]
    assert named["g"].after == (named["a"],)
    assert named["e"].line == named["d"].line + 2


def test_a_repeated_line_keeps_its_operands_in_place():
    text = module("""
        x = f32[2] parameter(0)
        y = negate(f32[2] abs(x))
        z = negate(f32[2] abs(x))
        ROOT both = tuple(y, z)""")
    np.testing.assert_array_equal(
        pyxla.compile(pyxla.parse(text), backend="interpreter")(np.float32([-1, 2])), [[-1, -2]] * 2
    )


def test_replica_groups_are_the_same_in_each_spelling():
    _, iota, mesh = pyxla.parse(TERSE["groups"]).entry.instructions
    assert iota.op.groups == tuple(map(tuple, np.arange(16).reshape(2, 4, 2).transpose(1, 2, 0).reshape(4, 4)))
    assert mesh.op.groups == ((0, 2), (1, 3), (4, 6), (5, 7))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float32", "float64"])
def test_floats_keep_every_bit(dtype):
    dtype = jnp.dtype(dtype)
    values = np.random.default_rng(0).integers(0, 256, 4096, np.uint8).view(dtype)
    if dtype.itemsize == 1:  # Their NaNs have no payload in text.
        values = values[~np.isnan(values.astype(np.float32))]
    build = Builder()
    original = build.module(build.constant(Literal.of(values)))
    for written in original.to_text(), original.to_proto():
        assert pyxla.parse(written).entry.root.op.literal.to_bytes() == values.tobytes()


def test_any_name_becomes_one_that_xla_reads():
    build = Builder("ENTRY")
    names = ["pred", "f32", "", "__x", "a b", "é", "1", "ROOT", "same", "same"]
    ours = build.module(build.pack([build.parameter(Shape.parse("f32[]"), name) for name in names]))
    assert outline(_hlo.hlo_module_from_text(ours.to_text()))[0] == [11]
    assert outline(_hlo.HloModule.from_serialized_hlo_module_proto(ours.to_proto()))[0] == [11]


def test_names_and_variables_survive_both_formats():
    entry = pyxla.parse(module("x = f32[] parameter(0)\n w = s32[2] parameter(1)\n ROOT t = tuple(x, w)")).entry
    state = Variable('the "weights"', Literal.of([3, 4], np.int32))
    ours = Module("m", entry, argument_names=("x['é']",), result_names=("y:0",), variables=(state,))
    for written in ours.to_text(), ours.to_proto():
        read = pyxla.parse(written)
        assert (read.argument_names, read.result_names) == (("x['é']",), ("y:0",))
        assert [(each.name, each.initial.view().tolist()) for each in read.variables] == [('the "weights"', [3, 4])]


@pytest.mark.parametrize("form", ["lowered text", "lowered protobuf", "compiled text"])
def test_what_jax_writes_runs_and_knows_its_source_line(form):
    def function(x):
        return jnp.sort(jnp.tanh(x @ x.T), axis=1) * (x[:, :3].astype(int) < 1)

    x = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
    lowered = jax.jit(function).lower(x)
    written = {
        "lowered text": lambda: lowered.as_text("hlo", debug_info=True),
        "lowered protobuf": lambda: lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
        "compiled text": lambda: lowered.compile().as_text(),
    }[form]()
    read = pyxla.parse(written)
    np.testing.assert_allclose(pyxla.compile(read, backend="interpreter")(x), function(x), rtol=1e-5)
    assert f"{__file__}:{function.__code__.co_firstlineno + 1}" in {i.metadata.source for i in read.entry.instructions}
