"""A planned module as C functions: its control flow, with small kernels inlined and the others called.

A loop is one function, whose small arrays are variables; `inlining` says what it holds. Long stretches are cut into
parts, since a C compiler's time grows faster than the length of a function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pyxla import Literal, UnsupportedError
from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import (
    ALLOCATE_BUFFER,
    CORE_TYPES,
    Array,
    Const,
    Copy,
    Index,
    Load,
    Plan,
    Statement,
    Store,
    Switch,
    Verbatim,
    While,
    Write,
    control_flow,
    instruction_count,
    uniform_value,
)
from pyxla_cpu.codegen.calls import Calls
from pyxla_cpu.codegen.code import comment
from pyxla_cpu.codegen.files import PROGRAM_PARAMETERS, Function
from pyxla_cpu.codegen.frames import Frame
from pyxla_cpu.codegen.inlining import inlined_into, tiny_kernels
from pyxla_cpu.codegen.kernels import KernelFunction, Kernels, Listings, describe, record_size
from pyxla_cpu.codegen.library import Library
from pyxla_cpu.codegen.printer import print_body
from pyxla_cpu.rounding import round_up
from pyxla_cpu.schedule.effort import choose_efforts
from pyxla_cpu.schedule.width import suited_target
from pyxla_cpu.targets import LINE_PAIR_BYTES, Target

_LONGEST_LOOP = 400  # kernels in one function
_LONGEST_PART = 100
_TIMED_COPY_BYTES, _TIMED_WORK = 4096, 64  # less is faster than the clock, and counts as the loop that it is in

_ALLOCATION = ops.CustomCall(ALLOCATE_BUFFER)

Emit = Callable[[Function, Target], None]


class CProgram:
    """`functions` come callees first, and the last is the `pyxla_program`."""

    def __init__(self, plan: Plan, target: Target, shared: dict[object, Function]) -> None:
        self.plan, self.target = plan, target
        self.shared = shared  # kernels and custom calls, by their text
        self.functions: list[Function] = []
        self.constants: dict[Literal, int] = {}
        self.calls: list[Instruction] = []  # the custom calls; status n + 1 says that call n failed
        self.failures: list[str] = []  # what to tell the user then
        self.host_calls: list[int] = []  # the numbers of those that run in Python
        self.parts: list[Instruction | None] = []  # what each mark times; None for the clock itself
        self.scratch_bytes = 0  # for each thread
        self.threads = 1  # that it can use
        self.listings: Listings = {}  # if they were asked for

    @property
    def full_plan(self) -> Plan:
        return replace(self.plan, scratch_bytes=self.scratch_bytes * self.threads)


def generate(
    plan: Plan,
    target: Target,
    threads: int,
    *,
    prefix: str = "pyxla_",
    entry: str = "",
    beside: CProgram | None = None,
    profiled: bool = False,
    listed: bool = False,
    emit: Emit | None = None,
) -> CProgram:
    """The C for a plan that `lower` gave. Every name that it defines starts with `prefix`.

    A program shares its kernels with the one that it is built `beside`, and `entry` tells their other functions apart.
    `emit` is given each function as soon as it is written.
    """
    program = CProgram(plan, suited_target(plan.module, target), shared=beside.shared if beside else {})
    program.listings = {"nests.txt": "", "scheduled.txt": ""} if listed else {}
    return _Generator(program, threads, prefix, entry, profiled, emit).program


class _Generator:
    def __init__(
        self, program: CProgram, threads: int, prefix: str, entry: str, profiled: bool, emit: Emit | None
    ) -> None:
        plan, self.program, self._target, self._threads = program.plan, program, program.target, threads
        self._prefix, self._profiled, self._emit = prefix + entry, profiled, emit
        self._kernels = Kernels(program.target, threads, prefix, program.shared, program.listings)
        self._calls = Calls(program.target, threads, prefix, program.shared)
        self._efforts = choose_efforts(plan.module, program.target)
        self._lengths: dict[Computation, int] = {}
        self._record = 0  # see `record_size`
        self._listed: set[str] = set()
        self._loop: int | None = None  # the number, as a part, of the loop that is being written as one function
        self._inlined: set[Instruction] = set()
        for computation in reversed(control_flow(plan.module.entry)):
            self._lengths[computation] = sum(map(self._length, computation.instructions))
        frame = self._frame()
        self._function("main", frame, self._sequence(plan.module.entry, frame))

    def _length(self, instruction: Instruction) -> int:
        """How many kernels and other steps the instruction becomes."""
        if isinstance(instruction.op, ops.Storage) or instruction.op == _ALLOCATION:
            return 0
        return 1 + sum(self._lengths.get(each, 0) for each in instruction.callees)

    def _frame(self) -> Frame:
        return Frame(self.program.plan, self.program.constants)

    def _function(
        self, name: str, frame: Frame, body: Sequence[Statement], local: Sequence[Array] = (), note: str = ""
    ) -> Function:
        library = Library()
        lines = [*frame.pointers(set(local)), *print_body(body, library, self._target, local=local), "return 0;"]
        callees = list(frame.calls.values())
        function = Function(
            self._prefix + name, PROGRAM_PARAMETERS, lines, library.definitions, callees, note, is_loop=bool(local)
        )
        return self._add(function._replace(is_public=name == "main"))

    def _add(self, function: Function) -> Function:
        self.program.functions.append(function)
        if self._emit:
            self._emit(function, self._target)
        return function

    def _call(self, function: Function, frame: Frame) -> Statement:
        frame.calls[function.name] = function
        return Verbatim(f"{{ int status = {function.name}(frame); if (status) return status; }}")

    def _sequence(self, computation: Computation, frame: Frame) -> list[Statement]:
        instructions = list(filter(self._length, computation.instructions))
        if self._loop is not None:
            outer, self._record = self._record, record_size(computation)
            statements = self._statements(instructions, frame)
            self._record = outer
            return statements
        if len(instructions) <= _LONGEST_PART:
            return self._statements(instructions, frame)
        calls = []
        self._inlined.update(tiny_kernels(instructions))
        for start in range(0, len(instructions), _LONGEST_PART):
            inner = self._frame()
            body = self._statements(instructions[start : start + _LONGEST_PART], inner)
            calls.append(self._call(self._function(f"part{len(self.program.functions)}", inner, body), frame))
        return calls

    def _statements(self, instructions: Sequence[Instruction], frame: Frame) -> list[Statement]:
        return [statement for each in instructions for statement in self._instruction(each, frame)]

    def _instruction(self, instruction: Instruction, frame: Frame) -> Iterator[Statement]:
        match op := instruction.op:
            case ops.While() if instruction not in self._inlined and self._length(instruction) <= _LONGEST_LOOP:
                frame.keep_in_memory(instruction)
                yield from self._mark(self._loop)
                yield self._call(self._loop_function(instruction), frame)
            case ops.While(condition, body):
                test = self._sequence(condition, frame)
                yield While(test, Load(frame.array(condition.root), Index()), self._sequence(body, frame))
            case ops.Conditional(branches):
                selector = Load(frame.array(instruction.operands[0]), Index())
                yield Switch(selector, [self._sequence(each, frame) for each in branches])
            case ops.Copy():
                copy = self._copy(instruction, frame)
                yield from self._timed(instruction, copy) if instruction.shape.byte_size > _TIMED_COPY_BYTES else copy
            case ops.Fusion(function=function):
                operands, results = [*map(frame.array, instruction.operands)], frame.results(instruction)
                if instruction in self._inlined:
                    region = self._kernels.inline(instruction, operands, results, self._record)
                    is_timed = self._loop is None or (self._profiled and instruction_count(function) >= _TIMED_WORK)
                    yield from self._timed(instruction, [region]) if is_timed else [region]
                else:
                    call = self._run(
                        self._kernels.kernel(instruction, self._efforts[instruction]), operands + results, frame
                    )
                    yield from self._timed(instruction, [Verbatim(f"{{ {call}; }}", operands + results)])
            case ops.CustomCall():
                yield from self._timed(instruction, [self._custom_call(instruction, op, frame)])
            case _:
                raise UnsupportedError(f"{instruction.place}: the cpu backend cannot compile {instruction.opcode}")

    def _loop_function(self, loop: Instruction) -> Function:
        outer, frame = (self._loop, self._inlined), self._frame()
        self._loop, self._inlined = (
            self._part(loop),
            {loop, *inlined_into(loop, self._target, outer[0] is not None, self._efforts)},
        )
        statements = [*self._instruction(loop, frame), *self._mark(self._loop), *self._mark(self._part(None))]
        body, local = frame.localize(loop, statements)
        self._loop, self._inlined = outer
        return self._function(f"loop{len(self.program.functions)}", frame, body, local, comment(describe(loop)))

    def _copy(self, copy: Instruction, frame: Frame) -> list[Statement]:
        plan = self.program.plan
        if not copy.shape.byte_size or (self._loop is None and plan.location(copy) == plan.location(copy.operands[0])):
            return []
        (source,), (target,) = copy.operands, frame.results(copy)
        if self._threads > 1 and copy.shape.byte_size >= 2 * self._target.part_bytes:
            arrays = [frame.array(source), target]
            return [Verbatim(f"{{ {self._run(self._kernels.copy(copy), arrays, frame)}; }}", arrays)]
        if copy.shape.element_type in CORE_TYPES and (value := uniform_value(source)) is not None:
            return [Write([Store(target, Index(), Const(target.type, value))])]
        return [Copy(target, frame.array(source))]

    def _custom_call(self, call: Instruction, op: ops.CustomCall, frame: Frame) -> Statement:
        arrays, number = [*map(frame.array, call.operands), *frame.results(call)], len(self.program.calls)
        self.program.calls.append(call)
        failure = f"{call.place}: the custom call {op.target!r} failed"
        if kernel := self._calls.kernel(call):
            text, failure = self._run(kernel, arrays, frame), kernel.failure or failure
        else:
            self.program.host_calls.append(number)
            text = f"HOST({number}, {_names(arrays)})"
        self.program.failures.append(failure)
        return Verbatim(f"if ({text}) return {number + 1};", arrays)

    def _run(self, kernel: KernelFunction, arrays: Sequence[Array], frame: Frame) -> str:
        """The C expression that runs a kernel and gives its status."""
        program, name = self.program, kernel.function.name
        if name not in self._listed:
            self._listed.add(name)
            self._add(kernel.function)
        frame.calls[name] = kernel.function
        program.scratch_bytes = max(program.scratch_bytes, round_up(kernel.scratch_bytes, LINE_PAIR_BYTES))
        if kernel.steps == 1:
            return f"RUN({name}, 1, {_names(arrays)})"
        program.threads = self._threads
        return f"PARALLEL_FOR({name}, {kernel.steps}, {kernel.chunks}, {_names(arrays)})"

    def _timed(self, instruction: Instruction, body: list[Statement]) -> list[Statement]:
        return [*self._mark(self._loop), *body, *self._mark(self._part(instruction))]

    def _part(self, instruction: Instruction | None) -> int:
        self.program.parts.append(instruction)
        return len(self.program.parts) - 1

    def _mark(self, part: int | None) -> list[Statement]:
        return [Verbatim(f"frame->mark(frame, {part});")] if self._profiled and part is not None else []


def _names(arrays: Sequence[Array]) -> str:
    return ", ".join(each.name for each in arrays) or "0"
