"""`pyxla.jit` under JAX's settings, its warnings, and forks."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pyxla

X = np.float32([0, 1])

FORK = """
import os, signal, sys, threading, numpy as np, pyxla
inside, go_on = threading.Event(), threading.Event()

@pyxla.jit
def spin(x):
    if len(x) == 2:
        inside.set()
        if sys.argv[1] == "tracing":
            go_on.wait()
    return jax.lax.fori_loop(0, 1000, lambda _, x: x + 1, x).sum()

import jax
spin.lower(np.ones(1, np.float32))
threading.Thread(target=spin, args=(np.ones(2, np.float32),)).start()
inside.wait()
while sys.argv[1] == "compiling" and "pyxla_cpu.backend" not in sys.modules:
    pass
if not os.fork():
    signal.alarm(60)
    os._exit(int(spin(np.zeros(3, np.float32)) != 3000))
go_on.set()
raise SystemExit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize(("setting", "numerator", "word"), [(jax.debug_nans, 0, "nan"), (jax.debug_infs, 1, "inf")])
def test_the_settings_for_special_values_raise_and_name_the_result(setting, numerator, word):
    ratio = pyxla.jit(lambda x: {"count": x.size, "ratio": numerator / x})
    ratio(X), ratio(X)
    with setting(True):
        assert ratio(X + 1)["count"] == 2
        with pytest.raises(FloatingPointError, match=rf"\({word}\).*'ratio'"):
            ratio(X)
    assert not np.isfinite(ratio(X)["ratio"][0])


def test_disable_jit_runs_the_python_and_still_gives_numpy_arrays():
    calls = []
    noted = pyxla.jit(lambda x: (calls.append(x), jnp.negative(x), 2.0)[1:])
    noted(X), noted(X)
    with jax.disable_jit():
        results = noted(X)
    assert len(calls) == 2 and calls[1].tolist() == [0, 1]
    assert [(type(each), each.dtype, each.tolist()) for each in results] == [
        (np.ndarray, np.float32, [0, -1]),
        (np.ndarray, np.float32, 2),
    ]


def test_no_execution_refuses_a_call():
    with jax.no_execution(True), pytest.raises(pyxla.ExecutionError, match="no_execution"):
        pyxla.jit(jnp.negative)(X)


@pytest.mark.parametrize(("flush", "expected"), [(True, 0), (False, 2.0**-130)])
def test_subnormals_are_flushed_or_kept(flush, expected):
    small = np.float32([2.0**-65])
    assert pyxla.jit(jnp.multiply, flush_subnormals=flush)(small, small) == expected
    if hasattr(jax.config, "jax_cpu_flush_subnormals"):
        jax.config.update("jax_cpu_flush_subnormals", flush)
        try:
            assert pyxla.jit(jnp.multiply)(small, small) == expected
        finally:
            jax.config.update("jax_cpu_flush_subnormals", True)


def test_an_unused_donation_warns_with_its_name():
    step = pyxla.jit(lambda state: state["used"] + state["idle"].sum(), donate_argnums=0, backend="interpreter")
    with pytest.warns(UserWarning, match=r"donated buffers were not usable.* take state\['idle'\]$"):
        step({"used": X.copy(), "idle": np.ones(8, np.float32)})


def test_a_leaf_that_is_no_array_is_named_by_its_path():
    function = pyxla.jit(lambda steps, model, *more, **named: steps, static_argnums=0)
    with pytest.raises(pyxla.ArgumentError, match=r"^model\['layers'\]\[1\] of .* is a str"):
        function(1, {"bias": X, "layers": [X, "tanh"]})
    with pytest.raises(pyxla.ArgumentError, match=r"^args\[3\] of"):
        function(1, X, X, "tanh")
    with pytest.raises(pyxla.ArgumentError, match=r"^act\[0\] of"):
        function(1, X, act=["tanh"])


def test_profile_takes_the_functions_arguments_and_spares_them():
    step = pyxla.jit(lambda state, rate: {"x": jnp.tanh(state["x"] @ state["x"]) * rate}, donate_argnums=0)
    x = np.eye(64, dtype=np.float32)
    profile = step.profile({"x": x}, rate=0.5)
    assert "dot" in str(profile) and "test_jit_settings.py" in str(profile)
    np.testing.assert_array_equal(x, np.eye(64))


@pytest.mark.parametrize("moment", ["tracing", "compiling"])
def test_a_child_forked_while_another_thread_is_at_work_can_compile(moment, tmp_path):
    environment = os.environ | {"PYXLA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", FORK, moment], env=environment).returncode == 0
