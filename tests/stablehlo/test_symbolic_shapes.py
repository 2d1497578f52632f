"""Exports with symbolic dimensions get their sizes from `inputs=`, or from the arrays that they are called on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pyxla

X, Y = np.random.default_rng(0).random((3, 4), np.float32), np.arange(8, dtype=np.float32)
SIZES = {"x": (3, 4), "params['y']": (8,)}


def function(x, params):
    rows = jax.lax.fori_loop(0, x.shape[0], lambda _, rows: 2 * rows, jnp.sort(x[1:], axis=0))
    return rows.mean(0) + jnp.arange(x.shape[1]) + params["y"].reshape(2, -1).sum(0), jnp.pad(x, 1).ravel()


@pytest.fixture(scope="module")
def exported():
    a, b = jax.export.symbolic_shape("a, b", constraints=["a >= 2"])
    x, y = jax.ShapeDtypeStruct((a, b), np.float32), jax.ShapeDtypeStruct((2 * b,), np.float32)
    return jax.export.export(jax.jit(function))(x, {"y": y})


@pytest.fixture(scope="module")
def text_file(exported, tmp_path_factory):
    path = tmp_path_factory.mktemp("symbolic") / "exported.mlir"
    path.write_text(f"The module:\n{exported.mlir_module()}\nThat is all.\n")
    return path


def assert_right(results):
    for got, expected in zip(results, function(X, {"y": Y}), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_text_is_given_its_sizes_by_name(text_file):
    module = pyxla.load(text_file, inputs=SIZES)
    assert module.argument_names == tuple(SIZES)
    assert_right(pyxla.compile(module)(X, Y))


def test_so_is_bytecode(exported, tmp_path):
    (tmp_path / "exported.bin").write_bytes(exported.mlir_module_serialized)
    assert_right(pyxla.compile(pyxla.load(tmp_path / "exported.bin", inputs=SIZES), backend="interpreter")(X, Y))


def test_a_call_on_concrete_arrays_needs_no_sizes(exported):
    assert_right(pyxla.jit(exported.call, backend="interpreter")(X, {"y": Y}))
    module = pyxla.parse(jax.jit(exported.call).lower(X, {"y": Y}).as_text())
    assert_right(pyxla.compile(module, backend="interpreter")(X, Y))


def test_a_call_that_breaks_a_constraint_names_it(exported):
    with pytest.raises(ValueError, match="constraint a >= 2"):  # JAX's own error, from tracing
        pyxla.jit(exported.call)(X[:1], {"y": Y})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": (1, 4)}, "constraint a >= 2"),
        ({"x": (3, 5)}, r"\(= 8\) and the specification '2\*b'"),
        ({"x": (3,)}, r"'x' has the dimensions \(\?, \?\), not \(3,\)"),
        ({"z": ()}, r"names 'z', but the arguments are x, params\['y'\]"),
        ({"x": (3, -1)}, "sequence of sizes"),
        ({"x": "3,4"}, "sequence of sizes"),
    ],
)
def test_a_size_that_does_not_fit_is_named(change, message, text_file):
    with pytest.raises(pyxla.ArgumentError, match=message):
        pyxla.load(text_file, inputs=SIZES | change)


def test_without_sizes_the_error_says_which_to_give(text_file):
    with pytest.raises(pyxla.UnsupportedError, match=r"inputs=\{'x': \(\?, \?\), \"params\['y'\]\": \(\?,\)\}"):
        pyxla.load(text_file)
