import subprocess

import numpy as np
import pytest
import ranks
from jax import lax

import pyxla


def halves(x):
    return *lax.psum((x, x * x), "i", axis_index_groups=[[0, 2], [1, 3]]), lax.ppermute(x, "i", [(0, 1), (1, 2)])


def lowered(function, count=4):
    return pyxla.jit(function, axis_name={"i": count}).lower(np.float32(0))


def test_exported_programs_run_on_the_communicator_that_they_are_given(tmp_path):
    pyxla.export(lowered(halves), tmp_path, name="halves", backend="mpi")
    pyxla.export(lowered(lambda x: lax.pmax(x, "i")), tmp_path, name="other", backend="mpi")
    sources, flags = [ranks.HERE / "exported_main.c", *tmp_path.glob("*.c")], ["-Wall", "-Wextra", "-Werror"]
    flags += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{tmp_path}"]
    subprocess.run([ranks.tool("mpicc"), *flags, *sources, "-lm", "-o", tmp_path / "main"], check=True)
    job = ranks.launch(4, tmp_path / "main", ASAN_OPTIONS="detect_leaks=0")  # the libraries' own are many
    assert job.returncode == 0, job.stdout
    assert sorted(each for each in job.stdout.splitlines() if each.startswith("rank")) == [
        "rank 0: 1 1 0, 4 10, 0 0",
        "rank 1: 1 1 0, 6 20, 1 3",
        "rank 2: 1 1 0, 4 10, 2 4",
        "rank 3: 1 1 0, 6 20, 0 0",
    ]


def test_the_folders_own_example_builds_and_runs(tmp_path):
    pyxla.export(lowered(lambda x: lax.psum(x + 1, "i"), 2), tmp_path, backend="mpi")
    subprocess.run(["make", "-s", "-C", tmp_path, "example", f"CC={ranks.tool('mpicc')}"], check=True)
    job = ranks.launch(2, tmp_path / "model_example")
    assert (job.returncode, job.stdout.count("[0] = 2\n")) == (0, 2), job.stdout


def test_the_number_of_ranks_comes_from_the_module_or_else_from_the_option(tmp_path):
    silent = pyxla.parse("HloModule silent\nENTRY main { ROOT id = u32[] replica-id() }")
    with pytest.raises(pyxla.ArgumentError, match="give the option `ranks`"):
        pyxla.export(silent, tmp_path, backend="mpi")
    with pytest.raises(pyxla.ArgumentError, match=r"a program for 4 rank\(s\), not 2"):
        pyxla.export(lowered(halves), tmp_path, backend="mpi", ranks=2)
    assert not any(tmp_path.iterdir())
    pyxla.export(silent, tmp_path, backend="mpi", ranks=64)
    assert "64 rank(s)" in (tmp_path / "model.h").read_text()
