"""Each C compiler gets the flags that it understands."""

import contextlib
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hatch_build
import pyxla
from pyxla_cpu.build import installed, standby, toolchain
from pyxla_cpu.targets import TARGETS


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Has a script with the given name stand in for the compiler, and gives the arguments of each of its runs."""

    def record(name, *words, target="avx512"):
        script, log = tmp_path / name, tmp_path / "log"
        no_standby = 'case "$*" in */dev/fd/*) exit 1; esac'
        script.write_text(f'#!/bin/sh\n{no_standby}\necho "$@" >> "{log}"\ntouch program.o program.so\n')
        script.chmod(0o700)
        monkeypatch.setenv("CC", " ".join([str(script), *words]))
        compiler = toolchain.find_compiler()
        build = toolchain.Build(compiler, 1)
        build.compile(toolchain.Source("", compiler.flags(TARGETS[target])))
        build.link("f", ["-lmine"])
        return [line.split() for line in log.read_text().splitlines()]

    return record


@pytest.mark.parametrize(("name", "is_gcc"), [("gcc", True), ("x86_64-linux-gnu-gcc-12", True), ("clang", False)])
def test_only_gcc_is_given_its_own_options(commands, name, is_gcc):
    compiling, linking = commands(name)
    assert ("-fno-tree-pta" in compiling) == is_gcc
    assert "-march=skylake-avx512" in compiling
    assert linking.index("-lmine") < linking.index("-lm")


def test_zig_is_told_the_target_in_its_own_words_and_builds_no_c_runtime(commands):
    compiling, linking = commands("zig", "cc")
    assert "-march=skylake_avx512" in compiling
    assert {"-nostdlib", "-lmine"} <= set(linking)
    assert "-lm" not in linking


@pytest.mark.parametrize("target", ["sse", "portable", "avx2"])
def test_zig_never_takes_the_instructions_of_this_machine_for_granted(commands, target):
    compiling, _ = commands("zig", "cc", target=target)
    assert [each for each in compiling if each.startswith(("-mcpu", "-march"))] == [
        "-march=haswell" if target == "avx2" else "-mcpu=baseline"
    ]


def test_nor_does_a_wheel_that_zig_builds(monkeypatch):
    assert hatch_build.compiler_setting("zig cc") == ["CC=zig cc -mcpu=baseline"]
    assert hatch_build.compiler_setting("gcc") == []
    monkeypatch.setattr(hatch_build, "_HAS_COMPILER", False)
    assert hatch_build.compiler_setting(None)[0].endswith("ziglang cc -mcpu=baseline")


def test_a_compiler_named_by_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.symlink(shutil.which("cc"), "mine")
    monkeypatch.setenv("CC", "./mine")
    assert pyxla.compile(pyxla.parse("ENTRY e { x = f32[] parameter(0) \n ROOT y = add(x, x) }"))(np.float32(1)) == 2


def test_a_routine_is_compiled_once_for_all_sizes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(toolchain, "INSTALLED_ROUTINES", tmp_path / "none")
    shared, compile_ = [], toolchain.Build._compile
    monkeypatch.setattr(
        toolchain.Build, "_compile", lambda *given: shared.append(given[1].is_routine) or compile_(*given)
    )
    for side in 50, 70:
        text = f"ENTRY e {{ x = f32[{side},{side}] parameter(0) \n ROOT y = cholesky(x), lower=true }}"
        factor = pyxla.compile(pyxla.parse(text))(4 * np.eye(side, dtype=np.float32))
        np.testing.assert_array_equal(np.tril(factor), 2 * np.eye(side))
    assert len([*filter(None, shared)]) == 1


def test_a_named_compiler_installs_no_routines(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -fsanitize=address")
    monkeypatch.setattr(installed, "INSTALLED_ROUTINES", tmp_path / "objects")
    installed.install()
    assert not (tmp_path / "objects").exists()


def test_installed_routines_are_not_compiled_again_and_give_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    for module in toolchain, installed:
        monkeypatch.setattr(module, "INSTALLED_ROUTINES", tmp_path / "objects")
    wanted = [each for each in installed.common_routines() if "f32" in each[0] and "cholesky" in each[0]]
    monkeypatch.setattr(installed, "common_routines", lambda: wanted)
    module = pyxla.parse("""
        ENTRY e {
          x = f32[96,96] parameter(0)
          square = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
          ROOT y = cholesky(square), lower=true
        }""")
    x = np.cov(np.random.default_rng(0).normal(size=(96, 400))).astype(np.float32)
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path / "first"))
    expected = pyxla.compile(module)(x)
    installed.install()

    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path / "second"))
    routines, compile_ = [], toolchain.Build._compile
    monkeypatch.setattr(
        toolchain.Build, "_compile", lambda *given: routines.append(given[1].is_routine) or compile_(*given)
    )
    np.testing.assert_array_equal(pyxla.compile(module)(x), expected)
    np.testing.assert_allclose(np.tril(expected), np.linalg.cholesky(x @ x), atol=1e-5)
    assert routines
    assert not any(routines)


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="only gcc stands by")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_compiler_that_stands_by_is_not_held_up_by_a_forked_child():
    waiting, (reader, writer) = standby.Standby(["gcc", "-c"]), os.pipe()
    if not (child := os.fork()):
        os.read(reader, 1)
        os._exit(0)
    assert b"a_function" in waiting.give("int a_function(void) { return 1; }").result()
    os.write(writer, b".")
    os.waitpid(child, 0)
    with pytest.raises(pyxla.CompileError, match="status 1"):
        standby.Standby(["gcc", "-c"]).give("this is not C").result()


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="only gcc stands by")
def test_a_compiler_that_stands_by_writes_the_code_of_an_ordinary_one():
    command, text = ["gcc", "-O2", "-S"], b"float f(float *x, int n) { return n ? x[n] * f(x, n - 1) + 1.5f : 0; }"
    ordinary = subprocess.run([*command, "-xc", "-", "-o", "-"], input=text, capture_output=True, check=True).stdout
    waited = standby.Standby(command).give(text.decode()).result()
    instructions = [re.findall(rb"^\t[a-z]\w*", each, re.MULTILINE) for each in (ordinary, waited)]
    assert instructions[0] == instructions[1] != []
    assert b"warm_up" not in waited


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="only gcc stands by")
def test_compilers_that_nobody_takes_end(monkeypatch):
    monkeypatch.setattr(standby, "_LONGEST_WAIT_SECONDS", 0.01)
    standby.start(command := ("gcc", "-O3", "-c"), 2)
    processes = [each._process for each in standby._waiting[command]]
    standby.dismiss_later()
    assert [each.wait(60) for each in processes] == [0, 0]


def test_a_build_that_fails_leaves_no_compiler_running():
    build = toolchain.Build(toolchain.find_compiler(), 2)
    for text in "this is not C", "int x;", "int y;":
        with contextlib.suppress(pyxla.CompileError):
            build.compile(toolchain.Source(text, ["-O1"]))
    processes = [each._process for each in build._running]
    build.close()
    assert processes
    assert None not in [each.returncode for each in processes]
