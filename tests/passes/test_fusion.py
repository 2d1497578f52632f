"""What shares a kernel, and the locality and the merging that decide it."""

import math
import random

import numpy as np
import pytest
from built_programs import built, checked_pass, opcodes, optimize
from random_programs.generator import generate
from random_programs.running import random_array

from pyxla.fusion.clusters import Clusters
from pyxla.fusion.locality import locality
from pyxla.interpreter import evaluate_instruction
from pyxla.ir import ElementType, Instruction, Shape, ops


def kernels(function, shapes):
    """The opcodes in each kernel of the optimized program, whose results must not have changed."""
    entry = checked_pass(optimize, built(function, shapes)).entry
    return [opcodes(each.op.function) for each in entry.instructions if isinstance(each.op, ops.Fusion)]


def test_elementwise_work_and_moves_are_one_kernel():
    def program(build, x, y):
        return build.add(
            build.abs(build.transpose(build.reshape(x, [4, 6]), [1, 0])), build.pad(y, 0.0, [(1, 1), (0, 0)])
        )

    assert len(kernels(program, "f32[24] f32[4,4]")) == 1


def test_work_after_a_product_joins_it_but_a_second_product_does_not():
    def program(build, x):
        return build.dot(build.abs(build.dot(x, x, ([1], [0]))), x, ([1], [0]))

    assert kernels(program, "f32[9,9]") == [["dot", "abs"], ["dot"]]


def test_costly_work_is_not_repeated_for_each_of_its_readers():
    def program(build, x):
        costly = build.apply("tanh", x)
        return build.add(costly, build.transpose(costly, [1, 0]))

    assert kernels(program, "f32[9,9]") == [["tanh", "reduce-precision"], ["transpose", "add"]]


def test_the_terms_of_a_long_maximum_are_rounded_alike_for_it_and_for_what_compares_with_it():
    def program(build, x, y):
        terms = build.add(build.multiply(x, y), x)
        return build.compare(terms, "EQ", build.reduce(terms, -math.inf, [0], "maximum"))

    assert all(("multiply" in each) == ("reduce-precision" in each) for each in kernels(program, "f32[100003] " * 2))


def test_each_update_of_zeros_fills_its_own_and_other_readers_need_none():
    def program(build, x, y):
        zeros = build.full_like(x, 0.0)
        return [*(build.dynamic_update_slice(zeros, y, [start]) for start in (2, 5)), build.maximum(x, zeros)]

    found = kernels(program, "f32[99] f32[3]")
    assert found.count(["broadcast"]) == 2
    assert ["broadcast", "maximum"] in found


def test_results_of_one_shape_share_a_pass_over_a_large_operand():
    assert len(kernels(lambda build, x: [build.abs(x), build.negate(x)], "f32[5000]")) == 1


@pytest.mark.parametrize(("axis", "by_rows"), [(1, True), (0, False)])
def test_only_a_dependency_within_rows_makes_a_row_kernel(axis, by_rows):
    def program(build, x):
        return build.subtract(x, build.broadcast(build.reduce(x, -math.inf, [axis], "maximum"), [60, 512], [1 - axis]))

    entry = checked_pass(optimize, built(program, "f32[60,512]")).entry
    assert bool(entry.root.op.tasks) == by_rows


@pytest.mark.parametrize("first", range(0, 60, 30))
def test_random_programs_keep_their_results(first):
    for seed in range(first, first + 30):
        checked_pass(optimize, generate(seed, most_elements=60))


def test_a_run_of_the_result_reads_only_its_run_of_the_operand():
    rng, tried = np.random.default_rng(0), 0
    for each in (each for seed in range(150) for each in generate(seed, most_elements=200).entry.instructions):
        if each.shape.is_tuple or isinstance(each.op, (ops.Pointwise, ops.GetTupleElement)):
            continue
        for number, operand in enumerate(each.operands):
            if (rows := locality(each, number)) > 1 and operand.shape.size and each.shape.size:
                values = [random_array(x.shape, rng) for x in each.operands]
                before, row = evaluate_instruction(each, values), rng.integers(rows)
                values[number].reshape(rows, -1)[row] = random_array(operand.shape, rng).reshape(rows, -1)[row]
                changed = (evaluate_instruction(each, values) != before).reshape(rows, -1).any(axis=1)
                assert not np.delete(changed, row).any(), each
                tried += 1
    assert tried > 50


@pytest.mark.parametrize("seed", range(20))
def test_merged_clusters_stay_in_an_order_that_can_run(seed):
    rng, reads = random.Random(seed), {}
    for _ in range(30):
        sources = rng.sample(list(reads), min(len(reads), rng.randint(0, 2)))
        reads[Instruction(ops.Tuple(), (), Shape(ElementType.F32))] = dict.fromkeys(sources, 0)
    clusters = Clusters(reads)
    for _ in range(40):
        one, other = (clusters.of[each] for each in rng.sample(list(reads), 2))
        if one is not other:
            clusters.merge(one, other)
    place = {each: number for number, cluster in enumerate(clusters) for each in cluster.members}
    assert all(place[source] <= place[each] for each in reads for source in reads[each])
    assert len(set(place.values())) < len(reads)
