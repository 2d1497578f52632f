"""The arrays of one C function of the program: pointers into the planned memory, or variables of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from pyxla import ElementType, Literal
from pyxla.plugin import Instruction, ops
from pyxla.provisional import CORE_TYPES, Array, Body, Copy, Ints, Plan, Space, storage_type
from pyxla_cpu.codegen.code import pointer
from pyxla_cpu.codegen.files import Function

_LOCAL_BYTES = 1024
_LOCAL_INVARIANT_BYTES = 4096  # a copy is aligned, and known not to change
_ALL_LOCAL_BYTES = 12 << 10


class Frame:
    """`constants` numbers the literals of the whole program."""

    def __init__(self, plan: Plan, constants: dict[Literal, int]) -> None:
        self.calls: dict[str, Function] = {}
        self.written: set[Array] = set()
        self._plan, self._constants = plan, constants
        self._arrays: dict[tuple[int, ElementType, int], Array] = {}
        self._buffers: dict[Array, int] = {}  # several arrays are views of one if their types or sizes differ
        self._addresses: dict[Array, str] = {}
        self._in_memory: set[int] = set()  # buffers that another function reads or writes

    def array(self, instruction: Instruction, path: Ints = ()) -> Array:
        shape = instruction.shape.at(path)
        dtype, size = storage_type(shape.element_type), shape.size
        if dtype not in CORE_TYPES:  # kernels never compute on it, so it is only moved
            dtype, size = ElementType.U8, shape.byte_size
        buffer = self._plan.buffer(instruction, path).id
        key = buffer, dtype, size
        if key not in self._arrays:
            self._arrays[key] = array = Array(f"a{len(self._arrays)}", dtype, size)
            self._buffers[array] = buffer
            self._addresses[array] = self._address(instruction, path) if size else "frame->arena"
        return self._arrays[key]

    def results(self, instruction: Instruction) -> list[Array]:
        arrays = [self.array(instruction, path) for path, _ in instruction.shape.leaves()]
        self.written.update(arrays)
        return arrays

    def _address(self, instruction: Instruction, path: Ints) -> str:
        space, index, offset = self._plan.location(instruction, path)
        if space is Space.CONSTANT:
            constant = self._plan.buffer(instruction, path).constant
            assert constant and isinstance(constant.op, ops.Constant) and constant.op.literal
            index = self._constants.setdefault(constant.op.literal, len(self._constants))
        base = "frame->arena" if space is Space.ARENA else f"frame->{space.value}s[{index}]"
        return f"((char *){base} + {offset})" if offset else base

    def _state(self, loop: Instruction) -> set[int]:
        return {self._plan.buffer(loop, path).id for path, _ in loop.shape.leaves()}

    def keep_in_memory(self, loop: Instruction) -> None:
        """The loop is a function of its own, which looks for its state where the plan has it."""
        self._in_memory |= self._state(loop)

    def localize(self, loop: Instruction, body: Body) -> tuple[Body, list[Array]]:
        """Choose small arrays of a loop to be variables, and give its body with their way in and out of memory."""
        state, views = self._state(loop), Counter(self._buffers.values())
        local, before, after, room = [], [], [], _ALL_LOCAL_BYTES
        for array in sorted(self._buffers, key=lambda each: each.byte_size):
            buffer, is_written = self._buffers[array], array in self.written
            if views[buffer] > 1 or buffer in self._in_memory or not (is_written or buffer in state):
                continue
            if 0 < array.byte_size <= min(_LOCAL_BYTES if is_written else _LOCAL_INVARIANT_BYTES, room):
                local.append(array)
                room -= array.byte_size
                if buffer in state:
                    home = Array(f"{array.name}_home", array.type, array.size)
                    self._addresses[home] = self._addresses[array]
                    before.append(Copy(array, home))
                    if is_written:
                        after.append(Copy(home, array))
        return [*before, *body, *after], local

    def pointers(self, local: Collection[Array]) -> list[str]:
        """The declarations of the arrays that are not variables."""
        return [pointer(each, address) for each, address in self._addresses.items() if each not in local]
