"""The mpi backend on two ranks of this machine: a training step, and an all-reduce beside mpi4py's own.

    make bench SUITE=mpi

Every figure is a median over rounds, in which the things compared take turns. Each rank has one thread.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pyxla

WIDTHS = (256, 512, 512, 10)
BATCH = 2048  # in all, however many share it
SIZES = (1, 1 << 8, 1 << 12, 1 << 16, 1 << 20, 1 << 22)  # floats in an all-reduce
ROUNDS = 15

# Open MPI refuses root without the first two, and counts hardware threads as cores only with the third.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus": "1",
}


def loss(layers, x, labels):
    for weights, bias in layers[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    logits = x @ layers[-1][0] + layers[-1][1]
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, WIDTHS[-1]), axis=1))


def step(layers, x, labels):
    gradients = jax.lax.pmean(jax.grad(loss)(layers, x, labels), "batch")
    return jax.tree.map(lambda value, gradient: value - 0.01 * gradient, layers, gradients)


def inputs(part=0, parts=1):
    random, sizes = np.random.default_rng(0), itertools.pairwise(WIDTHS)
    layers = [(np.float32(random.normal(0, m**-0.5, (m, n))), np.zeros(n, np.float32)) for m, n in sizes]
    batch = np.float32(random.normal(size=(BATCH, WIDTHS[0]))), random.integers(WIDTHS[-1], size=BATCH, dtype=np.int32)
    return layers, *(np.split(each, parts)[part] for each in batch)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(world, actions):
    """A round lasts as long as it does on its slowest rank. The first round compiles, and does not count."""

    def from_a_common_start(action):
        world.Barrier()
        return seconds(action)

    rounds = [{name: from_a_common_start(x) for name, x in actions.items()} for _ in range(1 + ROUNDS)]
    everyones = list(zip(*world.allgather(rounds[1:]), strict=True))
    return {name: statistics.median(max(own[name] for own in each) for each in everyones) for name in actions}


def time_training(world, alone):
    shared, single = (pyxla.jit(step, backend="mpi", axis_name="batch", comm=x, threads=1) for x in (world, alone))
    whole, half = inputs(), inputs(world.rank, world.size)

    def one_rank():
        if world.rank == 0:
            single(*whole)
        done = world.Ibarrier()
        while not done.Test():
            time.sleep(1e-4 * world.rank)  # an idle rank that spun would slow the other, if they share a core

    return medians(world, {"one": one_rank, "two": lambda: shared(*half), "apart": lambda: single(*half)})


def time_all_reduce(world, size):
    count = max(2, min(1000, (1 << 22) // size))
    x, y = np.zeros(size, np.float32), np.zeros(size, np.float32)

    @pyxla.jit(backend="mpi", axis_name="i", threads=1)
    def once(x):
        return jax.lax.psum(x, "i")

    @pyxla.jit(backend="mpi", axis_name="i", threads=1, donate_argnums=0)
    def looped(x):
        return jax.lax.fori_loop(0, count // 2, lambda _, x: once(once(x)), x)

    def bare_loop():
        for _ in range(count // 2):
            world.Allreduce(x, y)
            world.Allreduce(y, x)

    def repeated(function, *arguments):
        def run():
            for _ in range(count):
                function(*arguments)

        return run

    actions = {
        "bare loop": bare_loop,
        "loop": lambda: looped(x),
        "bare call": repeated(world.Allreduce, x, y),
        "call": repeated(once, x),
    }
    return {name: each / count for name, each in medians(world, actions).items()}


def as_rank():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    found = {
        "library": "{} {}.{}.{}".format(MPI.get_vendor()[0], *MPI.get_vendor()[1]),
        "training": time_training(world, MPI.COMM_SELF),
        "all-reduce": [time_all_reduce(world, size) for size in SIZES],
    }
    if world.rank == 0:
        print(json.dumps(found))


def time_jax():
    """On two host devices, with as many threads as XLA likes."""
    jax.config.update("jax_num_cpu_devices", 2)
    mesh, specs = jax.sharding.Mesh(jax.devices("cpu"), "batch"), (jax.P(), jax.P("batch"), jax.P("batch"))
    run = jax.jit(jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False))
    arguments = [jax.device_put(x, jax.NamedSharding(mesh, spec)) for x, spec in zip(inputs(), specs, strict=True)]
    return statistics.median([seconds(lambda: jax.block_until_ready(run(*arguments))) for _ in range(1 + ROUNDS)][1:])


def main():
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}")
    if mpiexec is None:
        sys.exit("there is no mpiexec: install openmpi-bin, or the mpich wheel")
    command = [mpiexec, "-n", "2", sys.executable, __file__, "--rank"]
    job = subprocess.run(command, env=SETTINGS | os.environ, stdout=subprocess.PIPE, text=True, check=True)
    found = json.loads(next(line for line in job.stdout.splitlines() if line.startswith("{")))
    training = found["training"]

    print(f"{found['library']}, jax {jax.__version__}")
    print(f"\n{f'training step: MLP {WIDTHS}, batch {BATCH}':<52} {'ms':>8} {'examples/s':>11} {'of one rank':>12}")
    for name, each in [
        ("pyxla, 1 rank", training["one"]),
        ("pyxla, 2 ranks", training["two"]),
        ("pyxla, 2 ranks that exchange nothing", training["apart"]),
        ("JAX, 2 host devices", time_jax()),
    ]:
        print(f"{name:<52} {each * 1e3:8.2f} {BATCH / each:11,.0f} {training['one'] / each:11.2f}x")

    print(f"\n{'all-reduce, us':<14} {'in a compiled loop':>28} {'as a call of its own':>28}")
    print(f"{'bytes':>14}" + f" {'mpi4py':>10} {'pyxla':>9} {'ratio':>7}" * 2)
    for size, times in zip(SIZES, found["all-reduce"], strict=True):
        pairs = [(times[f"bare {way}"] * 1e6, times[way] * 1e6) for way in ("loop", "call")]
        print(f"{4 * size:14,}" + "".join(f" {bare:10.1f} {own:9.1f} {own / bare:7.2f}" for bare, own in pairs))


if __name__ == "__main__":
    as_rank() if "--rank" in sys.argv else main()
