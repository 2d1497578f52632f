"""What JAX prints, in each form, must compute what JAX computes."""

import io
import struct
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pyxla
from pyxla.formats import stablehlo
from pyxla.ir import Alias, ops, verify

random = np.random.default_rng(0)
X = random.uniform(0.1, 0.9, (4, 4)).astype(np.float32)
TABLE = random.normal(size=(30, 4)).astype(np.float32)
IMAGE = random.normal(size=(2, 4, 6, 5)).astype(np.float32)


@partial(lax.composite, name="test.scale")
def scale(x, *, by):
    return x * by


def control_flow(x):
    total = lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] @ x), (0, x))[1]
    branches = [lambda y: y + x, lambda y: y * total, lambda y: lax.cond(y[0, 0] > 0, jnp.sin, lambda z: z + x, y)]
    return lax.switch(jnp.argmax(x) % 3, branches, x), lax.scan(lambda c, row: (c + row, c), x[0], x), scale(x, by=2.0)


def movement(x):
    padded = lax.pad(x, 7.0, [(1, -1, 1), (0, 2, 0)])
    spread = lax.broadcast_in_dim(x[:1], (3, 2, 4), (0, 2))
    index = jnp.argmin(x, axis=0)
    window = lax.dynamic_update_slice(x, lax.dynamic_slice(x, index[:2], (2, 2)), index[2:])
    picked = jax.vmap(lambda row, i: row[i])(x, index)
    return padded[::2, ::-1].T, spread, window, picked, x.at[index].add(x), jnp.concatenate([x, TABLE])


def windows(x):
    pool = partial(lax.reduce_window, init_value=-np.inf, computation=lax.max, padding="SAME")
    pool = partial(pool, window_dimensions=(2, 3), window_strides=(2, 1))
    convolve = partial(lax.conv_general_dilated, window_strides=(2, 1), padding=[(1, 0), (0, 2)], rhs_dilation=(1, 2))
    convolved = jax.value_and_grad(lambda image: convolve(image, x.reshape(2, 2, 2, 2), feature_group_count=2).sum())
    return jax.grad(lambda y: pool(y).sum())(x), jnp.cumsum(x, 1), convolved(IMAGE * x[0, 0])


def algorithms(x):
    bits = lax.rng_bit_generator(jnp.arange(4, dtype="uint32"), (3,), algorithm=lax.RandomAlgorithm.RNG_PHILOX)
    product = jnp.einsum("bij,bjk->bik", x.reshape(2, 2, 4), x.reshape(2, 4, 2), precision="highest")
    ordered = jnp.argsort(x, 0), lax.top_k(x, 2), lax.approx_max_k(x, 2)
    return bits, product, ordered, jnp.fft.rfft(x), lax.reduce_precision(x, 5, 2), lax.optimization_barrier((x, x))


def functions(x):
    z = lax.complex(x, -x.T)
    unary = lax.erf, lax.erfc, lax.erf_inv, lax.asin, lax.atan, lax.sinh, lax.square, lax.bessel_i1e, lax.exp2
    binary = lax.polygamma(jnp.round(3 * x), x), lax.zeta(x + 1, x), lax.nextafter(x, x.T)
    return [each(x) for each in unary], binary, lax.square(z), lax.conj(z), jnp.log2(x)


def constants(x):
    flags, nibbles = np.arange(130) % 3 == 0, (np.arange(130) % 16 - 8).astype(jnp.int4)
    return flags, nibbles, TABLE.astype(jnp.bfloat16), np.array([np.nan, -np.inf, 1j], np.complex64), np.zeros((2, 0))


def sharded(x):
    mesh, rows = jax.make_mesh((1,), ("i",), (jax.sharding.AxisType.Auto,)), jax.P("i")
    x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, rows))
    return jax.shard_map(lambda y: y * 2, mesh=mesh, in_specs=rows, out_specs=rows)(x)


def assert_computes(module, function, *arguments):
    actual = jax.tree.leaves(pyxla.compile(verify(module), backend="interpreter")(*arguments))
    for ours, theirs in zip(actual, jax.tree.leaves(jax.jit(function)(*arguments)), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.astype(complex), np.asarray(theirs).astype(complex), 2e-5, 1e-5, strict=True)


def lower(function, *arguments, **options):
    return jax.jit(function, keep_unused=True, **options).lower(*arguments)


def texts(lowered):
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return lowered.as_text(), lowered.as_text(debug_info=True), generic


@pytest.mark.parametrize("function", [control_flow, movement, windows, algorithms, functions, constants, sharded])
def test_pretty_and_generic_text(function):
    for text in texts(lower(function, X)):
        assert stablehlo.looks_like_stablehlo(text)
        assert_computes(stablehlo.read_text(text), function, X)


def test_ragged_dot_and_its_gradients():
    def function(x, weights):
        return jax.value_and_grad(lambda *xs: (lax.ragged_dot(*xs, np.int32([1, 0, 2])) ** 2).sum(), (0, 1))(x, weights)

    weights = TABLE[:12].reshape(3, 4, 4)
    text = jax.jit(function).trace(X, weights).lower(lowering_platforms=("tpu",)).as_text()
    assert "chlo.ragged_dot" in text
    assert_computes(stablehlo.read_text(text), function, X, weights)


def test_names_donations_and_source_lines_are_kept():
    def step(state, rate):
        return {"loss": rate, "w": lax.sin(state["w"])}

    for text in texts(lower(step, {"w": X}, 0.5, donate_argnums=0))[1:]:
        module = stablehlo.read_text(text)
        assert module.argument_names == ("state['w']", "rate")
        assert module.result_names == ("result['loss']", "result['w']")
        assert module.aliases == (Alias(0, output=(1,)),)
        (sine,) = [each for each in module.entry.instructions if each.opcode == "sine"]
        assert sine.metadata.source == f"{__file__}:{step.__code__.co_firstlineno + 1}"
        assert sine.metadata.op_name == "jit(step)/sin"


def test_a_custom_call_has_the_config_that_hlo_text_shows():
    lowered = lower(jnp.linalg.eigh, X)
    for text in texts(lowered):
        instructions = [each for part in stablehlo.read_text(text).computations for each in part.instructions]
        (call,) = [each.op for each in instructions if isinstance(each.op, ops.CustomCall)]
        assert f"backend_config={call.config}\n" in lowered.as_text("hlo").replace(", metadata", "\n")
        assert call.aliases == (((0,), 0, ()),)


def as_exported(bytecode):
    """A FlatBuffers table that holds only field 13, as `Exported.serialize` places it."""
    offsets = struct.pack("<16H", 32, 8, *[0] * 13, 4)
    return struct.pack("<I", 36) + offsets + struct.pack("<iII", 32, 4, len(bytecode)) + bytecode


def test_bytecode_and_exported_files():
    def function(x):
        return lax.erf(x), lax.top_k(x, 2), lax.acosh(x + 1), control_flow(x)

    portable = jax.export.export(jax.jit(function))(X).mlir_module_serialized
    plain = io.BytesIO()
    lower(function, X).compiler_ir().operation.write_bytecode(plain)
    for data in plain.getvalue(), as_exported(portable):
        assert stablehlo.looks_like_bytecode(data)
        assert_computes(stablehlo.read_bytecode(data), function, X)
    with pytest.raises(pyxla.ParseError, match=r"cut\.bc: .* damaged"):
        stablehlo.read_bytecode(portable[:200], file="cut.bc")


def test_bytecode_without_jaxlib_says_what_to_install(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(pyxla.UnsupportedError, match="install pyxla with its `jax` extra"):
        stablehlo.read_bytecode(b"ML\xefR")


def test_symbolic_shapes_are_refused():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.float32)
    with pytest.raises(pyxla.UnsupportedError, match="static shapes"):
        stablehlo.read_text(jax.export.export(jax.jit(jnp.sin))(spec).mlir_module())
