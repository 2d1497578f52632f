"""What pyxla reads from the operating system, on made-up /proc and /sys folders."""

import os
import subprocess
import sys

import pytest

from pyxla import ElementType, system
from pyxla_cpu import targets

V1 = "sys/fs/cgroup/cpu/"
ONE_CORE = {"cpu.cfs_quota_us": "100000\n", "cpu.cfs_period_us": "100000\n"}
NO_QUOTA = {"cpu.cfs_quota_us": "-1\n", "cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(files, folder=""):
        for name, text in files.items():
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).write_text(text)

    monkeypatch.setattr(system, "ROOT", tmp_path)
    monkeypatch.setattr(system, "allowed_cores", lambda: frozenset(range(64)))
    monkeypatch.setattr(targets, "runnable_targets", targets.runnable_targets.__wrapped__)
    return write


@pytest.mark.parametrize(("limited", "cores"), [("jobs/7", 1), ("jobs", 1), ("", 1), ("jobs/8", 64)])
def test_a_cgroup_v1_quota_counts_at_any_level_above_the_process(write, limited, cores):
    write({"proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/jobs/7\n"})
    write(NO_QUOTA, V1)
    write(ONE_CORE, V1 + limited)
    assert system.available_cores() == cores


def test_cgroup_v2_limits_cores_and_memory(write):
    write({"proc/self/cgroup": "0::/a/b\n", "proc/meminfo": "MemAvailable: 100 kB\n"})
    write({"a/b/cpu.max": "max 100000\n", "a/cpu.max": "250000 100000\n"}, "sys/fs/cgroup")
    write({"memory.max": "5000\n", "memory.stat": "anon 1000\nfile 3000\n"}, "sys/fs/cgroup/a")
    assert (system.available_cores(), system.available_memory()) == (3, 4000)


def test_the_native_target_has_the_processors_cache_and_extensions(write, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert targets.native_target.__wrapped__().name == "portable"
    flags = " ".join([*targets.TARGETS["avx512"].features, "avx512_vnni"])
    write({"proc/cpuinfo": f"vendor_id\t: AuthenticAMD\nflags\t\t: {flags}\n"})
    write({"sys/devices/system/cpu/cpu0/cache/index2/size": "2048K\n"})
    native = targets.native_target.__wrapped__()
    assert (native.name, native.l2_bytes) == ("avx512", 2 << 20)
    assert native.wide_vector_gain < targets.TARGETS["avx512"].wide_vector_gain
    assert native.dot_product(ElementType.U8, ElementType.S8, ElementType.S32).depth == 4
    assert native.dot_product(ElementType.BF16, ElementType.BF16, ElementType.F32) is None


def test_all_but_compiling_works_without_linux(tmp_path):
    script = """
import os, pathlib, sys, numpy as np, cffi
sys.modules["resource"] = None
del os.RTLD_NODELETE, os.sched_getaffinity
import pyxla
pyxla.system.ROOT = pathlib.Path(sys.argv[1])
module = pyxla.parse("HloModule m ENTRY e { x = f32[4] parameter(0) ROOT y = f32[4] add(x, x) }")
print(pyxla.compile(module, backend="interpreter")(np.ones(4, "f")), pyxla.system.available_memory() > 0)
print(pyxla.plan(module, optimize=True).memory_analysis().output_size_in_bytes)
pyxla.export(module, pathlib.Path(sys.argv[1], "out"), target="native")
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[2. 2. 2. 2.] True\n16\n", done.stderr
    assert "'portable'" in (tmp_path / "out" / "model.h").read_text()


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/children"), reason="the system lists no children")
def test_a_process_and_its_children_stay_confined_until_they_are_released():
    allowed, others = system.allowed_cores(), system.other_cores()
    assert others <= allowed and len(others) == max(len(allowed) - 1, 1)
    command = ["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        system.confine(shell.pid, others)
        processes = [0, shell.pid, int(shell.stdout.readline())]
        assert [*map(os.sched_getaffinity, processes)] == [allowed, others, others]
        system.release(shell.pid)
        assert [*map(os.sched_getaffinity, processes)] == [allowed] * 3
