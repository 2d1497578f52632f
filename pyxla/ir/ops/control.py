"""Tuples, calls, loops and branches."""

from __future__ import annotations

from pyxla.errors import VerifyError
from pyxla.ir import require
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Ints, Op, Shapes, attribute
from pyxla.ir.shape import Shape
from pyxla.ir.traits import Storage

HOST_CALLBACK = "pyxla_host_callback"
"""The target of a custom call whose `config` is an index into the module's callbacks."""

ALLOCATE_BUFFER = "AllocateBuffer"
"""XLA's target for an array whose elements are not defined yet."""

OperandAliases = tuple[tuple[Ints, int, Ints], ...]
"""Results that take over an operand's storage: (path in the result, operand number, path in the operand)."""


class Tuple(Storage, opcode="tuple"):
    """Its operands, bundled. It has no storage of its own."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return Shape.tuple(operands)


class GetTupleElement(Storage, opcode="get-tuple-element", arity=1):
    """One element of a tuple."""

    index: int = attribute("index", "tuple_index")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if not 0 <= self.index < len(operands[0].elements):
            raise VerifyError(f"index={self.index} is outside the shape {operands[0]}")
        return operands[0].elements[self.index]


class Call(Op, opcode="call"):
    """The result of another computation."""

    function: Computation = attribute("to_apply", "called_computation_ids")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return require.call(self.function, operands)


class Fusion(Op, opcode="fusion"):
    """A call that runs as one kernel: the instructions inside have no storage in the plan.

    `tasks` and `overwritable` are pyxla's own. A row fusion holds other fusions, and runs them `tasks` times, each time
    for one of as many equal runs of every array that they give. A task has done with the `overwritable` operands by
    the time that it writes a result.
    """

    kind: str = attribute("kind", "fusion_kind")
    function: Computation = attribute("calls", "called_computation_ids")
    aliases: OperandAliases = attribute("output_to_operand_aliasing", "output_operand_aliasing", ())
    tasks: int = attribute("tasks", "tuple_index", 0)
    overwritable: Ints = attribute("overwritable", "dimensions", ())

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if self.tasks and not all(0 <= each < len(operands) for each in self.overwritable):
            raise VerifyError(f"overwritable must name some of the fusion's {len(operands)} operands")
        return require.call(self.function, operands)


class While(Op, opcode="while", arity=1):
    """The operand, put through `body` for as long as `condition` holds of it."""

    condition: Computation = attribute("condition", "called_computation_ids")
    body: Computation = attribute("body", "called_computation_ids")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        require.call(self.condition, operands, Shape(ElementType.PRED))
        return require.call(self.body, operands, operands[0])


class Conditional(Op, opcode="conditional"):
    """Branch i applied to operand i + 1, for the i that the first operand picks.

    A pred picks branch 0 if it is true. An s32 that is out of range picks the last.
    """

    branches: tuple[Computation, ...] = attribute("branch_computations", "called_computation_ids")

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        if not self.branches or len(operands) != len(self.branches) + 1:
            raise VerifyError(f"a conditional with {len(self.branches)} branches cannot take {len(operands)} operands")
        if len(self.branches) != 2 or not operands[0].compatible(Shape(ElementType.PRED)):
            require.compatible("the branch index", operands[0], Shape(ElementType.S32))
        for branch, operand in zip(self.branches, operands[1:], strict=True):
            require.call(branch, [operand], self.branches[0].root.shape)
        return self.branches[0].root.shape


class CustomCall(Op, opcode="custom-call"):
    """An operation that a plugin supplies under the name `target`. `config` is its own to read."""

    target: str = attribute("custom_call_target")
    config: str = attribute("backend_config", default="")
    side_effect: bool = attribute("custom_call_has_side_effect", default=False)
    functions: tuple[Computation, ...] = attribute("called_computations", "called_computation_ids", ())
    aliases: OperandAliases = attribute("output_to_operand_aliasing", "output_operand_aliasing", ())

    @property
    def has_effect(self) -> bool:  # type: ignore[override]
        return self.side_effect


class OptimizationBarrier(Storage, opcode="opt-barrier", arity=1):
    """Its operand, which rewrites may not look through."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return operands[0]


class AfterAll(Op, opcode="after-all"):
    """A token that follows all its operands."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return Shape(ElementType.TOKEN)


class AddDependency(Op, opcode="add-dependency", arity=2):
    """The first operand, once the second, a token, is there."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return operands[0]


class Unknown(Op):
    """An operation that pyxla reads, prints and plans, but cannot run. Its attributes are the instruction's extras."""

    spelling: str

    @property
    def opcode(self) -> str:  # type: ignore[override]
        return self.spelling

    has_effect = True
