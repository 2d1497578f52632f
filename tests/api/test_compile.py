from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import pyxla
from pyxla.donation import donate, make_exclusive
from pyxla.ir import Alias, Variable, ops

equal = np.testing.assert_array_equal

MIRROR = """
HloModule mirror, input_output_alias={ {}: (0, {}, may-alias) }
ENTRY main {
  a.1 = f32[64] parameter(0)
  b.1 = f32[64] parameter(1)
  backwards = f32[64] reverse(b.1), dimensions={0}
  ROOT difference = f32[64] subtract(a.1, backwards)
}"""


def ramp(size=64):
    return np.arange(size, dtype=np.float32)


def test_arguments_go_by_position_or_name(backend):
    run = pyxla.compile(pyxla.parse(MIRROR), backend=backend)
    a, b = ramp(), ramp() * 3
    for result in (run(a, b), run(a, b=b), run(b=b, a=a), run(a.astype(">f4"), np.repeat(b, 2)[::2])):
        equal(result, a - b[::-1], strict=True)


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([ramp()], {}, "missing: b"),
        ([ramp()] * 3, {}, "takes 2 arguments, not 3"),
        ([ramp()], {"a": ramp()}, "'a' twice"),
        ([ramp()], {"c": ramp()}, "no argument named 'c'"),
        ([ramp(), ramp(63)], {}, r"argument 1 \(b\) of mirror must be f32\[64\], not f32\[63\]"),
        ([ramp(), np.zeros(64)], {}, r"not f64\[64\]"),
        ([ramp(), "text"], {}, "not a str"),
        ([ramp(), None], {}, "not a NoneType"),
        ([ramp(), [[1], [1, 2]]], {}, r"must be f32\[64\]"),
    ],
)
def test_a_wrong_argument_is_named(positional, named, message):
    with pytest.raises(pyxla.ArgumentError, match=message):
        pyxla.compile(pyxla.parse(MIRROR), backend="interpreter")(*positional, **named)


def test_wrong_options_are_named(tmp_path):
    module = pyxla.parse(MIRROR)
    with pytest.raises(pyxla.ArgumentError, match=r"pyxla\.load"):
        pyxla.compile(MIRROR)
    with pytest.raises(pyxla.PluginError, match=r"'gpu', only .*interpreter"):
        pyxla.compile(module, backend="gpu")
    with pytest.raises(pyxla.ArgumentError, match="no option 'treads'"):
        pyxla.compile(module, backend="interpreter", treads=2)
    with pytest.raises(pyxla.ArgumentError, match="positive"):
        pyxla.compile(module, threads=0)
    with pytest.raises(pyxla.ArgumentError, match="argument 2"):
        pyxla.compile(module, donate_argnums=2)
    with pytest.raises(pyxla.UnsupportedError, match="cannot export"):
        pyxla.export(module, tmp_path, backend="interpreter")


def test_tuples_and_layouts_are_logical(backend):
    module = pyxla.parse("""
        HloModule nested
        ENTRY main {
          pair = (s32[2,3]{0,1}, s32[]) parameter(0)
          matrix = s32[2,3]{0,1} get-tuple-element(pair), index=0
          scalar = s32[] get-tuple-element(pair), index=1
          negated = s32[2,3]{0,1} negate(matrix)
          inner = (s32[]) tuple(scalar)
          ROOT result = (s32[2,3]{0,1}, (s32[])) tuple(negated, inner)
        }""")
    matrix = np.arange(6, dtype=np.int32).reshape(2, 3)
    run = pyxla.compile(module, backend=backend)
    negated, (scalar,) = run((matrix, 7))
    equal(negated, -matrix, strict=True)
    equal(scalar, np.int32(7), strict=True)
    with pytest.raises(pyxla.ArgumentError, match="element 1 of argument 0"):
        run((matrix, 7.5))
    with pytest.raises(pyxla.ArgumentError, match="tuple of 2"):
        run(matrix)


def test_an_alias_in_the_file_overwrites_nothing(backend):
    a = ramp()
    result = pyxla.compile(pyxla.parse(MIRROR), backend=backend)(a, ramp())
    equal(a, ramp())
    assert not np.shares_memory(result, a)


def test_a_donated_argument_is_updated_in_place_unless_that_is_unsafe():
    run = pyxla.compile(pyxla.parse(MIRROR), donate_argnums=0)
    expected, a = ramp() - ramp()[::-1], ramp()
    assert np.shares_memory(run(a, ramp()), a)
    equal(a, expected)
    twice, frozen = ramp(), ramp()
    frozen.flags.writeable = False
    equal(run(twice, twice), expected)
    equal(run(frozen, ramp()), expected)
    equal([twice, frozen], [ramp(), ramp()])


def test_only_the_donated_arrays_that_overlap_are_copied():
    whole = ramp(100)
    leaves = [whole[:10], whole[10:90], whole[20:30], whole[50:60], whole[90:], whole[95::-50]]
    kept = [new is old for new, old in zip(make_exclusive(leaves[:5], [0, 2, 3, 4]), leaves, strict=False)]
    assert kept == [True, True, False, False, True]
    assert make_exclusive(leaves, [4])[4] is not leaves[4]


def test_a_donation_goes_to_the_result_that_updates_it():
    build = pyxla.Builder()
    a, b, c = (build.parameter(pyxla.Shape.parse(shape)) for shape in ("f32[8]", "f32[8]", "f32[2]"))
    module = build.module(build.pack([build.dynamic_update_slice(b, c, [0]), build.negate(a)]))
    assert donate(module, [0, 1, 2]).aliases == (Alias(0, (), (1,)), Alias(1, (), (0,)), Alias(2))
    assert donate(module, -1).aliases == (Alias(2),)


def counter(check=None):
    build = pyxla.Builder("counter")
    step, total = (build.parameter(pyxla.Shape.parse("s32[]"), name) for name in ("step", "total"))
    advanced = build.add(total, step)
    if check:
        build.emit(ops.CustomCall("pyxla_host_callback", config="0", side_effect=True), advanced)
    variables = (Variable("total", pyxla.Literal.of(10, np.int32)),)
    return replace(build.module(build.pack([total, advanced])), variables=variables, callbacks=(check,) * bool(check))


def test_variables_last_from_call_to_call_and_calls_take_turns(backend):
    module = counter()
    run = pyxla.compile(module, backend=backend)
    with ThreadPoolExecutor(4) as pool:
        seen = sorted(int(before) for (before,) in pool.map(lambda _: run(step=1), range(200)))
    assert seen == list(range(10, 210))
    run.variables["total"][...] = 0
    assert run.variables == {"total": 210}
    assert pyxla.compile(module, backend=backend).variables == {"total": 10}


def test_a_call_that_fails_leaves_the_variables_as_they_were(backend):
    def check(total):
        if total > 20:
            raise ValueError("too much")
        return []

    run = pyxla.compile(counter(check), backend=backend)
    run(5)
    with pytest.raises(pyxla.ExecutionError, match="too much"):
        run(50)
    assert run.variables == {"total": 15}


def test_an_executable_knows_its_memory(backend):
    analysis = pyxla.compile(pyxla.parse(MIRROR), backend=backend, donate_argnums=0).memory_analysis()
    sizes = analysis.argument_size_in_bytes, analysis.output_size_in_bytes, analysis.alias_size_in_bytes
    assert sizes == (512, 256, 256)
