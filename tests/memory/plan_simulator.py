"""Runs a plan literally: every array is read and written at its planned location in real bytes."""

import numpy as np

from pyxla.interpreter import evaluate_instruction
from pyxla.ir import ops
from pyxla.memory import Space

MOVES_NOTHING = (ops.Parameter, ops.Constant, ops.Tuple, ops.GetTupleElement, ops.Bitcast)


def flatten(value):
    return [leaf for each in value for leaf in flatten(each)] if isinstance(value, tuple) else [np.asarray(value)]


def as_bytes(array):
    return np.frombuffer(np.asarray(array).tobytes(), np.uint8)


class Simulator:
    """What a kernel may share is told by its name, not by the planner's rules.

    `in_place` must have its first result where its first operand is. `pointwise_N` may have a result exactly where
    one of its first N operands is. No other overlap of a result with an operand or another result is allowed.
    """

    def __init__(self, plan):
        self.plan = plan
        self.copies = 0

    def __call__(self, *arguments):
        plan, root = self.plan, self.plan.module.entry.root
        leaves = root.shape.leaves()
        self.memory = {(Space.ARENA, 0): np.full(plan.temp_bytes, 0xAB, np.uint8)}
        self.memory |= {(Space.ARGUMENT, n): as_bytes(each) for n, each in enumerate(arguments)}  # read-only
        for n, (_, shape) in enumerate(leaves):
            self.memory[Space.RESULT, n] = np.full(shape.byte_size, 0xCD, np.uint8)
        for result, argument in plan.donations.items():
            self.memory[Space.RESULT, result][:] = self.memory.pop((Space.ARGUMENT, argument))
        self.run(plan.module.entry)
        return [
            self.memory[Space.RESULT, n].view(shape.element_type.dtype).reshape(shape.dimensions)
            for n, (_, shape) in enumerate(leaves)
        ]

    def storage(self, instruction, path=()):
        shape = instruction.shape.at(path)
        space, index, offset = self.plan.location(instruction, path)
        if space is Space.CONSTANT:
            return as_bytes(self.plan.buffer(instruction, path).constant.op.literal.view())
        if shape.byte_size:
            assert offset % min(64, 1 << (shape.byte_size - 1).bit_length()) == 0
        if space is Space.RESULT:
            host = self.plan.module.entry.root.shape.leaves()[index][1]
            assert shape.element_type.byte_width <= host.element_type.byte_width
        found = self.memory[space, index][offset : offset + shape.byte_size]
        assert len(found) == shape.byte_size
        return found

    def read(self, instruction, path=()):
        shape = instruction.shape.at(path)
        if shape.is_tuple:
            return tuple(self.read(instruction, (*path, i)) for i in range(len(shape.elements)))
        return self.storage(instruction, path).view(shape.element_type.dtype).reshape(shape.dimensions).copy()

    def run(self, computation):
        for each in computation.instructions:
            op = each.op
            if isinstance(op, ops.While):
                self.require_shared(each, each.operands[0], op.body.root, *op.body.parameters, *op.condition.parameters)
                while self.run(op.condition) or self.read(op.condition.root):
                    self.run(op.body)
            elif isinstance(op, ops.Conditional):
                number = int(self.read(each.operands[0]))
                self.require_shared(each, op.branches[number].root)
                self.require_shared(each.operands[number + 1], *op.branches[number].parameters)
                self.run(op.branches[number])
            elif isinstance(op, ops.Call):
                self.run(op.function)
            elif not isinstance(op, MOVES_NOTHING):
                self.kernel(each)

    def require_shared(self, *instructions):
        for path, shape in instructions[0].shape.leaves():
            assert not shape.byte_size or len({self.plan.buffer(each, path) for each in instructions}) == 1

    def kernel(self, instruction):
        self.copies += isinstance(instruction.op, ops.Copy)
        sources = [self.storage(each) for each in instruction.operands]
        targets = [self.storage(instruction, path) for path, _ in instruction.shape.leaves()]
        kind = "pointwise_1" if isinstance(instruction.op, ops.Copy) else instruction.name
        for t, target in enumerate(targets):
            assert not any(np.shares_memory(target, other) for other in targets[:t])
            shared = [s for s, source in enumerate(sources) if np.shares_memory(source, target)]
            if kind == "in_place" and t == 0:
                assert shared == [0]
            elif shared:
                assert kind.startswith("pointwise_") and max(shared) < int(kind[-1]), instruction
            for s in shared:
                assert (sources[s].ctypes.data, len(sources[s])) == (target.ctypes.data, len(target))
        results = flatten(evaluate_instruction(instruction, [self.read(each) for each in instruction.operands]))
        for target, result in zip(targets, results, strict=True):
            target[:] = as_bytes(result)
