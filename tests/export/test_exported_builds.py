"""Exported folders in the builds that people have: make, CMake, C++, and firmware."""

import functools
import re
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import STRICT, Loaded, require, run, run_as_program

import pyxla

ROOT = Path(__file__).parents[2]
TABLE = np.arange(300_000, dtype=np.float32)  # too long to be spelled out in C


def lookup(scale):
    """Has a routine, weights in a file of their own, and a kernel that threads share."""
    return pyxla.jit(lambda index: jnp.sort(scale * (TABLE + index))[index + 7]).lower(np.int32(0))


def test_a_model_with_100_megabytes_of_weights(tmp_path):
    noise = np.random.default_rng(0)
    layers = [(noise.random((1024, 1024), np.float32) - 0.5) / 8 for _ in range(25)]
    x, result = noise.random((2, 1024), np.float32), np.empty((2, 1024), np.float32)
    pyxla.export(pyxla.jit(lambda x: functools.reduce(lambda x, w: jnp.tanh(x @ w), layers, x)).lower(x), tmp_path)
    assert sum(each.stat().st_size for each in tmp_path.glob("*.c")) < 1 << 20
    assert Loaded(tmp_path).run(x, result) == 0
    np.testing.assert_allclose(result, functools.reduce(lambda x, w: np.tanh(x @ w), layers, x), atol=1e-4)
    read_only = re.search(r"\.rodata +(\d+)", run("size", "-A", tmp_path / "libmodel.so").decode())
    assert int(read_only[1]) >= 100 << 20
    for each in tmp_path.glob("*.*"):
        each.unlink()


@pytest.mark.parametrize("machine", ["clang", "aarch64", "i686"])
def test_large_weights_are_found_from_any_directory(machine, tmp_path):
    pyxla.export(pyxla.jit(lambda index: jnp.asarray(TABLE)[index]).lower(np.int32(0)), tmp_path / "a folder")
    assert run_as_program(tmp_path / "a folder", [np.int32(299_998)], [np.float32(0)], machine) == [299_998]


def test_two_models_share_a_folder_and_a_cplusplus_program(tmp_path):
    require("g++")
    for name, scale in ("left", 2), ("right", 3):
        pyxla.export(lookup(scale), tmp_path, name=name, threads=2)
    run("make", "-C", tmp_path, f"CFLAGS={' '.join(STRICT)}", "libleft.a", "libright.a")
    (tmp_path / "both.cc").write_text("""
        #include <cstdio>
        #include "left.h"
        #include "right.h"
        alignas(64) static char one[LEFT_ARENA_BYTES], other[RIGHT_ARENA_BYTES];
        int main() {
            int32_t index = 1;
            float a, b;
            if (left_run(one, &index, &a) || right_run(other, &index, &b)) return 1;
            std::printf("%g %g", a, b);
        }""")
    libraries = "-Wl,--whole-archive", "libleft.a", "libright.a", "-Wl,--no-whole-archive", "-pthread"
    run("g++", *STRICT, "-pedantic", "both.cc", *libraries, "-o", "both", cwd=tmp_path)
    assert run(tmp_path / "both") == b"18 27"


@pytest.mark.parametrize("name", ["MODEL", "OWN", "example"])
def test_a_name_does_not_clash_with_the_makefiles_own(name, tmp_path):
    pyxla.export(pyxla.jit(jnp.cosh).lower(np.float32(0)), tmp_path, name=name)
    run("make", "-C", tmp_path, "example")
    assert run(tmp_path / f"{name}_example") == b"result[0] = 1\n"


def test_cmake_builds_the_example(tmp_path):
    require("cmake")
    pyxla.export(lookup(2), tmp_path / "a folder", threads=2)
    rewriting = f"-DCMAKE_C_FLAGS=-ffile-prefix-map={tmp_path}=."
    run("cmake", "-S", tmp_path / "a folder", "-B", tmp_path / "build", rewriting)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "model_example") == b"result[0] = 14\n"


def test_a_cmake_project_takes_the_folder_in(tmp_path):
    require("cmake")
    pyxla.export(pyxla.jit(jnp.cosh).lower(np.float32(0)), tmp_path / "exported", name="m")
    (tmp_path / "app.c").write_text((tmp_path / "exported/example/m_main.c").read_text().replace("../m.h", "m.h"))
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.13)
        project(app C)
        add_subdirectory(exported)
        add_executable(app app.c)
        target_link_libraries(app m)
        """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build" / "app") == b"result[0] = 1\n"


def test_the_cortex_m_examples_agree_with_jax(tmp_path):
    require("arm-none-eabi-gcc", "qemu-system-arm")
    output = run("make", "-C", ROOT / "examples/cortex_m", f"BUILD={tmp_path}", f"PYTHON={sys.executable}").decode()
    assert re.search(r"\d+ bytes of flash and \d+ bytes of RAM", output)
    assert float(re.search(r"difference from JAX: (\S+)", output)[1]) < 1e-4
    assert "the scores are exactly JAX's" in output


def test_the_snippets_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/export.md").read_text()
    python, c, shell, output = (re.search(rf"```{x}\n(.*?)```", page, re.S)[1] for x in ("python", "c", "sh", "text"))
    exec(python, {})
    Path("main.c").write_text(c)
    assert run("sh", "-ec", shell).decode().endswith(output)
