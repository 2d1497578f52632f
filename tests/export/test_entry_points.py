"""Several entry points in one library, over one set of weights and variables."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import STRICT, Loaded, macros, run

import pyxla
from pyxla.cli import main
from pyxla.ir import Variable

W = np.random.default_rng(0).normal(size=(200, 200)).astype(np.float32) / 16
VECTOR = np.arange(4, dtype=np.float32)


def rows(count):
    return np.linspace(-1, 1, count * 200, dtype=np.float32).reshape(count, 200)


def test_weights_are_stored_once_whatever_form_each_entry_point_wants(tmp_path):
    functions = {
        "one": (lambda x: jnp.tanh(x @ W), 1),
        "many": (lambda x: jnp.tanh(x @ W), 40),
        "back": (lambda x: x @ W.T, 8),
        "looped": (lambda x: jax.lax.fori_loop(0, 50, lambda _, x: 0.5 * jnp.sin(x @ W.T) + 0.1, x), 8),
    }
    modules = {entry: pyxla.jit(function).lower(rows(count)) for entry, (function, count) in functions.items()}
    pyxla.export(modules, tmp_path)
    model = Loaded(tmp_path)
    for entry, (function, count) in functions.items():
        result = np.empty_like(rows(count))
        assert model.run(rows(count), result, entry=entry) == 0
        np.testing.assert_allclose(result, function(rows(count)), atol=1e-5)
    read_only = re.search(r"\.rodata +(\d+)", run("size", "-A", tmp_path / "libmodel.so").decode())
    assert W.nbytes <= int(read_only[1]) < 1.1 * W.nbytes
    assert macros(tmp_path / "model.h").items() >= {"MODEL_MANY_X_DIM0": 40, "MODEL_ONE_ARG_COUNT": 1}.items()


def test_equal_kernels_are_stored_once(tmp_path):
    module = pyxla.jit(lambda x: jnp.sort(jnp.tanh(x @ x.T))).lower(rows(30))

    def kernels(folder):
        text = "".join(each.read_text() for each in folder.glob("*.c"))
        return re.findall(r"int model__(?:kernel|call)\d+\(.*\{", text)

    pyxla.export(module, tmp_path / "one")
    pyxla.export({"a": module, "b": module}, tmp_path / "two")
    assert kernels(tmp_path / "one")
    assert sorted(kernels(tmp_path / "two")) == sorted(kernels(tmp_path / "one"))


def counter(function, initial=VECTOR):
    return replace(pyxla.jit(function).lower(VECTOR, VECTOR), variables=(Variable("total", pyxla.Literal.of(initial)),))


def test_entry_points_share_variables_and_have_their_own_donations(tmp_path):
    modules = {"add": counter(lambda x, total: (-x, total + x)), "read": counter(lambda x, total: (x * total, total))}
    pyxla.export(modules, tmp_path, donate_argnums={"add": 0})
    model, x, result = Loaded(tmp_path), np.ones(4, np.float32), np.empty(4, np.float32)
    model.function("init")(model.arena.ctypes)
    assert model.run(x, x, entry="add") == model.run(x, result, entry="read") == 0
    np.testing.assert_array_equal(result, -(VECTOR + 1))
    assert model.run(x, x, entry="read") == -2


def test_names_of_entry_points_and_arrays_never_make_the_same_macro(tmp_path):
    first, second = pyxla.jit(lambda b_x: -b_x).lower(VECTOR), pyxla.jit(lambda x: -x).lower(VECTOR[:2])
    pyxla.export({"a": first, "a_b": second, "int": second, "main": second}, tmp_path)
    run("make", "-C", tmp_path, f"CFLAGS={' '.join(STRICT)}", "example")
    assert run(tmp_path / "model_example").decode().splitlines()[1] == "a_b: result[0] = -0"


def test_mistakes_are_named_before_anything_is_written(tmp_path):
    plain, add = pyxla.jit(jnp.negative).lower(VECTOR), lambda x, total: (x, total + x)
    for modules, options, message in [
        ({}, {}, "at least one"),
        ({"a": "text"}, {}, "takes a pyxla.Module"),
        ({"": plain}, {}, "entry point ''"),
        ({"a b": plain}, {}, "entry point 'a b'"),
        ({"a": plain, "A": plain}, {}, "same macros"),
        ({"a": plain}, {"donate_argnums": 0}, r"as in \{'a': \(0,\)\}"),
        ({"a": plain}, {"donate_argnums": {"b": 0}}, "names 'b'"),
        ({"a": counter(add), "b": counter(add, VECTOR + 1)}, {}, "variable 'total' another"),
        ({"a": plain}, {"backend": "mpi"}, "one module at a time"),
    ]:
        with pytest.raises(pyxla.Error, match=message):
            pyxla.export(modules, tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_the_command_line_gives_each_entry_point_its_own_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "doubling.py").write_text("def twice(x): return 2 * x")
    models = ["short=doubling.py:twice", "long=doubling.py:twice"]
    flags = ["--shapes", "short:f32[2]", "long:f32[9]", "--donate", "long:0", "--weights", "file", "--assume-finite"]
    assert main(["export", *models, "out", *flags]) == 0
    assert macros(tmp_path / "out/model.h").items() >= {"MODEL_SHORT_X_SIZE": 2, "MODEL_LONG_X_SIZE": 9}.items()
    assert (tmp_path / "out/model.h").read_text().count("may also be") == 1
    assert (tmp_path / "out/model.weights").exists()
    assert main(["export", "doubling.py:twice", "doubling.py:twice", "out"]) == 1
    assert "ENTRY=doubling.py:twice" in capsys.readouterr().err
