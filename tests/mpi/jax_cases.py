"""JAX functions over four ranks. As a script: what they give under MPI, or with `--devices` on JAX's own devices."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from ranks import report

RANKS = 4
GROUPS = [[3, 0], [1, 2]]  # neither in order nor of neighbours
PLANE = {"row": 2, "column": 2}


def arguments(rank):
    random = np.random.default_rng(rank)
    x = np.float32(random.integers(-8, 9, (4, 8))) / 4  # so that sums are exact in any order
    return x, random.integers(-(2**31), 2**31, (4, 8), dtype=np.int32)


def each_collective(x, n, groups=None):
    across, size = {"axis_name": "i", "axis_index_groups": groups}, len(groups[0]) if groups else RANKS
    return {
        "psum": lax.psum((x, n, x[0, 0], x[:0]), **across),
        "pmean": lax.pmean(x, **across),
        "pmax": lax.pmax((x, n), **across),
        "pmin": lax.pmin((x, n), **across),
        "all_gather": [lax.all_gather(x, axis=axis, tiled=tiled, **across) for axis in (0, 1) for tiled in (0, 1)],
        "psum_scatter": [lax.psum_scatter(x, scatter_dimension=axis, tiled=True, **across) for axis in (0, 1)],
        "all_to_all": [
            lax.all_to_all(n[:size], split_axis=0, concat_axis=1, **across),
            lax.all_to_all(x, split_axis=1, concat_axis=0, tiled=True, **across),
        ],
    }


def permutations(x, n):
    ring = [(rank, (rank + 1) % RANKS) for rank in range(RANKS)]
    return [lax.ppermute((x, n[0, 0]), "i", pairs) for pairs in (ring, [(0, 2), (3, 3)])], lax.axis_index("i")


def types(x, n):
    integers = [n.astype(kind) for kind in (jnp.int8, jnp.uint8, jnp.int16, jnp.uint16, jnp.uint32)]
    ordered, z = [*integers, x.astype(jnp.bfloat16), x.astype(jnp.float16)], lax.complex(x, x[::-1])
    sums = lax.psum([*ordered, z, x > 0], "i"), lax.psum_scatter([integers[0], z], "i")
    return sums, lax.pmax([*ordered, x > 1], "i"), lax.pmin([*ordered, x > -1], "i"), lax.all_gather([z, x > 0], "i")


def control_flow(x, n):
    def grow(state):
        return state[0] + 1, state[1] + lax.ppermute(state[1], "i", [(0, 1), (1, 2), (2, 3), (3, 0)]) + 1

    def accumulate(total, row):
        return total + lax.psum(row, "i") + lax.psum(total[0], "i"), lax.all_gather(row, "i", axis_index_groups=GROUPS)

    branches = [lambda: lax.psum(x, "i"), lambda: lax.pmax(x, "i", axis_index_groups=GROUPS), lambda: x]
    return (
        lax.while_loop(lambda state: lax.pmax(state[1].max(), "i") < 100, grow, (0, x)),
        lax.scan(accumulate, x[0], x),
        lax.map(lambda k: lax.switch(k, branches), jnp.arange(3)),
    )


def gradients(x, n):
    def loss(x):
        return jnp.sum(lax.all_gather(x, "i")[1] * lax.psum(x, "i") * lax.ppermute(x, "i", [(0, 1), (1, 0)]))

    return jax.grad(loss)(x)


def large(x, n):
    """Too large to be combined, or to be sent before the receiver is ready."""
    x = jnp.tile(x, (1024, 1)) + jnp.arange(4096.0)[:, None]
    return lax.psum((x, x[:500], x[:400]), "i"), lax.ppermute(x, "i", [(0, 1), (1, 0), (2, 3), (3, 2)])


def plane(x, n):
    place = lax.axis_index("row"), lax.axis_index("column")
    return place, lax.psum(x, "row"), lax.all_gather(n, ("column", "row")), lax.ppermute(x, "column", [(0, 1)])


CASES = {
    "all_ranks": each_collective,
    "groups": lambda x, n: each_collective(x, n, GROUPS),
    **{each.__name__: each for each in (permutations, types, control_flow, gradients, large, plane)},
}


def on_devices(function):
    axes = PLANE if function is plane else {"i": RANKS}
    mesh, split = jax.sharding.Mesh(np.reshape(jax.devices(), [*axes.values()]), tuple(axes)), jax.P(tuple(axes))

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
    def stacked(x, n):
        return jax.tree.map(lambda each: jnp.asarray(each)[None], function(x[0], n[0]))

    return jax.tree.map(np.asarray, stacked(*map(np.stack, zip(*map(arguments, range(RANKS)), strict=True))))


if __name__ == "__main__" and "--devices" in sys.argv:
    jax.config.update("jax_num_cpu_devices", RANKS)
    report("devices", {name: on_devices(function) for name, function in CASES.items()})
elif __name__ == "__main__":
    from mpi4py import MPI

    import pyxla

    rank = MPI.COMM_WORLD.rank
    functions = {x: pyxla.jit(f, backend="mpi", axis_name=PLANE if f is plane else "i") for x, f in CASES.items()}
    report(rank, {name: function(*arguments(rank)) for name, function in functions.items()})
