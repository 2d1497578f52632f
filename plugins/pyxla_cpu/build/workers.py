"""Threads for work that does not need the GIL, such as waiting for a compiler."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")


def finished(value: Value) -> Future[Value]:
    future: Future[Value] = Future()
    future.set_result(value)
    return future


class Workers(ThreadPoolExecutor):
    """Once the main thread has ended, an executor takes no more work. Other threads and exit handlers still compile."""

    def submit(self, function: Callable[..., Value], /, *arguments: Any, **keywords: Any) -> Future[Value]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError:
            return finished(function(*arguments, **keywords))
