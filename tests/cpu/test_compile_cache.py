"""The compile cache is disposable: nothing that happens to it may change a result."""

import os
import resource
import shlex
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

import pyxla
from pyxla_cpu import backend
from pyxla_cpu.build import cache, toolchain

TEXT = """HloModule shifted
ENTRY main {
  x = f32[100] parameter(0)
  table = f32[100] constant({%s})
  ROOT sum = f32[100] add(x, table)
}"""
RAMP = np.arange(100, dtype=np.float32)
CHILD = """
import sys, numpy, pyxla, pyxla_cpu.backend
if sys.argv[2:]:
    del pyxla_cpu.backend.Compilation.generate
print(pyxla.compile(pyxla.parse(sys.argv[1]))(numpy.ones(100, numpy.float32)).sum())
"""


def text(table=RAMP):
    return TEXT % ", ".join(map(str, table))


def check_compiles(table=RAMP, **options):
    np.testing.assert_array_equal(pyxla.compile(pyxla.parse(text(table)), **options)(RAMP.copy()), RAMP + table)


def start_child(*arguments, **options):
    return subprocess.Popen([sys.executable, "-c", CHILD, text(), *arguments], stdout=subprocess.PIPE, **options)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Gets an item each time that the passes run."""
    seen, generate = [], backend.Compilation.generate
    monkeypatch.setattr(backend.Compilation, "generate", lambda *a, **k: seen.append(1) or generate(*a, **k))
    return seen


def test_two_processes_compile_at_once_and_a_third_runs_no_pass(folder):
    children = [start_child(), start_child()]
    assert [each.communicate()[0] for each in children] == [b"5050.0\n"] * 2
    assert len(list(folder.iterdir())) == 1
    assert start_child("without the passes").communicate()[0] == b"5050.0\n"


def test_names_do_not_count_but_everything_that_changes_the_code_does(compiles, monkeypatch):
    check_compiles()
    pyxla.compile(pyxla.parse(text().replace("table", "other_name")))
    assert len(compiles) == 1
    check_compiles(np.where(RAMP == 50, np.float32(-1), RAMP))
    check_compiles(target="none")
    check_compiles(threads=37)
    check_compiles(donate_argnums=0)
    monkeypatch.setenv("CC", shlex.join([*toolchain.find_compiler().command, "-g"]))
    check_compiles()
    assert len(compiles) == 6


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "one bit flipped": lambda content: content[:-50] + bytes([content[-50] ^ 1]) + content[-49:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_built_again(folder, compiles, damage):
    check_compiles()
    (entry,) = folder.iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    check_compiles()
    check_compiles()
    assert len(compiles) == 2


def test_an_entry_counts_only_under_its_own_key(folder):
    cache.write("a" * 64, b"code")
    (folder / f"{'a' * 64}.pyxla").rename(folder / f"{'b' * 64}.pyxla")
    assert cache.read("b" * 64) is None


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_the_place_of_an_entry_is_ignored(folder, make):
    folder.mkdir()
    make(folder / f"{'a' * 64}.pyxla")
    assert cache.read("a" * 64) is None
    cache.write("a" * 64, b"code")
    assert len(list(folder.iterdir())) == 1


def test_running_code_outlives_its_entry(folder):
    run = pyxla.compile(pyxla.parse(text()))
    for entry in folder.iterdir():
        entry.write_bytes(b"")
    np.testing.assert_array_equal(run(RAMP), 2 * RAMP)


def test_a_killed_compile_leaves_no_entry(folder, tmp_path):
    compiler = tmp_path / "killing-cc"
    compiler.write_text("#!/bin/sh\nkill -KILL $PPID\n")
    compiler.chmod(0o700)
    child = start_child(env=os.environ | {"CC": str(compiler), "TMPDIR": str(tmp_path)})
    child.communicate()
    assert child.returncode == -signal.SIGKILL
    assert not list(folder.glob("*"))
    check_compiles()


def test_a_cache_that_cannot_be_written_is_done_without(folder, monkeypatch):
    folder.mkdir(0o500)
    check_compiles()
    monkeypatch.setenv("PYXLA_CACHE_DIR", f"{__file__}/below_a_file")
    check_compiles()


def test_a_full_disk_leaves_no_half_of_an_entry(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.write("a" * 64, bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(folder.iterdir())


def test_the_cache_is_private_and_trusts_nothing_that_others_can_write(folder):
    cache.write("a" * 64, b"code")
    (entry,) = folder.iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, entry)] == [0o700, 0o600]
    assert cache.read("a" * 64) == b"code"
    entry.chmod(0o666)
    assert cache.read("a" * 64) is None


def test_trimming_takes_what_was_used_longest_ago_and_nothing_of_the_users(folder):
    for letter in "abcd":
        cache.write(letter * 64, bytes(1000))
    (folder / "notes.txt").write_text("mine")
    (folder / f"{'e' * 64}.pyxla.01.new").write_text("left by a killed process")
    for age, entry in enumerate(sorted(folder.iterdir())):
        os.utime(entry, (time.time() - 86400 - age,) * 2)
    cache.read("d" * 64)
    cache.trim(folder, most_bytes=2500)
    assert sorted(each.name[0] for each in folder.iterdir()) == ["a", "d", "n"]
    cache.trim(folder, most_entries=1)
    assert sorted(each.name[0] for each in folder.iterdir()) == ["d", "n"]


def test_writing_keeps_the_cache_bounded(folder, monkeypatch):
    trim = cache.trim
    monkeypatch.setattr(cache, "trim", lambda folder: trim(folder, most_entries=10))
    rng = np.random.default_rng(0)
    for _ in range(300):
        cache.write(rng.bytes(32).hex(), b"code")
    assert len(list(folder.iterdir())) < 100


def test_an_entry_is_stale_once_a_file_of_pyxla_has_changed(folder, tmp_path, monkeypatch):
    (package := tmp_path / "package").mkdir()
    monkeypatch.setattr(pyxla, "__path__", [str(package)])
    monkeypatch.setattr(cache, "file_versions", cache.file_versions.__wrapped__)
    (package / "pass.py").write_text("old = 1")
    cache.write("a" * 64, b"code")
    assert cache.read("a" * 64) == b"code"
    (package / "pass.py").write_text("newer = 1")
    assert cache.read("a" * 64) is None
