"""A compiled program as Python meets it: its storage, its errors, and what it tells about itself."""

import gc
import itertools
import os
import subprocess

import numpy as np
import pytest
from built_programs import built, repeat

import pyxla
from pyxla.errors import CompileError, OutOfMemoryError
from pyxla.ir import ElementType, Shape
from pyxla_cpu.build import toolchain
from pyxla_cpu.targets import TARGETS, runnable_targets

SIZE = 50_000
INCREMENT = built(lambda build, x: build.add(x, 1.0), f"f32[{SIZE}]")


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[5:][::2], lambda x: x.reshape(2, -1).T, memoryview])
def test_a_result_is_not_recycled_while_anything_still_sees_it(keep):
    run = pyxla.compile(INCREMENT)
    kept = [keep(run(np.full(SIZE, n, np.float32))) for n in range(6)]
    del run
    gc.collect()
    assert [set(np.unique(np.asarray(each))) for each in kept] == [{n + 1} for n in range(6)]


def test_a_result_that_was_donated_onward_is_not_recycled():
    run, in_place = pyxla.compile(INCREMENT), pyxla.compile(INCREMENT, donate_argnums=0)
    kept = in_place(run(np.zeros(SIZE, np.float32)))
    for _ in range(3):
        run(np.full(SIZE, 7, np.float32))
    assert (kept == 2).all()


def test_a_state_that_is_stepped_needs_only_two_places():
    run, state, addresses = pyxla.compile(INCREMENT), np.zeros(SIZE, np.float32), set()
    for _ in range(10):
        state = run(state)
        addresses.add(state.ctypes.data)
    assert (state == 10).all()
    assert len(addresses) == 2


def test_arguments_may_be_strided_unaligned_or_read_only():
    run, ramp = pyxla.compile(INCREMENT), np.arange(SIZE, dtype=np.float32)
    unaligned = np.frombuffer(b"\0" + ramp.tobytes(), np.float32, offset=1)
    for each in np.repeat(ramp, 2)[::2], ramp[::-1].copy()[::-1], unaligned:
        np.testing.assert_array_equal(run(each), ramp + 1)


def test_donated_arguments_may_lie_anywhere_among_the_others():
    def mix(build, a, b, c):
        return build.pack([build.subtract(a, build.reverse(c, [0])), build.add(b, build.reverse(a, [0]))])

    run = pyxla.compile(built(mix, "f32[4] f32[4] f32[4]"), donate_argnums=(0, 1))
    for starts in itertools.product([0, 3, 4, 8], repeat=3):
        whole = np.arange(12, dtype=np.float32) ** 2
        a, b, c = (whole[start : start + 4] for start in starts)
        expected, kept = (a - c[::-1], b + a[::-1]), c.copy()
        results = run(a, b, c)
        np.testing.assert_array_equal([*results, c], [*expected, kept], err_msg=str(starts))
        assert np.shares_memory(results[0], a) == all(abs(starts[0] - other) >= 4 for other in starts[1:])


@pytest.mark.parametrize("where", ["result", "arena"])
def test_a_program_too_large_for_the_machine_is_an_error(where):
    def program(build, x):
        huge = build.full(Shape(ElementType.F32, (1 << 22, 1 << 22)), x)
        return huge if where == "result" else build.slice(build.dot(huge, huge, ([1], [0])), [(0, 1), (0, 1)])

    with pytest.raises(OutOfMemoryError, match="bytes"):
        pyxla.compile(built(program, "f32[]"))(np.float32(1))


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("no-such-compiler", "'no-such-compiler', which was not found"),
        ("'cc", "is not a command"),
        ("sh -c 'echo out of cheese; exit 3'", "(?s)status 3.*out of cheese"),
        ("true", "could not build"),
        ("sh -c 'echo nonsense | tee program.o program.so'", "cannot be loaded"),
    ],
)
def test_a_compiler_that_is_missing_or_fails_is_explained(compiler, message, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(CompileError, match=message):
        pyxla.compile(INCREMENT)
    assert not list(tmp_path.iterdir())


def test_without_any_compiler_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(CompileError, match="Install gcc or clang"):
        toolchain.find_compiler()


def test_a_target_must_exist_and_suit_the_machine():
    foreign = next(name for name, target in TARGETS.items() if target not in runnable_targets())
    for name, message in ("z80", "no target 'z80'"), (foreign, "cannot run"):
        with pytest.raises(pyxla.ArgumentError, match=message):
            pyxla.compile(INCREMENT, target=name)


def test_scratch_stays_under_two_mebibytes_a_thread():
    def layers(build, x, first, second):
        return build.dot(build.abs(build.dot(x, first, ([1], [0]))), second, ([1], [1]))

    for rows, inner, wide in (4096, 8, 4096), (8192, 20_000, 30_000), (1024, 5, 2000):
        run = pyxla.compile(built(layers, f"f32[{rows},{inner}] " + f"f32[{inner},{wide}] " * 2), threads=1)
        assert run.memory_analysis().scratch_size_in_bytes <= 2 << 20


def stepped_product(build, x):
    return repeat(build, 20, lambda inner, i, x: [inner.apply("tanh", inner.dot(x, x, ([1], [0])))], x)


def test_a_profile_counts_the_runs_of_each_kernel():
    profile = pyxla.compile(built(stepped_product, "f32[64,64]")).profile(np.eye(64, dtype=np.float32))
    assert sum(each.runs for each in profile.kernels if "dot" in each.work) == 20
    assert "dot" in str(profile)


def test_the_stages_are_modules_that_parse_and_c_that_compiles():
    x, run = np.eye(64, dtype=np.float32), pyxla.compile(built(stepped_product, "f32[64,64]"))
    stages = run.stages()
    assert list(stages) == sorted(stages)
    for name, text in stages.items():
        if name.endswith(".hlo"):
            (found,) = pyxla.compile(pyxla.parse(text), backend="interpreter")(x)
            np.testing.assert_allclose(found, run(x)[0], rtol=1e-4, err_msg=name)
    (source,) = (text for name, text in stages.items() if name.endswith(".c"))
    command = [*toolchain.find_compiler().command, "-Wall", "-Wextra", "-Werror", "-xc", "-c", "-", "-o", os.devnull]
    subprocess.run(command, input=source, text=True, check=True)


def test_a_profile_sees_the_kernels_that_a_loop_inlines():
    x = np.eye(12, dtype=np.float32)
    profile = pyxla.compile(built(stepped_product, "f32[12,12]")).profile(x)
    assert sum(each.runs for each in profile.kernels if "dot" in each.work) == 20
    assert all(each.seconds >= 0 for each in profile.kernels)


def test_a_profile_names_the_line_that_called_a_library():
    pytest.importorskip("jax")
    library = {}
    exec(compile("def square(x):\n    return x @ x", "/venv/site-packages/fancy/maths.py", "exec"), library)
    profile = pyxla.jit(lambda x: library["square"](x)).profile(np.eye(64, dtype=np.float32))
    assert profile.kernels[0].caller.startswith(__file__)
    assert " fancy/maths.py:2 from " in str(profile)
