"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyxla.expand import expand
from pyxla.fusion import fuse_nests, fuse_rows
from pyxla.ir import Module
from pyxla.optimize.positions_of_extremes import reuse_extremes
from pyxla.optimize.product_order import swap_transposed_dots
from pyxla.optimize.simplify import simplify
from pyxla.optimize.split_reductions import split_reductions
from pyxla.optimize.while_loops.invariants import hoist_invariants
from pyxla.optimize.while_loops.outputs import mark_loop_outputs
from pyxla.optimize.while_loops.unrolling import unroll_copying_loops


def optimize(module: Module, *, strict: bool = True, watch: Callable[[str, Module], None] | None = None) -> Module:
    """The module as fused kernels and control flow. `watch` is shown each pass's name and result.

    What cannot be compiled is an `UnsupportedError`, or, unless `strict`, is left as it is.
    """
    passes: dict[str, Callable[[Module], Module]] = {
        "expand": partial(expand, strict=strict),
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
    for name, run in passes.items():
        module = run(module)
        if watch:
            watch(name, module)
    return module
