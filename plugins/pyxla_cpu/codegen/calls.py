"""Custom calls whose plugin gives C, as kernels."""

from __future__ import annotations

from pyxla import PluginError
from pyxla.plugin import Instruction, ops
from pyxla.provisional import registry
from pyxla_cpu.codegen.code import comment
from pyxla_cpu.codegen.files import KERNEL_PARAMETERS, Function
from pyxla_cpu.codegen.kernels import KernelFunction, describe
from pyxla_cpu.targets import Target

_MOST_SCRATCH_BYTES = 1 << 20


class Calls:
    def __init__(self, target: Target, threads: int, prefix: str, by_text: dict[object, Function]) -> None:
        self._target, self._threads, self._prefix, self._functions = target, threads, prefix, by_text

    def kernel(self, call: Instruction) -> KernelFunction | None:
        """None for a call that has to run in Python."""
        assert isinstance(call.op, ops.CustomCall)
        meaning = registry.custom_call(call.op.target)
        if meaning is None or meaning.c_source is None:
            return None
        source = meaning.c_source(call)
        if source.scratch_bytes > _MOST_SCRATCH_BYTES:
            raise PluginError(f"{call.place}: the C of {call.op.target!r} asks for more than 1 MiB of scratch")
        shared = min(self._threads, source.tasks) > 1 and source.tasks * source.cost >= 3 * self._target.parallel_cost
        first, limit = ("begin", "end") if shared else (0, source.tasks)
        lines = [
            f"static const int64_t sizes[] = {{{', '.join(map(str, source.sizes or [0]))}}};",
            f"pyxla_call call = {{(const void *const *)arrays, arrays + {len(call.operands)}, sizes, 0, scratch, "
            f"frame->context, {0 if shared or self._threads == 1 else 'frame'}}};",
            *([] if shared else ["(void)begin, (void)end;"]),
            f"for (call.task = {first}; call.task < {limit}; call.task++) {{",
            f"    if ({source.name}(&call) != 0) return 1;",
            "}",
            "return 0;",
        ]
        name = f"{self._prefix}call{len(self._functions)}"
        needs = {text: text for text in source.sources}
        routine = source.name if getattr(meaning.c_source, "__module__", "").startswith("pyxla.routines") else ""
        note = comment(describe(call))
        function = Function(name, KERNEL_PARAMETERS, lines, needs, comment=note, is_foreign=True, routine=routine)
        function = self._functions.setdefault((*lines, *source.sources), function)
        steps = source.tasks if shared else 1
        return KernelFunction(function, steps, scratch_bytes=source.scratch_bytes, failure=source.failure)
