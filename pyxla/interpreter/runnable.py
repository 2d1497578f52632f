"""What no backend can run, though pyxla reads, prints and plans it."""

from __future__ import annotations

from pyxla import registry
from pyxla.errors import UnsupportedError
from pyxla.interpreter.host import host_function
from pyxla.ir import Instruction, Module, Shape, ops
from pyxla.ir.ops.control import HOST_CALLBACK

HARMLESS_ATTRIBUTES = frozenset(
    {
        # Notes for people and tools.
        *("frontend_attributes", "metadata", "origin", "statistics", "is_composite", "inferred_dimension"),
        # Where, when and how to compute.
        *("backend_config", "sharding", "parameter_replication", "outer_dimension_partitions", "constrain_layout"),
        *("cross_program_prefetch_index", "execution_thread", "schedule", "all_reduce_id", "barrier"),
        # Leave to be less exact, which pyxla does not take.
        *("algorithm", "operand_precision", "precision_config", "result_accuracy", "is_stable", "is_associative"),
    }
)
"""Attributes that may be ignored without changing a result."""

_ELIDED = (
    "the constant's value was left out of the file as {...}. Dump the module whole, with"
    " XLA_FLAGS=--xla_dump_large_constants=true, as a protobuf (--xla_dump_hlo_as_proto), or from JAX with"
    " lowered.compiler_ir('hlo').as_hlo_text(print_large_constants=True)"
)


def require_runnable(module: Module) -> None:
    """Raise an UnsupportedError that names the first instruction that has no known meaning in one process."""
    for computation in module.computations:
        for instruction in computation.instructions:
            if reason := _objection(module, instruction):
                raise UnsupportedError(f"{module.file + ': ' if module.file else ''}{instruction.place}: {reason}")


def _objection(module: Module, instruction: Instruction) -> str | None:
    op, dtype = instruction.op, instruction.shape.element_type
    match op:
        case ops.Elementwise("remainder") if dtype.is_complex:
            return "complex numbers have no remainder"
        case ops.TopK() if instruction.operands[0].shape.element_type.is_complex:
            return "complex numbers have no order for topk to go by"
        case ops.Constant(None):
            return _ELIDED
        case ops.Unknown():
            return f"pyxla cannot run the operation {op.opcode!r}"
        case ops.CustomCall(target):
            if target == HOST_CALLBACK:
                host_function(module, instruction)
            elif registry.custom_call(target) is None:
                return f"no plugin gives a meaning to the custom call {target!r}"
            return None  # its other attributes are the plugin's to read
        case ops.StochasticConvert() if not (dtype.is_integer and instruction.operands[0].shape.element_type.is_float):
            return "stochastic-convert is defined only from floats to integers"
        case ops.Bitcast() if instruction.shape.byte_size != instruction.operands[0].shape.byte_size:
            return f"a bitcast from {instruction.operands[0].shape} to {instruction.shape} changes the size in bytes"
        case ops.Collective() if _needs_others(module, instruction):
            return f"this {op.opcode} exchanges data between several processes, and the program runs in one"
        case ops.Collective() if _changes_type(instruction):
            return f"this {op.opcode} must give the element types of its operands, not {instruction.shape}"
    for extra in instruction.extras:
        if extra.key not in HARMLESS_ATTRIBUTES:
            return f"pyxla does not know the attribute {extra.key}={extra.text} of {op.opcode}, so cannot ignore it"
    return None


def _needs_others(module: Module, collective: Instruction) -> bool:
    """Whether its groups, the module's header or its result's dimensions speak of a process other than 0."""
    op = collective.op
    groups = op.pairs if isinstance(op, ops.CollectivePermute) else getattr(op, "groups", ())
    counts = [extra.text for extra in module.extras if extra.key in ("replica_count", "num_partitions")]
    given, results = _arrays(*collective.operands), _arrays(collective)
    return (
        any(process != 0 for group in groups for process in group)
        or (not groups and any(count != "1" for count in counts))
        or [each.dimensions for each in given] != [each.dimensions for each in results]
    )


def _changes_type(collective: Instruction) -> bool:
    pairs = zip(_arrays(*collective.operands), _arrays(collective), strict=True)
    return any(given.element_type is not result.element_type for given, result in pairs)


def _arrays(*instructions: Instruction) -> list[Shape]:
    return [leaf for each in instructions for _, leaf in each.shape.leaves()]
