"""Tuples, calls, loops and branches, and collectives in a world of one process."""

from __future__ import annotations

import numpy as np

from pyxla.formulas.compound import COMPOUND_OPS, write_out
from pyxla.interpreter.evaluation import Evaluator, Value, leaves, nest, rule
from pyxla.interpreter.host import call_on_host, expander
from pyxla.interpreter.numbers import Array
from pyxla.ir import Instruction, Op, ops


@rule(ops.Tuple, copies=0)
def _tuple(evaluator: Evaluator, op: ops.Tuple, instruction: Instruction, *elements: Value) -> Value:
    return elements


@rule(ops.GetTupleElement, copies=0)
def _get_tuple_element(evaluator: Evaluator, op: ops.GetTupleElement, instruction: Instruction, x: Value) -> Value:
    return x[op.index]


@rule(ops.Copy, ops.OptimizationBarrier, ops.AddDependency, copies=0)
def _identity(evaluator: Evaluator, op: Op, instruction: Instruction, x: Value, *tokens: Value) -> Value:
    return x


@rule(ops.AfterAll, copies=0)
def _after_all(evaluator: Evaluator, op: ops.AfterAll, instruction: Instruction, *tokens: Value) -> Array:
    return np.zeros(0, bool)


@rule(ops.Call, ops.Fusion, copies=0)
def _call(evaluator: Evaluator, op: ops.Call | ops.Fusion, instruction: Instruction, *arguments: Value) -> Value:
    return evaluator.call(op.function, arguments)


@rule(ops.While, copies=0)
def _while(evaluator: Evaluator, op: ops.While, instruction: Instruction, state: Value) -> Value:
    while evaluator.call(op.condition, [state]):
        state = evaluator.call(op.body, [state])
    return state


@rule(ops.Conditional, copies=0)
def _conditional(
    evaluator: Evaluator, op: ops.Conditional, instruction: Instruction, selector: Array, *operands: Value
) -> Value:
    index = int(not selector) if selector.dtype == bool else int(selector)
    if not 0 <= index < len(op.branches):
        index = -1
    return evaluator.call(op.branches[index], [operands[index]])


@rule(*COMPOUND_OPS, copies=0)
def _compound(evaluator: Evaluator, op: Op, instruction: Instruction, *operands: Value) -> Value:
    return evaluator.call(evaluator.expansion(instruction, write_out), operands)


@rule(ops.CustomCall, copies=2)
def _custom_call(evaluator: Evaluator, op: ops.CustomCall, instruction: Instruction, *operands: Value) -> Value:
    if expand := expander(op):
        return evaluator.call(evaluator.expansion(instruction, expand), operands)
    return nest(instruction.shape, iter(call_on_host(evaluator.module, instruction, leaves(operands))))


@rule(ops.ReplicaId, ops.PartitionId, copies=0)
def _process_number(evaluator: Evaluator, op: Op, instruction: Instruction) -> Array:
    return np.zeros((), np.uint32)


@rule(ops.AllReduce, ops.ReduceScatter, ops.AllGather, ops.AllToAll, ops.CollectiveBroadcast, ops.CollectivePermute)
def _collective(evaluator: Evaluator, op: ops.Collective, instruction: Instruction, *operands: Value) -> Value:
    arrays = leaves(operands)
    if isinstance(op, ops.CollectivePermute) and not op.pairs:
        arrays = [np.zeros_like(each) for each in arrays]
    return nest(instruction.shape, iter(arrays))
