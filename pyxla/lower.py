"""The one list of stages, from HLO to kernels and their memory plan. Every backend, export and plan goes through it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from pyxla.expand import expand
from pyxla.fusion import fuse_nests, fuse_rows
from pyxla.ir import Module
from pyxla.machine import Machine
from pyxla.memory import Plan, plan_memory
from pyxla.optimize.argmax import reuse_extremes
from pyxla.optimize.dot_operands import swap_transposed_dots
from pyxla.optimize.simplify import simplify
from pyxla.optimize.split_reductions import split_reductions
from pyxla.optimize.while_loops.invariants import hoist_invariants
from pyxla.optimize.while_loops.outputs import mark_loop_outputs
from pyxla.optimize.while_loops.unrolling import unroll_copying_loops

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
        "expand": partial(expand, strict=strict),
        **passes,
        "simplify": simplify,
        "hoist_invariants": hoist_invariants,
        "swap_transposed_dots": swap_transposed_dots,
        "reuse_extremes": reuse_extremes,
        "mark_loop_outputs": mark_loop_outputs,
        "unroll_copying_loops": unroll_copying_loops,
        "split_reductions": split_reductions,
        "fuse_nests": fuse_nests,
        "fuse_rows": fuse_rows,
    }
    lowered = module
    for name, run in stages.items():
        lowered = run(lowered)
        if watch:
            watch(name, lowered)
    return replace(plan_memory(lowered, reschedule=True), original=module)
