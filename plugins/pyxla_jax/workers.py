"""A thread pool that also serves while the process ends."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")


class Workers(ThreadPoolExecutor):
    """Once the main thread has ended, an executor takes no more work. Other threads and exit handlers still compile."""

    def submit(self, function: Callable[..., Value], /, *arguments: Any, **keywords: Any) -> Future[Value]:
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError:
            future: Future[Value] = Future()
            future.set_result(function(*arguments, **keywords))
            return future
