"""JAX's own jit with the switch on. Strict, so that nothing here can pass by running on XLA."""

import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental import io_callback, serialize_executable
from jax.experimental.layout import Format, Layout

import pyxla

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module", autouse=True)
def switch():
    pyxla.enable(strict=True)
    yield
    pyxla.disable()


@pytest.fixture
def log(tmp_path, monkeypatch):
    path = tmp_path / "log"
    monkeypatch.setenv("PYXLA_JAX_LOG", str(path))
    return lambda: [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def test_jitted_and_eager_code_gives_jax_arrays(log):
    def twice(x):
        return {"sum": x + x, "mean": x.mean(0)}

    result = jax.jit(twice)(X)
    assert isinstance(result["sum"], jax.Array)
    np.testing.assert_array_equal(result["sum"].at[0, 0].set(7), [[7, 2, 4], [6, 8, 10]])
    np.testing.assert_array_equal(result["mean"], X.mean(0))
    assert log()[0]["name"] == "jit_twice"
    assert len(log()) > 1 and {(each["ran_on"], each["reason"]) for each in log()} == {("pyxla", "")}


def test_programs_with_one_signature_stay_apart():
    functions = [jax.jit(lambda x, n=n: x * n) for n in range(2, 6)]
    for _ in range(2):
        assert [float(each(X)[1, 2]) for each in functions] == [10, 15, 20, 25]


def test_a_long_program_agrees_with_numpy():
    def layers(x, numpy=jnp):
        for n in range(60):
            x = numpy.tanh(x * (1 + n / 64) + 0.25)
        return x

    np.testing.assert_allclose(jax.jit(layers)(X), layers(X, np), rtol=1e-5)


def test_programs_without_arguments_results_or_elements():
    assert jax.jit(lambda: jnp.arange(3))().tolist() == [0, 1, 2]
    assert jax.jit(lambda x: None, keep_unused=True)(X) is None
    assert jax.jit(lambda x: x + 1)(np.zeros((0, 3), np.float32)).shape == (0, 3)


def test_hundreds_of_arguments():
    results = jax.jit(lambda xs: xs[::-1])([np.int32(n) for n in range(300)])
    assert [*map(int, results)] == [*range(299, -1, -1)]


def test_a_donated_argument_is_updated_in_place():
    x = jnp.zeros(1000)
    address = x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x.at[3].add(1), donate_argnums=0)(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    assert y.sum() == y[3] == 1


def test_donated_arguments_can_trade_places():
    a, b = jax.jit(lambda a, b: (b + 1, a[::-1]), donate_argnums=(0, 1))(jnp.arange(3.0), jnp.ones(3))
    assert (a.tolist(), b.tolist()) == ([2, 2, 2], [2, 1, 0])


def test_a_ref_keeps_what_is_written_to_it():
    total = jax.new_ref(jnp.zeros(3))

    @jax.jit
    def add(x):
        total[...] += x

    add(X[0]), add(X[1])
    assert total[...].tolist() == [3, 5, 7]


def test_ordered_callbacks_run_in_order():
    seen = []

    def step(total, x):
        io_callback(lambda value: seen.append(float(value)), None, total, ordered=True)
        return total + jax.pure_callback(np.square, jax.ShapeDtypeStruct((), np.float32), x), None

    total, _ = jax.jit(lambda xs: jax.lax.scan(step, 0.0, xs))(X[1])
    jax.effects_barrier()
    assert (seen, total) == ([0, 9, 25], 50)


def test_equal_programs_call_their_own_callbacks():
    def adding(n):
        return jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x) + n, x, x))

    assert [float(adding(n)(np.float32(1))) for n in range(3)] == [1, 2, 3]


def test_the_error_of_a_callback_reaches_the_caller():
    def check(x):
        if x < 0:
            raise ValueError("negative é")
        return x

    checked = jax.jit(lambda x: jax.pure_callback(check, x, x))
    with pytest.raises(Exception, match="ValueError: negative é"):
        checked(np.float32(-1)).block_until_ready()
    assert checked(np.float32(2)) == 2


def test_64_bit_mode():
    with jax.enable_x64(True):
        assert (jnp.asarray(1.0) + 2.0**-40).item() == 1 + 2.0**-40
        assert (jnp.asarray(2**40) * 3).item() == 3 * 2**40


def test_custom_layouts():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    device = jnp.asarray(x).sharding
    given, wanted = (Format(Layout(major_to_minor=order), device) for order in [(2, 0, 1), (1, 2, 0)])
    y = jax.jit(lambda x: x.cumsum(1), in_shardings=given, out_shardings=wanted)(jax.device_put(x, given))
    assert y.format.layout.major_to_minor == (1, 2, 0)
    np.testing.assert_array_equal(y, x.cumsum(1))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize("shape", [(), (3, 3)])
def test_types_under_8_bits(dtype, shape):
    x = (np.arange(np.prod(shape)) % 3 + 1).reshape(shape)
    wide, narrow = jax.jit(lambda x: (x.astype(np.float32), x.T))(x.astype(dtype))
    np.testing.assert_array_equal(wide, x)
    np.testing.assert_array_equal(np.asarray(narrow).astype(np.float32), x.T)


def test_debug_nans_raises():
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        jax.jit(lambda x: jnp.divide(x, x))(X).block_until_ready()


def test_a_compiled_function_explains_pyxlas_program():
    def chain(x):
        return (x @ x) @ (x + 1)

    x = np.ones((256, 256), np.float32)
    compiled = jax.jit(chain).lower(x).compile()
    assert compiled(x)[0, 0] == 256 * 256 * 2
    own, theirs = pyxla.compile(pyxla.jit(chain).lower(x)).memory_analysis(), compiled.memory_analysis()
    assert (theirs.temp_size_in_bytes, theirs.output_size_in_bytes) == (own.temp_size_in_bytes, x.nbytes)
    assert "dot(" in compiled.as_text()
    assert compiled.cost_analysis()["flops"] >= 2 * 2 * 256**3


def test_a_serialized_executable_works_while_its_program_lives():
    compiled = jax.jit(lambda x: x * 3).lower(X).compile()
    saved = serialize_executable.serialize(compiled)
    assert serialize_executable.deserialize_and_load(*saved)(X)[1, 2] == 15
    del compiled
    jax.clear_caches(), gc.collect()
    with pytest.raises(Exception, match="compile it again"):
        serialize_executable.deserialize_and_load(*saved)(X)


def test_threads_compile_and_call_at_once():
    shared, barrier = jax.jit(lambda x: jnp.cumsum(x @ x, 0)[-1, 0]), threading.Barrier(4)

    def work(n):
        barrier.wait()
        x = np.full((96, 96), n, np.float32)
        return {float(shared(x)) for _ in range(30)}, float(jax.jit(lambda x: x[0, 0] + n)(x))

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(work, range(4))] == [({96.0 * 96 * n * n}, 2 * n) for n in range(4)]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of loaded files")
def test_a_dropped_program_is_unloaded():
    def loaded():
        gc.collect()
        return {line.split()[5] for line in Path("/proc/self/maps").read_text().splitlines() if "/pyxla-" in line}

    before = loaded()
    function = jax.jit(lambda x: jax.lax.fori_loop(0, 1000, lambda _, x: jnp.sin(x) * 1.25, x))
    function(X).block_until_ready()
    (own,) = loaded() - before
    del function
    jax.clear_caches()
    assert own not in loaded()


def test_strict_refuses_another_librarys_handler():
    with pytest.raises(pyxla.UnsupportedError, match="a_strangers_kernel"):
        jax.ffi.ffi_call("a_strangers_kernel", X)(X)


@pytest.mark.parametrize("options", [{"thread": 1}, {"threads": 0}, {"target": "vax"}])
def test_a_wrong_option_is_refused(options):
    with pytest.raises(pyxla.ArgumentError):
        pyxla.enable(**options)
