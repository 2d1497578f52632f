"""What a nest promises to the backends."""

import itertools

import numpy as np
import pytest
from built_programs import optimize
from index_values import evaluate, grid
from random_programs.generator import generate

from pyxla.ir import ops
from pyxla.loops.index import Computed, Var, extents
from pyxla.loops.nest import Share, nests
from pyxla.loops.scalar import Array, Load


def nests_of(module):
    """Those of every fusion that is not made of other fusions."""
    for each in (each for computation in module.computations for each in computation.instructions):
        if type(each.op) is ops.Fusion:
            shapes = [x.shape for x in each.operands], [leaf for _, leaf in each.shape.leaves()]
            arrays = [[Array("array", shape.element_type, shape.size) for shape in side] for side in shapes]
            yield from nests(each.op.function, *arrays)


def offsets(index, variables, rng=None):
    """The index at every point, with any value in range for what is computed from data."""
    values, sizes = grid(variables), extents(variables)
    for atom in (atom for each in index.nested() for atom in each.terms if isinstance(atom, Computed)):
        values[atom] = rng.choice([0, atom.high, rng.integers(atom.high + 1)], sizes)
    return np.broadcast_to(evaluate(index, values), sizes)


@pytest.mark.parametrize("first", range(0, 50, 25))
def test_every_access_stays_inside_its_array_and_independent_points_store_apart(first):
    rng = np.random.default_rng(0)
    for nest in (each for seed in range(first, first + 25) for each in nests_of(optimize(generate(seed, 60)))):
        variables = nest.variables + nest.reduced
        loads = [(each.array, each.index) for each in nest.outer + nest.inner if isinstance(each, Load)]
        for array, index in loads + [(store.array, store.offset) for store in nest.stores]:
            found = offsets(index, variables, rng)
            assert 0 <= found.min() <= found.max() < array.size
        stored = offsets(nest.stores[0].offset, variables, rng)
        for axis, variable in enumerate(nest.variables if nest.scatters else ()):
            if nest.separates(variable):
                parts = [set(each.flat) for each in np.moveaxis(stored, axis, 0).reshape(variable.extent, -1)]
                assert len(set().union(*parts)) == sum(map(len, parts))


@pytest.mark.parametrize(("sizes", "tasks"), [((12, 5), 4), ((2, 6, 3), 4), ((3, 4), 12), ((1, 8), 2)])
def test_each_task_has_its_own_run_of_the_elements(sizes, tasks):
    task = Var(tasks)
    variables, position = Share(task).box(sizes)
    found = zip(*(offsets(index, [task, *variables]).ravel().tolist() for index in position), strict=True)
    assert list(found) == list(itertools.product(*map(range, sizes)))
