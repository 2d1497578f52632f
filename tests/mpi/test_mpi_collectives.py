import numpy as np
import pytest
import ranks
from hlo_cases import ADD, CASES, RANKS

import pyxla
from pyxla.executable import leaves_of
from pyxla.expand import expand
from pyxla_mpi.calls import Call
from pyxla_mpi.combining import combine_all_reduces
from pyxla_mpi.cores import fair_share
from pyxla_mpi.grid import Grid, find_grid
from pyxla_mpi.lowering import lower_collectives


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return ranks.collect(RANKS, "hlo_cases.py", tmp_path_factory.mktemp("hlo_cases"))


@pytest.mark.parametrize("name", CASES)
def test_ranks_compute_what_numpy_does(results, name):
    arguments = np.stack([CASES[name].argument(rank) for rank in range(RANKS)])
    for rank, found in enumerate(results):
        pairs = zip(leaves_of(found[name]), leaves_of(CASES[name].expected(arguments, rank)), strict=True)
        for number, (leaf, wanted) in enumerate(pairs):
            np.testing.assert_array_equal(leaf, wanted, f"rank {rank}, result {number}", strict=True)


def program(*lines, header=""):
    body = "\n".join(lines)
    return pyxla.parse(f"HloModule test{header}\n{ADD}ENTRY main {{ x = s32[4] parameter(0)\n{body} }}")


def messages(module):
    """The number of arrays in each all-reduce that is left."""
    combined = combine_all_reduces(expand(lower_collectives(module, 4).module))
    return [len(each.operands) for each in combined.entry.instructions if Call.of(each)]


def test_small_all_reduces_go_together_unless_one_needs_another_or_they_differ():
    module = program(
        "a = s32[4] all-reduce(x), to_apply=add_s32",
        "half = s32[4] divide(a, x)",
        "b = s32[4] all-reduce(x), to_apply=add_s32",
        "pairs = s32[4] all-reduce(x), replica_groups={{0,1},{2,3}}, to_apply=add_s32",
        "c = s32[4] all-reduce(x), to_apply=add_s32",
        "later = s32[4] all-reduce(half), to_apply=add_s32",
    )
    assert messages(module) == [3, 1, 1]


def test_large_all_reduces_are_not_copied_and_no_message_outgrows_its_scratch():
    lines = [f"y{size} = s32[{size}] iota(), iota_dimension=0" for size in (16384, 16385)]
    lines += [f"a{n} = s32[16384] all-reduce(y16384), to_apply=add_s32" for n in range(10)]
    assert messages(program(*lines, "b = s32[16385] all-reduce(y16385), to_apply=add_s32")) == [1, 8, 2]


@pytest.mark.parametrize(
    ("lines", "grid"),
    [
        (["y = u32[] replica-id()", "z = u32[] partition-id()"], Grid(4, 1)),
        (["y = u32[] partition-id()"], Grid(1, 4)),
        (["y = s32[4] collective-permute(x), source_target_pairs={{0,1}}, channel_id=1"], Grid(1, 4)),
        (["y = s32[4] all-reduce(x), replica_groups={{0}}, channel_id=1, to_apply=add_s32"], Grid(1, 4)),
        (
            [
                "y = s32[4] all-to-all(x), replica_groups={{0,1}}, channel_id=1, dimensions={0}",
                "z = s32[4] all-to-all(x), replica_groups={{0,1}}, dimensions={0}",
            ],
            Grid(2, 2),
        ),
    ],
)
def test_a_module_that_gives_no_counts_has_the_grid_that_its_instructions_suggest(lines, grid):
    assert find_grid(program(*lines), 4) == grid


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s32[4] all-reduce(x), replica_groups={{0,1}}, to_apply=add_s32", r"is for 2 rank\(s\), not 4"),
        ("s32[4] collective-permute(x), source_target_pairs={{0,7}}", r"is for at least 8 rank\(s\), not 4"),
        ("s32[8] all-gather(x), dimensions={0}", r"in groups of 4 rank\(s\), all-gather of s32\[4\] cannot give"),
        ("s32[2] reduce-scatter(x), dimensions={0}, to_apply=add_s32", "cannot give s32"),
        ("(s32[4], s32[4]) all-to-all(x, x)", "in groups of 4"),
        ("f32[4] collective-permute(x), source_target_pairs={{0,1}}", "cannot give f32"),
        ("s32[4] all-reduce(x), replica_groups={{0,1},{1,3}}, to_apply=add_s32", "no process may be in two"),
        ("s32[4] all-reduce(x), replica_groups={{0,1},{3}}, to_apply=add_s32", "leave out process 2"),
        ("s32[4] collective-permute(x), source_target_pairs={{0,1},{2,1}}", "no source or target twice"),
        ("s32[12] all-gather(x), replica_groups={{0,1,2},{3}}, dimensions={0}", "must be of one size"),
        ("s32[16] all-gather(x), dimensions={1}", "one dimension that all its operands have"),
        ("f32[4] all-reduce(x), to_apply=add_s32", "the reducer must take two scalars"),
        ("(s32[4], s32[4]) all-reduce(x), to_apply=add_s32", "gives one array for each"),
        ("s32[4] all-reduce(x), to_apply=add_s32, quantized=true", "does not know the attribute quantized"),
        ('s32[4] custom-call(x), custom_call_target="pyxla_mpi_all_reduce"', "the mpi backend's own call"),
    ],
)
def test_a_collective_that_does_not_fit_is_refused_by_name(line, message):
    with pytest.raises(pyxla.Error, match=f"%culprit.*{message}"):
        lower_collectives(program(f"culprit = {line}"), 4)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (", replica_count=2", r"for 2 rank\(s\), not 4"),
        (", num_partitions=0", "from 1"),
        (", replica_count=x", "from 1"),
    ],
)
def test_declared_counts_must_fit(header, message):
    with pytest.raises(pyxla.Error, match=message):
        lower_collectives(program(header=header), 4)


@pytest.mark.parametrize(
    ("neighbours", "machine", "local_ranks", "threads"),
    [
        ([range(8)] * 4, 8, 4, 2),  # not bound
        ([range(8)] * 3, 8, 1, 2),  # and the launcher does not say how many they are
        ([range(2)] * 4, 2, 4, 1),  # more ranks than cores
        ([range(6), range(6, 8)], 8, 2, 6),  # bound to cores
        ([range(4), range(4), range(4, 8)], 8, 3, 2),  # bound to sockets
        ([range(8)] * 2, 8, 4, 2),  # half of the ranks are in another communicator
        ([range(64)] * 2, 6, 2, 3),  # in a container with a quota
    ],
)
def test_ranks_share_the_cores_of_their_machine(neighbours, machine, local_ranks, threads):
    cores = [frozenset(each) for each in neighbours]
    assert fair_share(cores[0], cores, machine, local_ranks) == threads
