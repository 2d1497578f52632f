"""Exported C gives XLA's numbers under each compiler and on each machine, with no flag but -O2."""

import functools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from exported_models import MACHINES, Loaded, require, run, run_as_program
from jax import lax

import pyxla
from pyxla_cpu.targets import TARGETS, runnable_targets

NOISE = np.random.default_rng(0)
WEIGHTS = NOISE.normal(size=(24, 40)).astype(np.float32) / 5


def pairs(values, dtype):
    """Every value against every other; the count is odd, so both vector and scalar code see them."""
    return [each.ravel() for each in np.meshgrid(*[np.array(values, dtype)] * 2)]


def integer_edges(a, b):
    shifts = lax.shift_left(a, b), lax.shift_right_arithmetic(a, b), lax.shift_right_logical(a, b)
    counts = lax.clz(a), lax.population_count(a)
    return a + b, a - b, a * b, -a, abs(a), lax.div(a, b), lax.rem(a, b), *shifts, *counts, a.sum(), a + 1 > a


def float_edges(x, y):
    casts = [x.astype(each) for each in (jnp.int8, jnp.int32, jnp.uint32, jnp.bfloat16)]
    rounded = jnp.floor(x), jnp.ceil(x), jnp.round(x)
    return jnp.maximum(x, y), jnp.minimum(x, y), x < y, x != y, x / y, x * 0, x.max(), jnp.argmax(x), *casts, *rounded


def network(x, matrix, indices):
    hidden = jax.nn.softmax(jnp.tanh(x @ WEIGHTS))
    state, _ = lax.scan(lambda state, row: (jnp.sin(state) + jnp.log1p(row[:3]), None), x[0, :3], hidden)
    return hidden, state, jnp.sort(x[1]), jnp.linalg.solve(matrix, x[:, 0]), x[indices], jnp.exp(x).sum(0)


def everything(wide, narrow, floats, inputs):
    return [*integer_edges(*wide), *integer_edges(*narrow), *float_edges(*floats)], network(*inputs)


@functools.cache
def case():
    arguments = (
        pairs([-(2**31), -7, -1, 0, 5, 32, 2**31 - 1], np.int32),
        pairs([-(2**15), -1, 0, 15, 2**15 - 1], np.int16),
        pairs([np.nan, -np.inf, -3e9, -2.5, 0, 0.5, 300.7, 5e9, np.inf], np.float32),
        (
            NOISE.normal(size=(13, 24)).astype(np.float32),
            (NOISE.normal(size=(13, 13)) + 9 * np.eye(13)).astype(np.float32),
            np.array([3, -1, 40], np.int32),
        ),
    )
    return pyxla.jit(everything).lower(*arguments), jax.tree.leaves(arguments), *jax.jit(everything)(*arguments)


def check(got):
    _, _, exact, close = case()
    for number, (ours, theirs) in enumerate(zip(got, exact, strict=False)):
        np.testing.assert_array_equal(ours.astype(float), np.asarray(theirs).astype(float), err_msg=f"result {number}")
    for ours, theirs in zip(got[len(exact) :], close, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("machine", "target"),
    [
        ("gcc", "portable"),
        ("gcc-sanitized", "portable"),
        ("clang", "portable"),
        ("clang-sanitized", "none"),
        ("gcc-c11", "avx2"),  # without its flags, so that any machine runs it
        ("aarch64", "neon"),
        ("i686", "portable"),
    ],
)
def test_edge_cases_and_a_small_network_agree_with_xla(machine, target, tmp_path):
    module, arguments, exact, close = case()
    pyxla.export(module, tmp_path / "out", target=target)
    check(run_as_program(tmp_path / "out", arguments, [*exact, *close], machine))


@pytest.mark.parametrize("name", ["avx2", "avx512"])
def test_the_makefile_builds_for_the_target(name, tmp_path):
    if TARGETS[name] not in runnable_targets():
        pytest.skip(f"this machine has no {name}")
    module, arguments, exact, close = case()
    pyxla.export(module, tmp_path, target=name)
    results = [np.empty(each.shape, each.dtype) for each in (*exact, *close)]
    assert Loaded(tmp_path).run(*arguments, *results) == 0
    check(results)


@pytest.mark.parametrize(("machine", "target"), [("make", "avx2"), ("clang-sanitized", "avx2"), ("aarch64", "neon")])
def test_every_f16_and_every_tie_between_two_converts_as_in_numpy(machine, target, tmp_path):
    halves = np.arange(2**16 + 3).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = np.append(wide[:-1] / 2 + wide[1:] / 2, np.float32([65520, 1e30]))
        floats = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        expected = wide, floats.astype(np.float16), halves[9] * halves[0x4321]
    function = pyxla.jit(lambda x, y: (x.astype(np.float32), y.astype(np.float16), x[9] * x[0x4321]))
    pyxla.export(function.lower(halves, floats), tmp_path / "out", target=target)
    if machine != "make":
        got = run_as_program(tmp_path / "out", [halves, floats], expected, machine)
    elif TARGETS[target] in runnable_targets():
        got = [np.empty(each.shape, each.dtype) for each in expected]
        assert Loaded(tmp_path / "out").run(halves, floats, *got) == 0
    else:
        pytest.skip(f"this machine has no {target}")
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
        np.testing.assert_array_equal(np.signbit(ours), np.signbit(theirs))


def test_code_for_the_widest_vectors_builds_for_a_narrower_machine(tmp_path):
    def program(x, y):
        powers = x.sum(1, keepdims=True) ** (y[0] > 4).astype(x.dtype)
        return (x @ y).astype(jnp.int32) // y[0].astype(jnp.int32), powers

    x, y = (NOISE.integers(1, 9, size).astype(np.float32) for size in [(4000, 3), (3, 20)])
    expected = jax.jit(program)(x, y)
    pyxla.export(pyxla.jit(program).lower(x, y), tmp_path / "out", target="avx512")
    for found, wanted in zip(run_as_program(tmp_path / "out", [x, y], expected, "gcc"), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("machine", ["gcc", "aarch64", "i686"])
def test_subnormals_are_flushed_as_xla_flushes_them(machine, tmp_path):
    x = np.array([1e-30, 1.0], np.float32)
    pyxla.export(pyxla.jit(lambda x: x * 1e-10).lower(x), tmp_path / "out")
    assert run_as_program(tmp_path / "out", [x], [x], machine)[0].tolist() == [0, np.float32(1e-10)]


def test_a_call_leaves_the_callers_floating_point_mode_alone(tmp_path):
    x = np.full(1, 1e-30, np.float32)
    pyxla.export(pyxla.jit(lambda x: x * 1e-10).lower(x), tmp_path)
    assert Loaded(tmp_path).run(x, np.empty_like(x)) == 0
    assert (x * np.float32(1e-10)).view(np.uint32)[0] != 0


def test_constants_of_every_type_keep_their_bits(tmp_path):
    kinds = [np.int8, np.uint16, np.int64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64]
    constants = [NOISE.integers(0, 256, 800, np.uint8).view(kind) for kind in kinds]
    constants += [np.nan_to_num(each) for each in constants[-3:]]
    constants += [np.arange(99) % 3 == 0, np.array([0, -0.0, 1e-45, 1e22, 1] * 20, np.float32)]
    build = pyxla.Builder()
    root = build.pack([build.constant(pyxla.Literal.of(each)) for each in constants])
    pyxla.export(pyxla.Module("constants", build.finish(root)), tmp_path / "out")
    got = run_as_program(tmp_path / "out", [], constants, "gcc-sanitized")
    assert [each.tobytes() for each in got] == [each.tobytes() for each in constants]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_stops_the_build(compiler, flag, tmp_path):
    require(compiler)
    pyxla.export(pyxla.jit(jnp.sort).lower(np.ones(99, np.float32)), tmp_path)
    for source in tmp_path / "model_calls.c", *tmp_path.glob("*kernels*.c"):
        with pytest.raises(AssertionError, match="without -ffast-math"):
            run(compiler, flag, "-fsyntax-only", source)


def test_a_model_too_large_for_32_bits_stops_the_build(tmp_path):
    compiler = MACHINES["i686"].compiler[0]
    require(compiler)
    pyxla.export(pyxla.jit(jnp.negative).lower(jax.ShapeDtypeStruct((2**15, 2**15), np.float32)), tmp_path)
    with pytest.raises(AssertionError, match="too narrow for this model"):
        run(compiler, "-fsyntax-only", tmp_path / "model.c")


@pytest.mark.parametrize("machine", ["gcc-sanitized", "clang", "aarch64"])
def test_derivatives_without_their_zeros(machine, tmp_path):
    def step(z):
        for _ in range(3):
            z = z + 0.1 * jnp.stack([z[3] * jnp.cos(z[2]), z[3] * jnp.sin(z[2]), z[4] * z[3], z[5] / z[3], z[6], 0, 0])
        return z

    def derivatives(z, horizon):
        return jax.hessian(lambda z: (step(z) ** 2).sum())(z), jax.vmap(jax.jacfwd(step))(horizon)

    horizon = np.linspace(1, 2, 42, dtype=np.float32).reshape(6, 7)
    expected = jax.jit(derivatives)(horizon[0], horizon)
    pyxla.export(pyxla.jit(derivatives).lower(horizon[0], horizon), tmp_path / "out", assume_finite=True)
    for got, want in zip(
        run_as_program(tmp_path / "out", [horizon[0], horizon], expected, machine), expected, strict=True
    ):
        np.testing.assert_allclose(got, want, atol=1e-4)
