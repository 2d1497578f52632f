"""Whole scripts, each in a process of its own, with the switch set in the environment."""

import json
import os
import pty
import subprocess
import sys
import textwrap

import pytest

HEAD = "import jax, jax.numpy as jnp, numpy as np\n"
DEVICES = """
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
P, x = jax.P, np.arange(32, dtype=np.float32).reshape(4, 8)
"""


@pytest.fixture
def run(tmp_path):
    def run(*parts, stderr=subprocess.PIPE, **settings):
        script, log = tmp_path / "script.py", tmp_path / "log"
        script.write_text(HEAD + "".join(map(textwrap.dedent, parts)))
        log.write_text("")
        environment = os.environ | {"PYXLA_JAX": "strict", "PYXLA_JAX_LOG": str(log), "JAX_PLATFORMS": "cpu"} | settings
        done = subprocess.run(
            [sys.executable, script], env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
        )
        done.programs = [json.loads(line) for line in log.read_text().splitlines()]
        return done

    return run


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return done


def test_unless_it_is_set_pyxla_is_not_even_imported(run):
    done = succeeded(run("jnp.ones(2) + 1\nimport sys\nassert 'pyxla' not in sys.modules", PYXLA_JAX="0"))
    assert not done.programs


def test_a_wrong_setting_warns(run):
    done = succeeded(run("jnp.ones(2)", PYXLA_JAX="on"))
    assert "PYXLA_JAX must be 0, 1 or strict" in done.stderr and not done.programs


def test_disable_overrides_the_environment_and_forgets_programs(run):
    script = """
        import pyxla
        pyxla.disable()
        double = jax.jit(lambda x: x * 2)
        for change in pyxla.enable, pyxla.disable, pyxla.enable, print:
            assert int(double(1)) == 2
            change()
    """
    assert len(succeeded(run(script)).programs) == 2


def test_cold_and_warm_runs_give_the_same_bits_beside_jaxs_own_cache(run, tmp_path):
    script = """
        x = jax.random.normal(jax.random.key(0), (300, 7))
        y = jax.lax.scan(lambda c, row: (jnp.sin(c @ row + c * 3), c), x[0], x)[1]
        print(np.asarray(jnp.exp(y).mean(0)).tolist())
    """
    caches = {"PYXLA_CACHE_DIR": str(tmp_path / "ours"), "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "theirs")}
    caches["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    cold, warm, stock = (succeeded(run(script, PYXLA_JAX=each, **caches)) for each in ("strict", "strict", ""))
    assert cold.stdout == warm.stdout and stock.stdout
    assert [{each["cached"] for each in done.programs} for done in (cold, warm)] == [{False}, {True}]


def test_mapped_functions_run_on_each_device(run):
    script = """
        assert np.array_equal(jax.pmap(lambda row: row.cumsum())(x), x.cumsum(1))

        def body(block, scale):
            number = lambda _, n: n + 10 * jax.lax.axis_index("a") + jax.lax.axis_index("b")
            return block * scale + jax.lax.fori_loop(0, scale, number, block[0, 0] * 0), scale

        mapped = jax.shard_map(body, mesh=mesh, in_specs=(P("a", "b"), P()), out_specs=(P("a", "b"), P()))
        shards = jax.device_put(x, jax.NamedSharding(mesh, P("a", "b")))
        y, scale = jax.jit(mapped, donate_argnums=0)(shards, 2)
        assert np.array_equal(y, 2 * x + np.kron([[0, 2], [20, 22]], np.ones((2, 4)))) and np.asarray(scale) == 2
        assert y.sharding.spec == P("a", "b") and shards.is_deleted()

        seen = []
        jax.pmap(lambda row: jax.debug.callback(lambda value: seen.append(float(value)), row[0]))(x)
        jax.effects_barrier()
        assert sorted(seen) == [0, 8, 16, 24]

        everywhere = jax.device_put(x, jax.NamedSharding(mesh, P())) + 1
        assert np.array_equal(everywhere, x + 1) and len(everywhere.devices()) == 4
    """
    assert {each["ran_on"] for each in succeeded(run(DEVICES, script)).programs} == {"pyxla"}


def test_what_needs_several_devices_together_goes_to_xla_with_one_warning_a_reason(run):
    script = """
        for scale in 1, 2:
            sums = jax.pmap(lambda y: jax.lax.psum(y * scale, "i"), "i")(x)
            assert np.array_equal(np.asarray(sums)[0], x.sum(0) * scale)
            assert np.asarray((jax.device_put(x, jax.NamedSharding(mesh, P("a"))) * scale).sum()) == x.sum() * scale
    """
    done = succeeded(run(DEVICES, script, PYXLA_JAX="1"))
    reasons = sorted({each["reason"] for each in done.programs if each["ran_on"] == "xla"})
    assert len(reasons) == done.stderr.count("RuntimeWarning: pyxla leaves") == 2
    assert "partition" in reasons[0] and "collective" in reasons[1]
    assert "UnsupportedError: it has a collective" in run(DEVICES, script).stderr


def test_a_jax_whose_private_parts_have_moved(run):
    script = """
        from jax._src.lib import _jax
        del _jax.mlir.mlir_module_to_xla_computation
        print(jnp.arange(3) + 1)
    """
    lenient, strict = succeeded(run(script, PYXLA_JAX="1")), run(script)
    assert lenient.stdout == "[1 2 3]\n" and lenient.stderr.count("pyxla cannot run under jax") == 1
    assert strict.returncode and "UnsupportedError: pyxla cannot run under jax" in strict.stderr


def test_the_report_counts_calls_and_explains_a_named_program(run):
    script = """
        @jax.jit
        def step(x):
            return jnp.tanh(x @ x)

        for _ in range(7):
            step(np.eye(64, dtype=np.float32)).block_until_ready()
    """
    lines = succeeded(run(script, PYXLA_JAX_REPORT="step,typo")).stderr.splitlines()
    programs, _, calls, _, ran_on, name = lines[2].split()
    assert (programs, calls, ran_on, name) == ("1", "7", "pyxla", "jit_step")
    assert any(line.split()[2:3] == ["7"] and line.endswith("script.py:5") for line in lines)
    assert "the memory of jit_step" in lines and lines[-1] == "no program was named typo"


def test_a_long_compile_shows_progress_on_a_terminal(run, tmp_path):
    slow = tmp_path / "slow-cc"
    slow.write_text('#!/bin/sh\nsleep 0.7\nexec cc "$@"\n')
    slow.chmod(0o755)
    reader, terminal = pty.openpty()
    script = "def spin(x): return jax.lax.fori_loop(0, 1000, lambda _, x: jnp.sin(x), x)\njax.jit(spin)(1.0)"
    succeeded(run(script, stderr=terminal, CC=str(slow)))
    os.set_blocking(reader, False)
    assert b"pyxla compiles 'jit_spin'" in os.read(reader, 10_000)
