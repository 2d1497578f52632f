import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import ranks
from jax import lax
from jax_cases import CASES, RANKS

import pyxla

EXAMPLES = ranks.HERE.parents[1] / "examples"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax_cases")
    by_rank = ranks.collect(RANKS, "jax_cases.py", folder)
    subprocess.run([sys.executable, ranks.HERE / "jax_cases.py", folder, "--devices"], check=True)
    return by_rank, pickle.loads((folder / "devices.pickle").read_bytes())


@pytest.mark.parametrize("case", CASES)
def test_ranks_compute_what_jax_does_on_as_many_devices(results, case):
    by_rank, stacked = results
    expected = jax.tree.leaves_with_path(stacked[case])
    for rank, found in enumerate(by_rank):
        for (path, wanted), leaf in zip(expected, jax.tree.leaves(found[case]), strict=True):
            np.testing.assert_array_equal(leaf, wanted[rank], f"rank {rank}, {jax.tree_util.keystr(path)}", strict=True)


@pytest.mark.parametrize(("example", "count"), [("mpi_train.py", 2), ("mpi_stencil.py", 4)])
def test_an_example_agrees_with_single_process_jax(example, count):
    job = ranks.python(count, EXAMPLES / example)
    assert job.returncode == 0, job.stdout
    assert f"{count} rank(s)" in job.stdout


def test_a_backend_of_one_process_has_an_axis_of_one(backend):
    @pyxla.jit(backend=backend, axis_name="i", static_argnames="scale")
    def alone(x, scale):
        moved = lax.ppermute(x, "i", [(0, 0)]), lax.all_gather(x, "i")
        return lax.pmean(x, "i") * scale, lax.axis_index("i"), lax.axis_size("i"), *moved

    assert [each.tolist() for each in alone(np.float32([1, 2]), scale=3)] == [[3, 6], 0, 1, [1, 2], [[1, 2]]]


def test_an_inner_function_takes_its_axis_from_the_outer():
    inner = pyxla.jit(lambda x: lax.all_gather(x, "i"), axis_name="i")
    module = pyxla.jit(lambda x: inner(x) + 1, axis_name={"i": 3}).lower(np.float32(1))
    assert module.entry.root.shape.dimensions == (3,)
    assert module.argument_names == ("x",)


def test_axes_of_several_processes_are_refused_by_a_backend_of_one():
    with pytest.raises(pyxla.ArgumentError, match="need several processes, and the cpu backend has one"):
        pyxla.jit(lambda: lax.axis_index("i"), axis_name={"i": 2})()


@pytest.mark.parametrize("axis_name", [3, {}, {"i": 0}, {"i": 1.5}, {1: 1}, ["i"], {"i": 10**9}])
def test_a_bad_axis_name_is_refused(axis_name):
    with pytest.raises(pyxla.ArgumentError, match="axis_name must be"):
        pyxla.jit(lambda x: x, axis_name=axis_name)
