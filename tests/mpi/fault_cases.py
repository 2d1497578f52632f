"""Three ranks that go wrong in ways which they survive. Each reports what it saw."""

import os
import threading

import numpy as np
from mpi4py import MPI
from ranks import report

import pyxla
from pyxla_cpu.build import toolchain

world = MPI.COMM_WORLD
rank, seen = world.rank, {}


def total(scale=1, size=2, groups="{}", **options):
    text = f"""HloModule total
        add {{ a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT r = f32[] add(a, b) }}
        ENTRY main {{
          x = f32[{size}] parameter(0)
          scale = f32[] constant({scale})
          scales = f32[{size}] broadcast(scale), dimensions={{}}
          y = f32[{size}] multiply(x, scales)
          ROOT z = f32[{size}] all-reduce(y), replica_groups={groups}, to_apply=add
        }}"""
    return pyxla.compile(pyxla.parse(text), backend="mpi", **options)


def attempt(name, action):
    try:
        seen[name] = action()
    except pyxla.Error as error:
        seen[name] = f"{type(error).__name__}: {error}"


def count_builds(*arguments, build=toolchain.Build.link):
    seen["builds"] += 1
    return build(*arguments)


def without_a_compiler():
    os.environ["CC"] = "no-such-compiler"
    try:
        return total(5)
    finally:
        del os.environ["CC"]


def beside_a_message_of_the_users():
    text = (
        "HloModule m\nENTRY m { x = f32[2] parameter(0)\n ROOT y = f32[2] collective-permute(x), source_target_pairs="
    )
    swap, own = pyxla.compile(pyxla.parse(text + "{{0,1},{1,2},{2,0}} }"), backend="mpi"), np.zeros(2, np.float32)
    request = world.Irecv(own, MPI.ANY_SOURCE, MPI.ANY_TAG)
    result = swap(x)
    world.Send(np.float32([7, 7]), rank)
    request.Wait()
    return result.tolist(), own.tolist()


def on_freed_communicators():
    """An attribute is copied to each duplicate of a communicator, and told when that is freed."""
    alive = []
    key = MPI.Comm.Create_keyval(lambda *_: alive.append(None) or True, lambda *_: alive.pop())
    for _ in range(10):
        comm = world.Dup()
        comm.Set_attr(key, alive.append(None) or True)
        run = total(comm=comm, threads=1)
        assert run(x)[0] == 6
        comm.Free()
    seen["communicators left of 10"] = len(alive)
    return run(x).tolist()


def from_two_threads():
    sums = []
    threads = [threading.Thread(target=lambda: sums.extend(once(x)[0] for _ in range(10))) for _ in range(2)]
    [each.start() for each in threads], [each.join() for each in threads]
    return sums


x, seen["builds"], toolchain.Build.link = np.float32([rank + 1, 0]), 0, count_builds
once, again = total(threads=1), total(threads=1)
seen["builds of one program"] = seen["builds"]
twice, donated = total(2, donate_argnums=0), x.copy()

attempt("other constant", lambda: total(1 + (rank == 2)))
attempt("other shape", lambda: total(size=2 + (rank == 1)))
attempt("wrong size", lambda: total(groups="{{0,1}}"))
attempt("other call", lambda: twice(donated) if rank == 0 else once(x))
seen["donated"] = donated.tolist()
attempt("compile against call", lambda: total(3) if rank == 0 else once(x))
attempt("bad option on one", lambda: total(target="vax" if rank == 1 else "native"))
attempt("no compiler", without_a_compiler)
attempt("bad comm", lambda: total(comm=MPI.COMM_NULL))
attempt("afterwards", lambda: (once if rank else again)(x).tolist())
attempt("strided on one", lambda: once(np.repeat(x, 2)[::2] if rank == 1 else x).tolist())
attempt("own communicator", lambda: total(comm=world.Split(rank % 2))(x).tolist())
attempt("user's message", beside_a_message_of_the_users)
attempt("call after free", on_freed_communicators)
attempt("threads", from_two_threads)
attempt("profile", lambda: [each.work for each in once.profile(x).kernels])
if rank == 0:
    attempt("explained", lambda: (once.memory_analysis().output_size_in_bytes, "".join(once.stages().values())))
if rank != 1:
    attempt("left", lambda: once(x))
    attempt("still left", lambda: once(x))
report(rank, seen)
