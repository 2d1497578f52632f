"""Showing that a long step is alive."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator

_TICK_SECONDS = 0.5
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def progress(activity: str) -> Iterator[None]:
    """On a terminal, show the activity and its seconds so far. A short one shows nothing."""
    # Once Python is exiting, it starts no more threads.
    if not (sys.stderr and sys.stderr.isatty() and threading.main_thread().is_alive()):
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def show() -> None:
        line = ""
        while not done.wait(_TICK_SECONDS):
            line = f"{time.monotonic() - start:3.0f} s  {activity}"[: shutil.get_terminal_size().columns - 1]
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
        if line:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
