import os
import subprocess
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from built_programs import built

import pyxla
from pyxla_cpu.build import toolchain
from pyxla_cpu.codegen.library import RUNTIME

SIZE = 1 << 19
SHRINK = built(lambda build, x: build.multiply(x, 2.0**-40), f"f32[{SIZE}]")
TASKS = Path("/proc/self/task")


def is_right(run, value):
    return bool((run(np.full(SIZE, value, np.float32)) == value * 2.0**-40).all())


def test_callers_on_many_threads_get_their_own_results():
    runs = [pyxla.compile(SHRINK, threads=count) for count in (2, 5)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda n: is_right(runs[n % 2], n), range(40)))


def test_more_threads_than_the_pool_can_have():
    assert is_right(pyxla.compile(SHRINK, threads=300), 3)


def test_workers_flush_subnormal_numbers_as_the_caller_does():
    run = pyxla.compile(SHRINK, threads=4)
    assert not any(run(np.full(SIZE, 2.0**-100, np.float32)).any() for _ in range(10))


def test_a_forked_child_spawns_workers_of_its_own():
    run = pyxla.compile(SHRINK, threads=3)
    assert is_right(run, 1)
    with warnings.catch_warnings(action="ignore"):  # about forking with threads, which is the point
        child = os.fork()
    if not child:
        works = False
        try:
            works = is_right(run, 2) and len(list(TASKS.iterdir())) >= 3
        finally:
            os._exit(not works)
    assert os.waitpid(child, 0)[1] == 0
    assert is_right(run, 3)


def test_idle_workers_go_to_sleep():
    def running():
        return sum((each / "stat").read_text().rpartition(")")[2].split()[0] == "R" for each in TASKS.iterdir())

    assert is_right(pyxla.compile(SHRINK, threads=4), 1)
    for _ in range(600):
        if running() == 1:
            return
        time.sleep(0.1)
    pytest.fail(f"{running()} threads are still running")


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_pool_under_the_sanitizers(sanitizers, tmp_path):
    flags = ["-std=c11", "-O1", "-pthread", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", f"-I{RUNTIME}"]
    sources = ["-DPYXLA_MOST_TEAMS=2", RUNTIME / "pool.c", Path(__file__).with_name("pool_driver.c")]
    subprocess.run([*toolchain.find_compiler().command, *flags, *sources, "-o", tmp_path / "driver"], check=True)
    environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run([tmp_path / "driver"], env=environment, capture_output=True, text=True, timeout=300)
    if "unexpected memory mapping" in done.stderr:
        pytest.skip("this ThreadSanitizer is too old for the kernel's address randomisation")
    assert done.returncode == 0, done.stderr


def test_a_program_settles_on_the_faster_number_of_threads(tmp_path):
    driver = [f"-I{RUNTIME}", Path(__file__).with_name("pace_driver.c"), "-o", tmp_path / "driver"]
    subprocess.run([*toolchain.find_compiler().command, *driver], check=True)

    def halved_shares(*phases):
        """For each phase of made-up calls: their seconds on all threads and on half, and their shared kernels."""
        numbers = [str(number) for phase in phases for number in phase]
        return [*map(float, subprocess.check_output([tmp_path / "driver", *numbers]).split())]

    near, far, near_again = halved_shares((0.01, 0.019, 100), (0.03, 0.019, 100), (0.01, 0.019, 100))
    assert max(near, 1 - far, near_again) < 0.12
    assert halved_shares((0.03, 0.02, 3), (0.001, 0.0005, 0)) == [0, 0]


def test_results_stay_the_same_while_the_threads_are_halved_and_restored():
    run, x = (
        pyxla.compile(built(lambda build, x: build.reduce(x, 0.0, [0]), f"f32[{SIZE}]"), threads=4),
        np.random.rand(SIZE),
    )
    assert len({float(run(x.astype(np.float32))) for _ in range(500)}) == 1


def test_a_c_host_loads_calls_and_frees_a_program_under_the_sanitizers(tmp_path):
    compiler, host = toolchain.find_compiler().command, Path(__file__).with_name("host.c")
    flags = ["-std=c11", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fwrapv"]
    libpyxla = Path(__file__).parents[2] / "c"
    flags += [f"-I{RUNTIME}", f"-I{libpyxla}"]
    sources = [RUNTIME / "executable.c", RUNTIME / "pool.c", RUNTIME / "prebuilt.c", libpyxla / "allocate.c", host]
    subprocess.run(
        [*compiler, *flags, "-DPROGRAM", "-shared", "-fPIC", host, "-o", tmp_path / "program.so"], check=True
    )
    subprocess.run([*compiler, *flags, *sources, "-o", tmp_path / "host", "-ldl", "-lm"], check=True)
    environment = {"ASAN_OPTIONS": "allocator_may_return_null=1"}
    done = subprocess.run([tmp_path / "host", tmp_path / "program.so"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
