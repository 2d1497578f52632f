"""Expansion: from any valid module to the core set of instructions (see `pyxla.expand.core_set`).

    call(x), to_apply={ clamp(0, p, 1) }     =>     minimum(maximum(broadcast(0), x), broadcast(1))

Each file here holds the rules for one family of operations. `expand` applies them all in the walk that inlines calls,
choosing by the type of each instruction's op. What a rule builds is expanded in turn, so rules may use any operation.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from pyxla import registry
from pyxla.errors import UnsupportedError
from pyxla.expand import identities
from pyxla.expand.argmax import expand_argmax
from pyxla.expand.barriers import flatten_barrier
from pyxla.expand.batch_norm import expand_batch_norm
from pyxla.expand.complex import lower_complex
from pyxla.expand.contractions import expand_mixed_contraction
from pyxla.expand.core_set import has_core_types, is_structure, require_core
from pyxla.expand.cumulative import expand_cumulative
from pyxla.expand.elementwise import expand_elementwise
from pyxla.expand.empty import expand_empty
from pyxla.expand.fft import expand_fft
from pyxla.expand.flatten_tuples import flatten_tuples
from pyxla.expand.inline import inline
from pyxla.expand.linear_algebra import expand_linear_algebra
from pyxla.expand.narrow import lower_narrow_types
from pyxla.expand.scalar_functions import expand_scalar_functions
from pyxla.expand.select_and_scatter import expand_select_and_scatter
from pyxla.expand.sorting import expand_sorting
from pyxla.formulas.compound import COMPOUND_OPS, write_out
from pyxla.formulas.random_bits import rng, rng_bit_generator
from pyxla.interpreter.runnable import require_runnable
from pyxla.ir import Builder, ElementType, Instruction, Module, Op, Rule, ops, rewrite
from pyxla.ir.irregular import regularize
from pyxla.ir.op import classes_with
from pyxla.ir.ops.control import HOST_CALLBACK
from pyxla.machine import CORE_TYPES


def expand(
    module: Module, *, strict: bool = True, keep_structure: bool = False, native_types: Collection[ElementType] = ()
) -> Module:
    """The same program in the core set, or an UnsupportedError that names the instruction in the way.

    Without `strict`, which is enough for planning, what cannot be expanded stays as it is, and so do collectives.
    With `keep_structure`, logistic stays, and contractions keep their integer or bf16 operands as narrow as they are.
    Conversions between f32 and the `native_types` stay too.
    """
    module = regularize(module)
    if strict:
        require_runnable(module)
    rule = _Expander(strict, keep_structure)
    module = inline(module, rule, strict)
    if rule.saw_other_types:
        module = rewrite(lower_narrow_types(lower_complex(module), keep_structure, native_types), rule)
    if strict:
        require_core(module)
    return module


def _expand_elementwise(build: Builder, instruction: Instruction) -> Instruction | None:
    # Other types wait until they are lowered, so that the steps of one function are not rounded one by one.
    return expand_elementwise(build, instruction) if has_core_types(instruction) else None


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


RULES: list[tuple[Rule, Iterable[type[Op]]]] = [
    (_expand_call, [ops.Call, ops.Fusion]),
    (write_out, COMPOUND_OPS),
    (_expand_custom_call, [ops.CustomCall]),
    (flatten_tuples, [ops.GetTupleElement, ops.Constant, ops.While, ops.Conditional, ops.CustomCall]),
    (identities.first_operand, [ops.Copy, ops.AddDependency]),
    (flatten_barrier, [ops.OptimizationBarrier]),
    (identities.drop_scalar_movement, [ops.Reshape, ops.Broadcast]),
    (identities.expand_dimension_size, [ops.GetDimensionSize]),
    (identities.expand_for_one_process, [ops.Collective, ops.ReplicaId, ops.PartitionId]),
    (_expand_elementwise, [ops.Pointwise]),
    (expand_mixed_contraction, [ops.Contraction]),
    (expand_argmax, [ops.Reduce]),
    (expand_scalar_functions, [ops.Map, ops.Reduce, ops.ReduceWindow, ops.Scatter]),
    (expand_cumulative, [ops.ReduceWindow]),
    (expand_select_and_scatter, [ops.SelectAndScatter]),
    (expand_batch_norm, [ops.BatchNormInference, ops.BatchNormTraining, ops.BatchNormGrad]),
    (expand_sorting, [ops.Sort, ops.TopK]),
    (expand_linear_algebra, [ops.Cholesky, ops.TriangularSolve]),
    (expand_fft, [ops.Fft]),
    (rng, [ops.Rng]),
    (rng_bit_generator, [ops.RngBitGenerator]),
]
"""Each rule, with the ops that it is offered. The first one to give a replacement wins."""


_BY_CLASS = {each: [rule for rule, kinds in RULES if issubclass(each, tuple(kinds))] for each in classes_with(Op)}


class _Expander:
    """All the rules as one."""

    def __init__(self, strict: bool, keep_structure: bool) -> None:
        self.saw_other_types = False
        self._strict, self._keep_structure = strict, keep_structure

    def __call__(self, build: Builder, instruction: Instruction) -> Instruction | None:
        is_empty = False
        for each in (instruction, *instruction.operands):
            shape = each.shape
            is_empty |= 0 in shape.dimensions
            if shape.element_type not in CORE_TYPES and shape.is_array:
                self.saw_other_types = True
        if self._keep_structure and not is_empty and is_structure(instruction):
            return None
        try:
            if is_empty and (replacement := expand_empty(build, instruction)):
                return replacement
            for rule in _BY_CLASS.get(type(instruction.op), ()):
                is_wanted = self._strict or rule is not identities.expand_for_one_process
                if is_wanted and (replacement := rule(build, instruction)):
                    return replacement
        except UnsupportedError:
            if self._strict:
                raise
        return None
