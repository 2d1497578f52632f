"""Threads for work that does not need the GIL, such as waiting for a compiler."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")

_SWITCH_SECONDS = 2e-4


@contextlib.contextmanager
def prompt_threads() -> Iterator[None]:
    """Starting a compiler takes a worker the GIL a dozen times, and a busy thread keeps it for 5 ms each time."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    try:
        yield
    finally:
        if usual > 2 * _SWITCH_SECONDS:  # or else another thread's compile has set it, and will put it back
            sys.setswitchinterval(usual)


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
