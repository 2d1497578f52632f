"""Calls an executable on NumPy arrays, by way of `numpy_call.c`."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from pyxla import ArgumentError, ExecutionError, Module, OutOfMemoryError
from pyxla.provisional import native
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.runtime.executable import Executable, ffi, last_error, runtime_function
from pyxla_cpu.runtime.results import Array, ArrayType, Results, array_type, byte_size

_runner_bytes = runtime_function("runner_bytes", "size_t", "size_t")
_expect = runtime_function("expect", "void", "void *, void *, uintptr_t, size_t, size_t, size_t, size_t, intptr_t *")
_run = runtime_function("run", "int", "void *, uintptr_t, uintptr_t")

_DECLINED, _NO_MEMORY, _WRONG_ARGUMENT, _WRONG_RESULT = -1, -2, -3, -4
_raised = threading.local()  # the exception of a host call, until its program has stopped


class DeclinedError(Exception):
    """The program's entry would not start it. Only the backend that wrote such an entry knows why."""


class NumpyProgram:
    """A program over flat leaves. Each call that is under way has a runner to itself. `options` are `Executable`'s."""

    def __init__(self, module: Module, artifact: Artifact, **options: Any) -> None:
        self.name, self.donations = module.name, artifact.donations
        self.arguments = [array_type(leaf) for each in module.entry.parameters for _, leaf in each.shape.leaves()]
        self.results = [array_type(leaf) for _, leaf in module.entry.root.shape.leaves()]
        self.executable = Executable(artifact, module.callbacks, _keep, **options)
        self._idle: list[_Runner] = []

    def __call__(self, *leaves: Array) -> list[Array]:
        if (results := self.try_call(leaves)) is None:
            pairs = zip(leaves, self.arguments, strict=False)
            results = self.try_call(tuple(np.asarray(leaf, order="C").view(dtype) for leaf, (_, dtype) in pairs))
        if results is None:
            raise ArgumentError(f"the arguments do not have the shapes of the parameters of {self.name}")
        return results

    def try_call(self, leaves: tuple[Any, ...]) -> list[Array] | None:
        """The results; or None, with nothing done, unless the leaves can be used as they are.

        Each must be a row-major array of just the right type, and a donated one must be safe to overwrite.
        """
        if len(leaves) != len(self.arguments) or type(leaves) is not tuple:
            return None
        try:
            runner = self._idle.pop()
        except IndexError:
            runner = _Runner(self)
        arrays = runner.results.take()
        status = _run(runner.pointer, id(leaves), id(arrays))
        if status == _WRONG_RESULT:  # a caller changed its shape or flags before letting go of it
            runner.results.forget()
            arrays = runner.results.take()
            status = _run(runner.pointer, id(leaves), id(arrays))
        results = list(arrays)  # held, before another thread can take the runner
        self._idle.append(runner)
        if status:
            if status == _WRONG_ARGUMENT:
                return None
            raise _failure(status)
        for result, argument in runner.donations:
            results[result] = leaves[argument]
        return results


def _keep(error: BaseException) -> str:
    _raised.error = error
    return ""


def _failure(status: int) -> BaseException:
    if status == _DECLINED:
        return DeclinedError()
    if status == _NO_MEMORY:
        return OutOfMemoryError(last_error())
    return vars(_raised).pop("error", None) or ExecutionError(last_error())


class _Runner:
    """The struct of this name in C, and the arrays for results."""

    def __init__(self, owner: NumpyProgram) -> None:
        donations = owner.donations
        self.donations = list(donations.items())
        self.results = Results([((0,), each[1]) if n in donations else each for n, each in enumerate(owner.results)])
        native.require_memory(owner.executable.arena_bytes + self.results.byte_size, f"a call of {owner.name}")
        donated = set(donations.values())
        expected = [_expectation(each, n in donated) for n, each in enumerate(owner.arguments)]
        expected += [_expectation(each, True, donations.get(n, -1)) for n, each in enumerate(owner.results)]
        self._expected = ffi.new("intptr_t[]", [field for each in expected for field in each])
        self.pointer = ffi.new("char[]", _runner_bytes(len(expected)))
        layout = id(np.ndarray), object.__basicsize__, tuple.__basicsize__
        _expect(
            self.pointer, owner.executable.pointer, *layout, len(owner.arguments), len(owner.results), self._expected
        )


def _expectation(array: ArrayType, is_written: bool, same_as: int = -1) -> tuple[int, ...]:
    """The fields of the struct of this name in C."""
    dimensions, dtype = array
    return id(dtype.type), byte_size(array), is_written, same_as, len(dimensions), *dimensions
