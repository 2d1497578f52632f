"""What an exported header promises."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from exported_models import STRICT, Loaded, macros, require, run, run_as_program
from jax import lax

import pyxla
from pyxla import registry
from pyxla.ir import Variable
from pyxla.plugin import CustomCall

VECTOR = np.arange(4, dtype=np.float32)


def test_the_header_names_arrays_by_their_pytree_paths(tmp_path):
    def layer(params, x):
        return {"y": x @ params["dense"]["w"], "seen": params["mask"].any(), "z": 1j * x}

    params = {"dense": {"w": np.ones((4, 3), ml_dtypes.bfloat16)}, "mask": np.ones(2, bool)}
    pyxla.export(pyxla.jit(layer).lower(params, VECTOR), tmp_path, name="net")
    (tmp_path / "user.c").write_text("""
        #include "net.h"
        int (*typed)(void *, const uint16_t *, const bool *, const float *, bool *, float *, float *) = net_run;
        int (*flat)(void *, const void *const *, void *const *) = net_call;
        """)
    run("cc", *STRICT, "-std=c99", "-pedantic", "-fsyntax-only", tmp_path / "user.c")
    expected = {"NET_PARAMS_DENSE_W_DIM0": 4, "NET_PARAMS_DENSE_W_DIM1": 3, "NET_PARAMS_DENSE_W_BYTES": 24}
    expected |= {"NET_RESULT_Y_SIZE": 3, "NET_RESULT_Z_SIZE": 8, "NET_ARG_COUNT": 3, "NET_RESULT_COUNT": 3}
    assert macros(tmp_path / "net.h").items() >= expected.items()
    assert "params['dense']['w'] is bf16[4,3]" in (tmp_path / "net.h").read_text()


def test_a_kernel_names_its_source_line(tmp_path):
    def function(x):
        return [jnp.tanh(x + number) for number in range(40)]

    pyxla.export(pyxla.jit(function).lower(VECTOR), tmp_path)
    line = function.__code__.co_firstlineno + 1
    assert f"test_exported_interface.py:{line}" in "".join(each.read_text() for each in tmp_path.glob("*kernels*.c"))


def test_any_name_of_the_users_stays_text(tmp_path):
    require("g++")
    names = ["*/ #error x /*", "a\\\n#error y", "??/", "int", "class", "arena", "ARENA", "args", "model_call", "I"]
    names += ["errno", "linux", "2x", "", "é", "x", "X", "x_2", "result", "%s@name@", "int32_t", "$(shell false)" * 50]
    nasty = r"*/ \" \\ \n#error z ??/"
    lines = [f"p{n} = s32[] parameter({n})" for n in range(len(names))]
    lines += [f'ROOT sum = s32[] add(p0, p1), metadata={{op_name="{nasty}" source_file="{nasty}" source_line=1}}']
    module = pyxla.parse("HloModule m\nENTRY e {\n" + "\n".join(lines) + "\n}")
    module = replace(module, name="*/ #error w", argument_names=tuple(names), result_names=('"); abort(); /*',))
    pyxla.export(module, tmp_path / "out")
    assert run_as_program(tmp_path / "out", np.arange(5, 5 + len(names), dtype=np.int32), [np.int32(0)]) == [11]
    run("make", "-C", tmp_path / "out", f"CFLAGS={' '.join(STRICT)}", "example")
    (tmp_path / "user.cc").write_text('#include <cerrno>\n#include <complex.h>\n#include "out/model.h"\n')
    run("g++", *STRICT, "-fsyntax-only", tmp_path / "user.cc")


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(lambda: (), []), (lambda: jnp.arange(3), []), (lambda x, y: (x, y, y), [np.ones((0, 2), np.float32), VECTOR])],
    ids=["nothing", "no arguments", "empty and repeated"],
)
def test_a_program_with_little_to_do(function, arguments, tmp_path):
    pyxla.export(pyxla.jit(function).lower(*arguments), tmp_path / "out")
    expected = jax.tree.leaves(function(*arguments))
    np.testing.assert_equal(run_as_program(tmp_path / "out", arguments, expected), list(map(np.asarray, expected)))
    run("make", "-C", tmp_path / "out", f"CFLAGS={' '.join(STRICT)}", "example")


def test_a_donated_argument_is_updated_in_place_or_else_left_alone(tmp_path):
    cache, row = np.zeros((1000, 4), np.float32), np.array(7, np.int32)
    module = pyxla.jit(lambda cache, row, x: cache.at[row].add(x)).lower(cache, row, VECTOR)
    pyxla.export(module, tmp_path, donate_argnums=0)
    assert re.search(r"cache +may also be +result", (tmp_path / "model.h").read_text())
    model, other = Loaded(tmp_path), np.full_like(cache, np.nan)
    assert model.arena.size < cache.nbytes
    assert model.run(cache, row, VECTOR, cache) == model.run(cache, row, VECTOR, other) == 0
    np.testing.assert_array_equal(cache, np.outer(np.arange(1000) == 7, VECTOR))
    np.testing.assert_array_equal(other, 2 * cache)


def test_an_argument_may_only_be_the_result_that_it_is_paired_with(tmp_path):
    pyxla.export(pyxla.jit(lambda a, b: (a * b, a + b)).lower(VECTOR, VECTOR), tmp_path, donate_argnums=(0, 1))
    model, a, b = Loaded(tmp_path), VECTOR.copy(), VECTOR + 10
    assert model.run(a, b, b, a) == -2
    assert model.run(a, b, a, b) == 0
    np.testing.assert_array_equal([a, b], [VECTOR * (VECTOR + 10), 2 * VECTOR + 10])


def test_an_arena_that_is_null_or_misaligned_is_refused(tmp_path):
    pyxla.export(pyxla.jit(jnp.negative).lower(VECTOR), tmp_path)
    model, result = Loaded(tmp_path), np.zeros_like(VECTOR)
    assert model.run(VECTOR, result, arena=model.arena[16:]) == -1
    assert model.function("run")(None, VECTOR.ctypes, result.ctypes) == -1
    assert not result.any()


def test_variables_live_in_the_arena_and_survive_a_failed_call(tmp_path):
    def accumulate(x, total, scale):
        total = total + scale * x
        lax.cond(total[1] > 100, lambda: jax.debug.print("too much"), lambda: None)
        return total.sum(), total, scale

    variables = Variable("sums/total:0", pyxla.Literal.of(VECTOR)), Variable("scale", pyxla.Literal.of(np.float32(2)))
    pyxla.export(replace(pyxla.jit(accumulate).lower(VECTOR, VECTOR, np.float32(0)), variables=variables), tmp_path)
    model, result = Loaded(tmp_path), np.zeros((), np.float32)
    total = model.arena[macros(tmp_path / "model.h")["MODEL_SUMS_TOTAL_0_OFFSET"] :][:16].view(np.float32)
    for _ in range(2):
        model.function("init")(model.arena.ctypes)
        assert (model.run(VECTOR, result), result) == (0, 18)
        assert model.run(1000 * VECTOR, result) > 0
        assert (model.run(VECTOR, result), result) == (0, 30)
        np.testing.assert_array_equal(total, 5 * VECTOR)


def test_a_callback_in_a_rare_branch_is_a_status_that_the_header_explains(tmp_path):
    def checked_root(x):
        lax.cond((x < 0).any(), lambda: jax.debug.print("negative"), lambda: None)
        return jnp.sqrt(x)

    pyxla.export(pyxla.jit(checked_root).lower(VECTOR), tmp_path)
    model, result = Loaded(tmp_path), np.empty_like(VECTOR)
    assert model.run(VECTOR * VECTOR, result) == 0
    np.testing.assert_array_equal(result, VECTOR)
    status = model.run(-VECTOR, result)
    assert re.search(rf"\* +{status} .*test_exported_interface.py.*host callback", (tmp_path / "model.h").read_text())


def noisy(x):
    jax.debug.print("{}", x)
    return x + 1


@pytest.mark.parametrize(
    "function",
    [
        noisy,
        lambda x: lax.fori_loop(0, 100, lambda _, x: noisy(x), x),
        lambda x: lax.while_loop(lambda x: noisy(x)[0] < 9, lambda x: x + 1, x),
        lambda x: lax.cond(x[0] > 0, noisy, lambda x: noisy(-x), x),
    ],
    ids=["plain", "counted loop", "condition", "every branch"],
)
def test_a_callback_that_every_call_reaches_is_refused(function, tmp_path):
    with pytest.raises(pyxla.UnsupportedError, match=r"test_exported_interface.py.*host callback"):
        pyxla.export(pyxla.jit(function).lower(VECTOR), tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_callback_in_a_loop_that_may_not_run_is_let_through(tmp_path):
    pyxla.export(pyxla.jit(lambda x: lax.while_loop(lambda x: x[0] < 0, noisy, x)).lower(VECTOR), tmp_path)
    model = Loaded(tmp_path)
    assert [model.run(x, np.empty_like(x)) for x in (VECTOR, VECTOR - 1)] == [0, 1]


def test_a_custom_call_that_only_has_a_numpy_form_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "custom_call", {"twice": CustomCall("twice", evaluate=lambda _, x: [2 * x])}.get)
    text = (
        'HloModule m\nENTRY e {\nx = f32[4] parameter(0)\nROOT y = f32[4] custom-call(x), custom_call_target="twice"}'
    )
    with pytest.raises(pyxla.UnsupportedError, match=r"line 4.*'twice' cannot be exported"):
        pyxla.export(pyxla.parse(text), tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_a_threaded_export_shares_its_work_and_takes_callers_from_many_threads(tmp_path):
    x = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32) / 16
    expected = np.tanh(x @ x)
    pyxla.export(pyxla.jit(lambda x: jnp.tanh(x @ x)).lower(x), tmp_path / "out", threads=3)
    (sanitized,) = run_as_program(tmp_path / "out", [x], [x], "gcc-sanitized")
    np.testing.assert_allclose(sanitized, expected, atol=1e-5)

    def call(model):
        results = np.empty((20, *x.shape), np.float32)
        assert [model.run(x, each) for each in results] == [0] * 20
        return np.abs(results - expected).max()

    models = [Loaded(tmp_path / "out") for _ in range(3)]
    assert b"pthread_create" in run("nm", "-u", tmp_path / "out" / "libmodel.so")
    with ThreadPoolExecutor(3) as callers:
        assert max(callers.map(call, models)) < 1e-5


def test_the_library_shows_only_its_entry_points_and_needs_only_libm(tmp_path):
    weights = np.arange(300, dtype=np.float32)
    pyxla.export(pyxla.jit(lambda x: jnp.sort(jnp.tan(x * weights))).lower(weights), tmp_path)
    run("make", "-C", tmp_path)
    shown = run("nm", "--dynamic", "--defined-only", tmp_path / "libmodel.so").decode()
    assert set(re.findall(r"model\w+", shown)) == {"model_arena_bytes", "model_call", "model_run"}
    needed = re.findall(r" U ([a-z]\w+)", run("nm", tmp_path / "libmodel.a").decode())
    libm = run("nm", "--dynamic", "--defined-only", run("cc", "-print-file-name=libm.so.6").decode().strip()).decode()
    assert {each for each in needed if not each.startswith(("model__", "mem"))} <= set(re.findall(r" (\w+)@", libm))
    sections = re.findall(r"(?m)^\.t?(?:data|bss) +(\d+)", run("size", "-A", tmp_path / "libmodel.a").decode())
    assert set(sections) == {"0"}
    assert ctypes.CDLL(str(tmp_path / "libmodel.so")).model_arena_bytes() % 64 == 0
