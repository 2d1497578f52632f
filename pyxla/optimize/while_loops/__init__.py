"""The passes that rewrite `while` loops, and in `state` what they all need to know of one.

`optimize_loops` applies the rules of `short`, `weights` and `invariants` in one walk, inner loops first, since each
changes what is invariant in the loops around it.
"""

from __future__ import annotations

from pyxla.ir import Builder, Instruction, Module, ops
from pyxla.ir.rewrite import rewrite_where
from pyxla.machine import PORTABLE, Machine
from pyxla.optimize.simplify import simplifying_rule
from pyxla.optimize.while_loops.invariants import find_invariants, move_invariants
from pyxla.optimize.while_loops.short import unroll_short_loop
from pyxla.optimize.while_loops.weights import arrange_weights


def optimize_loops(module: Module, machine: Machine = PORTABLE) -> Module:
    simplify = simplifying_rule(machine)

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        if not isinstance(op := instruction.op, ops.While):
            return simplify(build, instruction)
        if (unrolled := unroll_short_loop(build, instruction)) or not isinstance(op.body.root.op, ops.Tuple):
            return unrolled
        invariants = find_invariants(op.body, machine)
        if (body := arrange_weights(op.body, invariants.keys(), machine)) is not op.body:
            op, invariants = ops.While(op.condition, body), find_invariants(body, machine)
        return move_invariants(build, op, build.unpack(instruction.operands[0]), invariants, machine)

    return rewrite_where(module, ops.While, rule)
