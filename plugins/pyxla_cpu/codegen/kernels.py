"""Kernels: a fusion as statements to inline, or as a C function that threads can share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyxla.plugin import Computation, Instruction, ops
from pyxla.provisional import (
    SPARSE_FUSION,
    Array,
    Body,
    For,
    Index,
    Nest,
    Region,
    Statement,
    Switch,
    Var,
    has_small_weights,
    nests,
    sparse_kernel,
    storage_type,
    structure,
    to_text,
    uniform_value,
    volume,
    within,
)
from pyxla_cpu.codegen.code import comment, pointer
from pyxla_cpu.codegen.files import KERNEL_PARAMETERS, Function
from pyxla_cpu.codegen.inlining import INLINED_UNROLLING
from pyxla_cpu.codegen.library import Library
from pyxla_cpu.codegen.printer import print_body
from pyxla_cpu.rounding import ceil_div
from pyxla_cpu.schedule.choice import Schedule, choose_schedule, is_better_scalar
from pyxla_cpu.schedule.effort import Effort, schedule_for
from pyxla_cpu.schedule.general import CHUNKS, Lowered, lower_general
from pyxla_cpu.schedule.loops import Steps
from pyxla_cpu.schedule.normalize import normalize
from pyxla_cpu.schedule.pairs import lower_pairs
from pyxla_cpu.schedule.plain import call_fill, call_reduction
from pyxla_cpu.schedule.prefetch import fetch_next_task
from pyxla_cpu.schedule.rows import task_nests
from pyxla_cpu.schedule.scratch import Scratch
from pyxla_cpu.targets import Target

_LARGEST_RECORD = 8
_PAGE_BYTES = 4096
_UNROLLING = 24  # statements that unrolling may bring a kernel to
_PARAMETERS = {Var(2**31): "begin", Var(2**31): "end"}  # the steps that a call of a kernel is to run

Listings = dict[str, str]
"""The loop IR before and after scheduling, by the names that `stages()` gives them."""


class KernelFunction(NamedTuple):
    """A function that takes an instruction's operands and then its results. Threads may share its `steps`."""

    function: Function
    steps: int = 1
    chunks: int = CHUNKS
    scratch_bytes: int = 0
    failure: str = ""  # what it means if a custom call's does not return 0


def record_size(computation: Computation) -> int:
    """The size of the largest small array that is put together from scalars, as a state of named quantities is."""
    functions = [each.op.function for each in computation.instructions if isinstance(each.op, ops.Fusion)]
    return max((each.shape.size for body in functions for each in body.instructions if _is_record(each)), default=0)


def _is_record(instruction: Instruction) -> bool:
    if not isinstance(instruction.op, (ops.Concatenate, ops.Pad)) or instruction.shape.size > _LARGEST_RECORD:
        return False
    return all(each.shape.size == 1 or uniform_value(each) is not None for each in instruction.operands)


def describe(instruction: Instruction) -> str:
    return " ".join(filter(None, [f"%{instruction.name}", instruction.metadata.source, str(instruction.shape)]))


class Kernels:
    """Lowers fusions. Those that do the same share one function."""

    def __init__(
        self, target: Target, threads: int, prefix: str, by_text: dict[object, Function], listings: Listings
    ) -> None:
        self._listings, self._given = listings, _PARAMETERS
        self._target, self._threads, self._prefix = target, threads, prefix
        self._by_structure: dict[object, KernelFunction] = {}
        self._by_text, self._effort = by_text, Effort.FULL

    def inline(self, fusion: Instruction, operands: Sequence[Array], results: Sequence[Array], record: int) -> Region:
        """A small kernel in a loop. Cheap work on arrays of up to `record` elements is done on scalars."""
        body: list[Statement] = []
        self._list(f"\n// {describe(fusion)}")
        for nest in map(normalize, nests(fusion.callees[0], operands, results)):
            schedule = (
                Schedule() if is_better_scalar(nest, record, self._target) else choose_schedule(nest, self._target)
            )
            # Unrolling is for arrays that then stay in registers.
            vectors = volume(nest.reduced if schedule.along else nest.variables) / schedule.width
            is_long = vectors > 0.75 * self._target.registers and (schedule.along or not nest.reduction)
            lowered = lower_general(nest, schedule, self._target, _UNROLLING if is_long else INLINED_UNROLLING)
            body += self._listed(nest, lowered.body)
        return Region(body, results, describe(fusion))

    def kernel(self, fusion: Instruction, effort: Effort) -> KernelFunction:
        assert isinstance(fusion.op, ops.Fusion)
        key = structure(fusion.op.function), fusion.op.tasks, effort, *map(has_small_weights, fusion.operands)
        if (found := self._by_structure.get(key)) is None:
            self._effort = effort
            found = self._by_structure[key] = self._build(fusion)
        return found

    def copy(self, copy: Instruction) -> KernelFunction:
        """A copy of a large array, which threads can share."""
        size = copy.shape.byte_size
        lines = [
            f"size_t start = (size_t)begin * {_PAGE_BYTES}, stop = AT_MOST({size}u, (size_t)end * {_PAGE_BYTES});",
            "__builtin_memcpy((char *)arrays[1] + start, (char *)arrays[0] + start, stop - start);",
        ]
        return KernelFunction(self._function(copy, lines, Library()), steps=ceil_div(size, _PAGE_BYTES), chunks=2)

    def _listed(self, nest: Nest, body: Body) -> Body:
        if self._listings:
            self._list(to_text(nest, self._given), to_text(body, self._given))
        return body

    def _list(self, before: str, after: str = "") -> None:
        if self._listings:
            self._listings["nests.txt"] += before + "\n"
            self._listings["scheduled.txt"] += (after or before) + "\n"

    def _function(self, instruction: Instruction, lines: Sequence[str], library: Library) -> Function:
        name, note = f"{self._prefix}kernel{len(self._by_text)}", comment(describe(instruction))
        function = Function(name, KERNEL_PARAMETERS, [*lines, "return 0;"], library.definitions, comment=note)
        return self._by_text.setdefault(tuple(lines), function)

    def _build(self, fusion: Instruction) -> KernelFunction:
        operands = [
            Array(f"in{n}", storage_type(x.shape.element_type), x.shape.size, has_small_weights=has_small_weights(x))
            for n, x in enumerate(fusion.operands)
        ]
        results = [
            Array(f"out{n}", storage_type(x.element_type), x.size) for n, (_, x) in enumerate(fusion.shape.leaves())
        ]
        scratch, steps = Scratch(), Steps(*map(Index.of, _PARAMETERS))
        self._list(f"\n// {describe(fusion)}")
        if isinstance(fusion.op, ops.Fusion) and fusion.op.tasks:
            lowered = self._lower_rows(fusion.op, operands, results, scratch, steps)
        elif isinstance(fusion.op, ops.Fusion) and fusion.op.kind == SPARSE_FUSION:
            sparse = sparse_kernel(fusion.op.function, operands, results, self._target)
            assert sparse
            lowered = Lowered(sparse.body)
            self._list(to_text(sparse.body) if self._listings else "")
        else:
            first, *others = nests(fusion.callees[0], operands, results)
            lowered = self._lower(first, scratch, steps)
            rest = [statement for nest in others for statement in self._lower(nest, scratch).body]
            if rest and lowered.steps > 1:  # the thread that has the first step does them
                rest = [Switch(within(steps.begin, 1), [rest, []])]
            lowered = lowered._replace(body=[*lowered.body, *rest])

        library = Library()
        lines = [pointer(each, f"arrays[{n}]") for n, each in enumerate(operands + results)]
        lines += [pointer(each, f"(scratch + {offset})") for each, offset in scratch.offsets.items()]
        lines += print_body(lowered.body, library, self._target, _PARAMETERS)
        return KernelFunction(self._function(fusion, lines, library), lowered.steps, lowered.chunks, scratch.peak)

    def _lower(self, nest: Nest, scratch: Scratch, steps: Steps | None = None) -> Lowered:
        """With `steps`, the nest runs only that range of its steps, provided that it is worth sharing."""
        nest, top = normalize(nest), scratch.top
        is_part, steps = steps is None, steps if self._threads > 1 else None  # of a kernel that has other nests
        if is_part and (filling := call_fill(nest, self._target)):
            lowered = Lowered([filling])
        elif is_part and (reducing := call_reduction(nest, self._target, scratch)):
            call, rest = reducing
            lowered = Lowered([call, *(self._lower_general(rest, None, unrolling=0).body if rest else [])])
        elif self._effort <= Effort.VECTOR:
            lowered = self._lower_general(nest, steps, unrolling=0)
        elif paired := lower_pairs(nest, self._target):
            lowered = Lowered(paired)
        elif contracted := self._lower_contraction(nest, scratch, steps):
            lowered = contracted
        else:
            lowered = self._lower_general(nest, steps, _UNROLLING)
        written = [*(store.array for store in nest.stores), *scratch.free_from(top)]
        return lowered._replace(body=[Region(self._listed(nest, lowered.body), written)])

    def _lower_contraction(self, nest: Nest, scratch: Scratch, steps: Steps | None) -> Lowered | None:
        if not nest.reduction or not nest.reduction.contraction:
            return None
        from pyxla_cpu.schedule.matmul import as_matmul, lower_matmul, lower_matvec  # which many programs never need

        if not (matmul := as_matmul(nest, self._target)):
            return lower_matvec(nest, self._target, steps)
        threads = self._threads if steps and matmul.is_worth_sharing(self._target) else 1
        is_tailored = self._effort is Effort.TAILORED
        return lower_matmul(matmul, self._target, scratch, threads, steps if threads > 1 else None, is_tailored)

    def _lower_general(self, nest: Nest, steps: Steps | None, unrolling: int) -> Lowered:
        schedule = schedule_for(nest, self._effort, self._target)
        is_shared = schedule.cost >= self._target.parallel_cost
        return lower_general(nest, schedule, self._target, unrolling, steps if is_shared else None)

    def _lower_rows(
        self,
        op: ops.Fusion,
        operands: Sequence[Array],
        results: Sequence[Array],
        scratch: Scratch,
        steps: Steps,
    ) -> Lowered:
        task = Var(op.tasks)
        self._given = {**_PARAMETERS, task: "task"}
        self._list(f"// for each task < {op.tasks}")
        found = fetch_next_task(task_nests(op.function, operands, results, scratch, task), task, self._target)
        body = [statement for nest in found for statement in self._lower(nest, scratch).body]
        if self._threads == 1:
            return Lowered([For(task, body)])
        return Lowered([For(task, body, *steps)], op.tasks)
