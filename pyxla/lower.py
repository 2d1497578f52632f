"""The one list of stages, from HLO to kernels and their memory plan. Every backend, export and plan goes through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from pyxla.expand import expand
from pyxla.fusion import fuse_nests, fuse_rows
from pyxla.fusion.sparse import fuse_sparse
from pyxla.ir import Module
from pyxla.machine import Machine
from pyxla.memory import Plan, plan_memory
from pyxla.optimize.argmax import reuse_min_max
from pyxla.optimize.division import multiply_by_reciprocals
from pyxla.optimize.dot_operands import swap_transposed_dots
from pyxla.optimize.finite import drop_zeros
from pyxla.optimize.packed_weights import pack_constant_weights
from pyxla.optimize.quantized import keep_bytes_narrow
from pyxla.optimize.simplify import simplify
from pyxla.optimize.split_reductions import split_reductions
from pyxla.optimize.transposes import hoist_transposes
from pyxla.optimize.while_loops import optimize_loops
from pyxla.optimize.while_loops.dead_state import drop_dead_state
from pyxla.optimize.while_loops.outputs import mark_loop_outputs
from pyxla.optimize.while_loops.unrolling import unroll_copying_loops
from pyxla.optimize.widening import widen_reread_operands

Pass = Callable[[Module], Module]
Watch = Callable[[str, Module], None]


def lower(
    module: Module,
    machine: Machine,
    *,
    strict: bool = True,
    assume_finite: bool = False,
    passes: Mapping[str, Pass] = {},
    watch: Watch | None = None,
) -> Plan:
    """The plan of a module whose instructions are fusions, custom calls and control flow.

    What cannot be compiled is an `UnsupportedError`, or, unless `strict`, is left as it is. A backend's own `passes`
    see the module once it is expanded. `watch` is shown each stage's name and result.
    """
    stages: dict[str, Pass] = {
        "expand": partial(expand, strict=strict, keep_structure=True, native_types=machine.native_types),
        **passes,
        "simplify": partial(simplify, machine=machine),
        "keep_bytes_narrow": partial(keep_bytes_narrow, machine=machine),
        "widen_reread_operands": partial(widen_reread_operands, machine=machine),
        **({"drop_zeros": partial(drop_zeros, machine=machine)} if assume_finite else {}),
        "hoist_transposes": hoist_transposes,
        "swap_transposed_dots": swap_transposed_dots,
        "optimize_loops": partial(optimize_loops, machine=machine),
        "drop_dead_state": drop_dead_state,
        "multiply_by_reciprocals": multiply_by_reciprocals,
        "reuse_min_max": reuse_min_max,
        "mark_loop_outputs": mark_loop_outputs,
        "unroll_copying_loops": partial(unroll_copying_loops, machine=machine),
        "split_reductions": partial(split_reductions, machine=machine),
        "pack_constant_weights": partial(pack_constant_weights, machine=machine),
        **({"fuse_sparse": partial(fuse_sparse, machine=machine)} if assume_finite else {}),
        "fuse_nests": partial(fuse_nests, machine=machine),
        "fuse_rows": partial(fuse_rows, machine=machine),
    }
    lowered = module
    for name, run in stages.items():
        lowered = run(lowered)
        if watch:
            watch(name, lowered)
    return replace(plan_memory(lowered, reschedule=True), original=module)
