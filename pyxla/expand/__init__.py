"""Expansion: from any valid module to the core set of instructions (see `pyxla.expand.core_set`).

Each file here holds the rules for one family of operations. `expand` applies them all in the walk that inlines calls,
choosing by the type of each instruction's op. What a rule builds is expanded in turn, so rules may use any operation.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable

from pyxla import registry
from pyxla.errors import UnsupportedError
from pyxla.expand import identities
from pyxla.expand.barriers import flatten_barrier
from pyxla.expand.contractions import expand_mixed_contraction
from pyxla.expand.core_set import has_core_types, require_core
from pyxla.expand.empty import expand_empty
from pyxla.expand.extremes import expand_extremes
from pyxla.expand.flatten_tuples import flatten_tuples
from pyxla.expand.inline import inline
from pyxla.expand.scalar_functions import expand_scalar_functions
from pyxla.interpreter.runnable import require_runnable
from pyxla.ir import Builder, Instruction, Module, Op, Rule, ops, rewrite
from pyxla.ir.definitions import COMPOUND_OPS, write_out
from pyxla.ir.irregular import regularize
from pyxla.ir.op import OPS
from pyxla.ir.ops.control import HOST_CALLBACK
from pyxla.machine import CORE_TYPES

__all__ = ["expand"]


def expand(module: Module, *, strict: bool = True) -> Module:
    """The same program in the core set, or an UnsupportedError that names the instruction in the way.

    Without `strict`, which is enough for planning, what cannot be expanded stays as it is, and so do collectives.
    """
    module = regularize(module)
    if strict:
        require_runnable(module)
    rule = _Expander(strict)
    module = inline(module, rule, strict)
    if rule.saw_other_types:
        from pyxla.expand.complex import lower_complex
        from pyxla.expand.narrow import lower_narrow_types

        module = rewrite(lower_narrow_types(lower_complex(module)), rule)
    if strict:
        require_core(module)
    return module


def _from_file(name: str) -> Rule:
    """The rule `expand_NAME` of the file NAME, which is imported only for a program that needs it."""
    rules: list[Rule] = []

    def rule(build: Builder, instruction: Instruction) -> Instruction | None:
        if not rules:
            rules.append(getattr(importlib.import_module(f"{__name__}.{name}"), f"expand_{name}"))
        return rules[0](build, instruction)

    return rule


def _expand_elementwise(build: Builder, instruction: Instruction) -> Instruction | None:
    # Other types wait until they are lowered, so that the steps of one function are not rounded one by one.
    return _elementwise(build, instruction) if has_core_types(instruction) else None


def _expand_call(build: Builder, instruction: Instruction) -> Instruction:
    """For the calls that plugins build; `inline` has dealt with the module's own."""
    return build.inline(instruction.op.callees[0], instruction.operands)


def _expand_custom_call(build: Builder, instruction: Instruction) -> Instruction | None:
    op = instruction.op
    assert isinstance(op, ops.CustomCall)
    meaning = None if op.target == HOST_CALLBACK else registry.custom_call(op.target)
    if not (meaning and meaning.expand):
        return None
    result = meaning.expand(build, instruction)
    if result is not None and not result.shape.compatible(instruction.shape):
        raise UnsupportedError(
            f"{instruction.place}: the custom call {op.target!r} gives {result.shape}, not {instruction.shape}"
        )
    return result


_elementwise = _from_file("elementwise")

RULES: list[tuple[Rule, Iterable[type[Op]]]] = [
    (_expand_call, [ops.Call, ops.Fusion]),
    (write_out, COMPOUND_OPS),
    (_expand_custom_call, [ops.CustomCall]),
    (flatten_tuples, [ops.GetTupleElement, ops.Constant, ops.While, ops.Conditional, ops.CustomCall]),
    (identities.first_operand, [ops.Copy, ops.AddDependency]),
    (flatten_barrier, [ops.OptimizationBarrier]),
    (identities.drop_scalar_movement, [ops.Reshape, ops.Broadcast]),
    (identities.expand_dimension_size, [ops.GetDimensionSize]),
    (identities.expand_for_one_process, [op for op in OPS.values() if issubclass(op, ops.Collective)]),
    (identities.expand_for_one_process, [ops.ReplicaId, ops.PartitionId]),
    (_expand_elementwise, [ops.Elementwise, ops.Compare, ops.Select, ops.Clamp, ops.ReducePrecision]),
    (_expand_elementwise, [ops.Convert, ops.BitcastConvert, ops.StochasticConvert]),
    (expand_mixed_contraction, [ops.Dot, ops.Convolution]),
    (expand_extremes, [ops.Reduce]),
    (expand_scalar_functions, [ops.Map, ops.Reduce, ops.ReduceWindow, ops.Scatter]),
    (_from_file("cumulative"), [ops.ReduceWindow]),
    (_from_file("select_and_scatter"), [ops.SelectAndScatter]),
    (_from_file("batch_norm"), [ops.BatchNormInference, ops.BatchNormTraining, ops.BatchNormGrad]),
    (_from_file("sorting"), [ops.Sort, ops.TopK]),
    (_from_file("linear_algebra"), [ops.Cholesky, ops.TriangularSolve]),
    (_from_file("fft"), [ops.Fft]),
    (_from_file("random"), [ops.Rng, ops.RngBitGenerator]),
]
"""Each rule, with the ops that it is offered. The first one to give a replacement wins."""


class _Expander:
    """All the rules as one."""

    def __init__(self, strict: bool) -> None:
        self.saw_other_types = False
        self._strict = strict
        self._rules: dict[type[Op], list[Rule]] = {}
        for rule, kinds in RULES:
            for kind in kinds:
                if strict or not issubclass(kind, ops.Collective | ops.ReplicaId | ops.PartitionId):
                    self._rules.setdefault(kind, []).append(rule)

    def __call__(self, build: Builder, instruction: Instruction) -> Instruction | None:
        is_empty = False
        for each in (instruction, *instruction.operands):
            shape = each.shape
            is_empty |= 0 in shape.dimensions
            if shape.element_type not in CORE_TYPES and shape.is_array:
                self.saw_other_types = True
        try:
            if is_empty and (replacement := expand_empty(build, instruction)):
                return replacement
            for rule in self._rules.get(type(instruction.op), ()):
                if replacement := rule(build, instruction):
                    return replacement
        except UnsupportedError:
            if self._strict:
                raise
        return None
