"""One program with included weights, a routine and threads, built for Windows, macOS and WebAssembly."""

import sys

import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import STRICT, require, run, run_as_program

import pyxla
from pyxla_cpu.targets import runnable_targets

W = np.random.default_rng(0).normal(size=(520, 520)).astype(np.float32) / 23  # too long to be spelled out in C
X = np.linspace(-1, 1, 40 * 520, dtype=np.float32).reshape(40, 520)


def function(x):
    return jnp.sort(jnp.tanh(x @ W))


@pytest.fixture(scope="module")
def module():
    return pyxla.jit(function).lower(X)


@pytest.mark.parametrize(
    ("machine", "target", "threads"), [("windows", "portable", 1), ("windows-avx2", "avx2", 3), ("wasm", "wasm", 1)]
)
def test_it_runs(machine, target, threads, module, tmp_path):
    if target == "avx2" and target not in [each.name for each in runnable_targets()]:
        pytest.skip("this processor has no AVX2")
    pyxla.export(module, tmp_path / "a folder", target=target, threads=threads)
    (result,) = run_as_program(tmp_path / "a folder", [X], [X], machine)
    np.testing.assert_allclose(result, function(X), atol=1e-5)


def test_the_makefile_builds_a_dll(module, tmp_path):
    require("x86_64-w64-mingw32-gcc")
    pyxla.export(module, tmp_path, threads=2)
    run("make", "-C", tmp_path, "CC=x86_64-w64-mingw32-gcc", "AR=x86_64-w64-mingw32-ar", "CFLAGS=-O0")
    tables = run("x86_64-w64-mingw32-objdump", "-p", tmp_path / "libmodel.dll").decode()
    assert "model_run" in tables
    assert "pthread" not in tables


def stored_weights(folder):
    """The bytes that the assembler is to include: the elements of W, in the order of the microkernel's panels."""
    stored = (folder / "model_weights.c.bin").read_bytes()
    np.testing.assert_array_equal(np.sort(np.frombuffer(stored, W.dtype)), np.sort(W, axis=None))
    return stored


def test_it_links_for_macos(module, tmp_path):
    pytest.importorskip("ziglang")
    pyxla.export(module, tmp_path, target="neon", threads=2)
    sources = *tmp_path.glob("*.c"), tmp_path / "example/model_main.c"
    run(
        sys.executable,
        "-m",
        "ziglang",
        "cc",
        "-target",
        "aarch64-macos",
        *STRICT,
        *sources,
        "-o",
        tmp_path / "example.out",
    )
    assert stored_weights(tmp_path) in (tmp_path / "example.out").read_bytes()


@pytest.mark.parametrize("triple", ["wasm32", "arm64-apple-macos", "x86_64-w64-windows-gnu"])
def test_the_assembler_includes_weights_where_c_cannot(triple, module, tmp_path):
    require("clang")
    pyxla.export(module, tmp_path)
    source, built = tmp_path / "model_weights.c", tmp_path / "weights.o"
    run("clang", f"--target={triple}", "-ffreestanding", *STRICT, "-c", source, "-o", built)
    assert stored_weights(tmp_path) in built.read_bytes()
