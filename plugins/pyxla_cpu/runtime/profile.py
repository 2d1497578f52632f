"""Where a program's time goes, kernel by kernel."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyxla import Module
from pyxla.plugin import Instruction, ops
from pyxla.provisional import is_reduction
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.codegen.program import CProgram
from pyxla_cpu.runtime.numpy_call import NumpyProgram
from pyxla_cpu.runtime.results import Array

_SECONDS = 0.5
_FEWEST_CALLS, _MOST_CALLS = 4, 200
_SHOWN = 40


@dataclass(frozen=True)
class KernelTime:
    """`seconds` and `runs` are for one call of the program. A loop stands for the least kernels inside it."""

    name: str
    work: str
    shape: str
    source: str | None
    seconds: float
    runs: int
    caller: str | None = None  # the user's own line, if `source` is in a library


@dataclass(frozen=True)
class Profile:
    """The kernels, slowest first, each with its least time in several calls."""

    kernels: tuple[KernelTime, ...]

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.kernels)

    def __str__(self) -> str:
        total, rest = self.seconds or 1, self.kernels[_SHOWN:]
        lines = [f"{'us':>10} {'share':>6} {'runs':>6}  {'kernel':<24} {'work':<24} {'result':<28} source"]
        for each in self.kernels[:_SHOWN]:
            figures = f"{each.seconds * 1e6:10.1f} {each.seconds / total:6.1%} {each.runs:6}"
            place = " from ".join(map(_short, filter(None, [each.source, each.caller])))
            lines.append(f"{figures}  {each.name:<24.24} {each.work:<24.24} {each.shape:<28.28} {place}")
        if rest:
            lines.append(f"{sum(each.seconds for each in rest) * 1e6:10.1f} in {len(rest)} more kernels")
        return "\n".join([*map(str.rstrip, lines), f"{self.seconds * 1e6:10.1f} in all"])


def _short(source: str) -> str:
    return source.rpartition("-packages" + os.sep)[2].removeprefix(os.getcwd() + os.sep)


def measure(module: Module, program: CProgram, artifact: Artifact, context: int, leaves: Sequence[Any]) -> Profile:
    times = new_times(program)
    run, samples = NumpyProgram(module, artifact, context=context, times=times), list[Any]()
    deadline = time.perf_counter() + _SECONDS
    most = 1 if module.entry.has_effect else _MOST_CALLS  # effects are not repeated
    while len(samples) < most and (len(samples) < _FEWEST_CALLS or time.perf_counter() < deadline):
        times[:] = 0
        run(*([np.copy(each) for each in leaves] if module.aliases else leaves))
        samples.append(times.copy())
    return to_profile(program.parts, np.min(samples, axis=0))


def new_times(program: CProgram) -> Array:
    """What profiled code counts in: the time of the last mark, and then each part's seconds and runs."""
    return np.zeros(1 + 2 * len(program.parts))


def to_profile(parts: Sequence[Instruction | None], times: Array) -> Profile:
    counts = list(zip(parts, times[1::2].tolist(), times[2::2].tolist(), strict=True))
    clock = min((seconds / runs for part, seconds, runs in counts if runs and not part), default=0.0)
    kernels = [
        KernelTime(
            part.name,
            _work(part),
            str(part.shape),
            _source(part),
            max(seconds - clock * runs, 0.0),
            int(runs),
            part.metadata.caller or None,
        )
        for part, seconds, runs in counts
        if part
    ]
    return Profile(tuple(sorted(kernels, key=lambda each: -each.seconds)))


def _source(instruction: Instruction) -> str | None:
    return instruction.metadata.source or instruction.metadata.op_name or None


def _work(instruction: Instruction) -> str:
    """The operations that say most about a kernel."""
    if isinstance(instruction.op, ops.CustomCall):
        return instruction.op.target
    if not isinstance(instruction.op, ops.Fusion):
        return instruction.opcode
    inside = instruction.op.function.instructions
    telling = [_work(each) for each in inside if is_reduction(each) or isinstance(each.op, ops.Fusion)]
    last = next(each for each in reversed(inside) if not isinstance(each.op, ops.Tuple))
    return " ".join(telling) or last.opcode
