"""Rank 1 stops in the way that the argument names, while rank 0 goes on."""

import contextlib
import os
import signal
import sys
from dataclasses import replace

import numpy as np
from mpi4py import MPI

import pyxla

TEXT = """HloModule fatal
ENTRY main {
  x = f32[] parameter(0)
  y = f32[] custom-call(x), custom_call_target="pyxla_host_callback", backend_config="0"
  ROOT z = f32[] collective-permute(y), source_target_pairs={{0,1},{1,0}}
}"""
way = sys.argv[1] if MPI.COMM_WORLD.rank == 1 else None


def callback(x):
    if way == "callback":
        raise ValueError("the callback broke")
    if way == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    return [x]


if way == "exit at once":
    sys.exit()
if way == "raise at once":
    raise ValueError("the script broke")
run = pyxla.compile(replace(pyxla.parse(TEXT), callbacks=(callback,)), backend="mpi")
if way == "exit":
    sys.exit(3)
if way == "finalize":
    MPI.Finalize()
    sys.exit()
if way == "raise":
    raise ValueError("the script broke")
if sys.argv[1] == "raise" or "mpi4py.run" in sys.modules:
    MPI.COMM_WORLD.Barrier()  # where pyxla cannot reach it
# Catching the error must not leave the other rank inside the collective.
with contextlib.suppress(Exception) if way else contextlib.nullcontext():
    run(np.float32(1))
MPI.COMM_WORLD.Barrier()
print("went on")
