"""Weights that are bound at run time."""

import struct
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import SANITIZERS, STRICT, Loaded, macros, run

import pyxla
from pyxla.ir import Variable

X = np.linspace(-1, 1, 90, dtype=np.float32).reshape(3, 30)


def network(seed, activation=jnp.tanh):
    """It has arrays that are large, small enough to be written into a kernel, and of one element."""
    noise = np.random.default_rng(seed)
    w, b, v, c = (noise.normal(size=shape).astype(np.float32) for shape in [(30, 20), 20, (20, 1), 1])
    return lambda x: activation(x @ w + b) @ v + c


def exported(function, folder, **options):
    """The weights file, mapped."""
    pyxla.export(pyxla.jit(function).lower(X), folder, weights="file", **options)
    return np.memmap(folder / f"{options.get('name', 'model')}.weights", np.uint8, "r")


def output(model):
    result = np.empty((3, 1), np.float32)
    assert model.run(X, result) == 0
    return result


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    exported(network(0), folder)
    return folder


@pytest.fixture
def weights(folder):
    return np.memmap(folder / "model.weights", np.uint8, "c")


def test_the_file_starts_as_the_manual_says(folder, weights):
    assert struct.unpack_from("<8sIIQ", weights) == (b"PYXLAWTS", 1, 64, weights.size)
    assert macros(folder / "model.h")["MODEL_WEIGHTS_FILE_BYTES"] == weights.size


def test_a_retrained_model_needs_no_new_build(folder, weights, tmp_path):
    model, retrained = Loaded(folder), exported(network(1), tmp_path)
    for seed, file in (0, weights), (1, retrained):
        assert model.bind(file) == 0
        np.testing.assert_allclose(output(model), network(seed)(X), atol=1e-4)


def test_wrong_weights_are_refused_and_the_right_ones_kept(folder, weights, tmp_path):
    model, status = Loaded(folder), macros(folder / "model.h")
    assert model.run(X, np.empty((3, 1), np.float32)) == status["MODEL_UNBOUND"]
    assert model.bind(weights) == 0
    others = exported(network(0, jnp.sin), tmp_path / "sine"), exported(network(0), tmp_path / "named", name="other")
    assert [(each.size, model.bind(each)) for each in others] == [(weights.size, status["MODEL_OTHER_WEIGHTS"])] * 2
    for size in 0, 63, weights.size - 1:
        assert model.bind(weights, size) == status["MODEL_BAD_WEIGHTS"]
    assert model.bind(weights[1:], weights.size) == status["MODEL_BAD_WEIGHTS"]
    for position in 0, 8, 16:  # the magic, the format's version and the file's size
        damaged = np.memmap(folder / "model.weights", np.uint8, "c")
        damaged[position] += 1
        assert model.bind(damaged) == status["MODEL_BAD_WEIGHTS"]
    np.testing.assert_allclose(output(model), network(0)(X), atol=1e-4)


@pytest.mark.parametrize("has_variable", [False, True])
def test_the_example_loads_the_file(has_variable, tmp_path):
    module = pyxla.jit(lambda x, total: (x + total, total + 1)).lower(np.float32(0), np.float32(0))
    variables = (Variable("total", pyxla.Literal.of(np.float32(5))),) * has_variable
    pyxla.export(replace(module, variables=variables), tmp_path, weights="file")
    run("make", "-C", tmp_path, f"CFLAGS={' '.join(STRICT + SANITIZERS)}", "example")
    assert run("./model_example", cwd=tmp_path).splitlines()[0] == b"result_0[0] = %d" % (5 * has_variable)
