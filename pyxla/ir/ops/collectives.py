"""Operations in which the processes that run one program exchange data."""

from __future__ import annotations

from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation
from pyxla.ir.op import Ints, Op, Shapes, attribute
from pyxla.ir.shape import Shape

Groups = tuple[Ints, ...]


class Collective(Op, kw_only=True):
    """Every process must reach it, so it counts as an effect. Its result's shape depends on how many they are."""

    channel_id: int = attribute("channel_id", default=0)
    has_effect = True


class GroupCollective(Collective, kw_only=True):
    """An exchange within each of `groups`; with none, among all."""

    groups: Groups = attribute("replica_groups", default=())
    use_global_device_ids: bool = attribute("use_global_device_ids", default=False)


class AllReduce(GroupCollective, opcode="all-reduce", kw_only=True):
    """Each operand, reduced over the group."""

    reducer: Computation = attribute("to_apply", "called_computation_ids")


class ReduceScatter(GroupCollective, opcode="reduce-scatter", kw_only=True):
    """Of each operand reduced over the group, member i gets part i along `dimension`."""

    reducer: Computation = attribute("to_apply", "called_computation_ids")
    dimension: int = attribute("dimensions")


class AllGather(GroupCollective, opcode="all-gather", kw_only=True):
    """The members' operands, joined along `dimension`."""

    dimension: int = attribute("dimensions")


class AllToAll(GroupCollective, opcode="all-to-all", kw_only=True):
    """Part j of member i becomes part i of member j: parts along the one of `dimensions`, or else the operands."""

    dimensions: Ints = attribute("dimensions", default=())


class CollectiveBroadcast(GroupCollective, opcode="collective-broadcast", kw_only=True):
    """The operand of the group's first member; zeros outside every group."""


class CollectivePermute(Collective, opcode="collective-permute", kw_only=True):
    """Each (source, target) pair sends the operand; a process that is no target gets zeros."""

    pairs: Groups = attribute("source_target_pairs", default=())


class ReplicaId(Op, opcode="replica-id", arity=0):
    """Which replica this process is."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return Shape(ElementType.U32)


class PartitionId(Op, opcode="partition-id", arity=0):
    """Which partition this process is."""

    def infer(self, operands: Shapes, declared: Shape) -> Shape:
        return Shape(ElementType.U32)
