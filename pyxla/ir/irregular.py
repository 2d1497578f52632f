"""Instructions that XLA accepts, though they break the rules in `ops`, and the regular ones that stand for them.

Dumps hold these. They are read, printed and planned as they are, and `regularize` replaces them before a backend or a
pass sees the module.
"""

from __future__ import annotations

from dataclasses import replace

from pyxla.errors import VerifyError
from pyxla.ir import asynchronous, ops
from pyxla.ir.builder import Builder
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Instruction
from pyxla.ir.module import Module
from pyxla.ir.rewrite import rewrite
from pyxla.ir.shape import Shape
from pyxla.ir.verifier import check_shape

_MIXABLE = frozenset(each for each in ElementType if each.is_float and each.bits <= 32)
_NEVER_MIXED = frozenset(
    {
        *(ops.Constant, ops.Tuple, ops.GetTupleElement, ops.Call, ops.Fusion, ops.While, ops.Conditional),
        *(ops.OptimizationBarrier, ops.AddDependency, ops.BitcastConvert),
    }
)
_HAVE_OTHER_FORMS = frozenset(
    {ops.Unknown, ops.DynamicSlice, ops.DynamicUpdateSlice, ops.RngBitGenerator, ops.Dot, ops.Convolution}
)
_ADD_OPERANDS = ("sparsity", "sparsity_config", "block_scaling_config")


def regularize(module: Module) -> Module:
    """The module without irregular and asynchronous instructions; the same object if it has none."""
    suspects = [each for computation in module.computations for each in computation.instructions]
    # Checking every shape again is slow. With one type of float, only a tuple can hide another.
    if len(_MIXABLE.intersection([each.shape.element_type for each in suspects])) < 2:
        suspects = [each for each in suspects if type(each.op) in _HAVE_OTHER_FORMS or _may_mix_in_a_tuple(each)]
    if all(each.opcode not in asynchronous.OPCODES and _is_regular(each) for each in suspects):
        return module
    return rewrite(module, lambda build, each: asynchronous.in_one_step(build, each) or _regular_form(build, each))


def has_regular_form(instruction: Instruction) -> bool:
    return _regular_form(Builder(), instruction) is not None


def _may_mix_in_a_tuple(instruction: Instruction) -> bool:
    return bool(instruction.shape.elements) and type(instruction.op) not in _NEVER_MIXED


def _is_regular(instruction: Instruction) -> bool:
    try:
        check_shape(instruction)
    except VerifyError:
        return False
    return True


def _regular_form(build: Builder, instruction: Instruction) -> Instruction | None:
    if _is_regular(instruction):
        return None
    for rule in _with_scalar_starts, _with_next_state, _as_unknown, _in_one_precision:
        if regular := rule(build, instruction):
            return regular
    return None


def _with_scalar_starts(build: Builder, instruction: Instruction) -> Instruction | None:
    """Until 2019 a dynamic slice took its start as one vector."""
    if not isinstance(instruction.op, ops.DynamicSlice | ops.DynamicUpdateSlice) or len(instruction.operands) < 2:
        return None
    *arrays, vector = instruction.operands
    if vector.shape.dimensions != (rank := arrays[0].shape.rank,):
        return None
    starts = [build.reshape(build.slice_along(vector, 0, d, d + 1), ()) for d in range(rank)]
    return _keep_if_regular(build, instruction.with_operands((*arrays, *starts)))


def _with_next_state(build: Builder, instruction: Instruction) -> Instruction | None:
    """Inside a fusion, a bit generator may give the bits alone."""
    if not isinstance(instruction.op, ops.RngBitGenerator) or len(instruction.operands) != 1:
        return None
    pair = Shape.tuple([instruction.operands[0].shape, instruction.shape])
    both = _keep_if_regular(build, replace(instruction, shape=pair, after=()))
    return both and build.keep(Instruction(ops.GetTupleElement(1), (both,), instruction.shape, instruction.name))


def _as_unknown(build: Builder, instruction: Instruction) -> Instruction | None:
    """A sparse or scaled product has further operands, to which pyxla gives no meaning."""
    key = next((extra.key for extra in instruction.extras if extra.key in _ADD_OPERANDS), None)
    if key is None or not isinstance(instruction.op, ops.Contraction):
        return None
    return build.keep(instruction.with_operands(instruction.operands, ops.Unknown(f"{instruction.opcode} with {key}")))


def _in_one_precision(build: Builder, instruction: Instruction) -> Instruction | None:
    """Compilers for accelerators fold conversions between floats into their neighbours, as in `f32 add(bf16, f32)`."""
    if type(instruction.op) in _NEVER_MIXED:
        return None
    parameters = (each for callee in instruction.op.callees for each in callee.parameters)
    shapes = (each.shape for each in (instruction, *instruction.operands, *parameters))
    floats = _MIXABLE.intersection(leaf.element_type for shape in shapes for _, leaf in shape.leaves())
    if len(floats) < 2:
        return None
    for common in sorted(floats | {ElementType.F32}, key=lambda each: (-each.bits, each.name)):
        operands = tuple(_converted(build, each, _retyped(each.shape, common)) for each in instruction.operands)
        uniform = replace(instruction, operands=operands, shape=_retyped(instruction.shape, common), after=())
        if _keep_if_regular(build, uniform):
            return _converted(build, uniform, instruction.shape)
    return None


def _keep_if_regular(build: Builder, instruction: Instruction) -> Instruction | None:
    return build.keep(instruction) if _is_regular(instruction) else None


def _retyped(shape: Shape, common: ElementType) -> Shape:
    if shape.is_tuple:
        return Shape.tuple(_retyped(each, common) for each in shape.elements)
    return replace(shape, element_type=common) if shape.element_type in _MIXABLE else shape


def _converted(build: Builder, x: Instruction, shape: Shape) -> Instruction:
    """`x` with the types of `shape`, and with its layouts, which a bitcast of the result would need."""
    if x.shape == shape:
        return x
    if shape.is_tuple:
        return build.pack([_converted(build, build.element(x, i), each) for i, each in enumerate(shape.elements)])
    return build.keep(Instruction(ops.Convert(), (x,), shape, x.name, x.metadata, x.line))
