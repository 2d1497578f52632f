"""Each C compiler gets the flags that it understands."""

import pytest

from pyxla_cpu.build import toolchain
from pyxla_cpu.targets import TARGETS


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Has a script with the given name stand in for the compiler, and gives the arguments of each of its runs."""

    def record(name, *words):
        script, log = tmp_path / name, tmp_path / "log"
        script.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\ntouch program.so\n')
        script.chmod(0o700)
        monkeypatch.setenv("CC", " ".join([str(script), *words]))
        compiler = toolchain.find_compiler()
        source = toolchain.Source("", [*compiler.kernel_flags, *TARGETS["avx512"].flags])
        toolchain.build_library(compiler, [source], ["-lmine"], 1)
        return [line.split() for line in log.read_text().splitlines()]

    return record


@pytest.mark.parametrize(("name", "is_gcc"), [("gcc", True), ("x86_64-linux-gnu-gcc-12", True), ("clang", False)])
def test_only_gcc_is_given_its_own_options(commands, name, is_gcc):
    compiling, linking = commands(name)
    assert ("-fno-tree-pta" in compiling) == is_gcc
    assert "-march=skylake-avx512" in compiling
    assert linking[-2:] == ["-lmine", "-lm"]


def test_zig_is_told_the_target_in_its_own_words_and_builds_no_c_runtime(commands):
    compiling, linking = commands("zig", "cc")
    assert "-march=skylake_avx512" in compiling
    assert {"-nostdlib", "-lmine"} <= set(linking)
    assert "-lm" not in linking
