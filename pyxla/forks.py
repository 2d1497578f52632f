"""Forking while other threads use pyxla. Only the thread that forks goes on in the child; all locks do."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

_LONGEST_WAIT_SECONDS = 30  # a compile may itself be waiting for the thread that forks

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_compiling: list[int] = []  # the threads
_changed = threading.Condition()


def new_lock() -> threading.RLock:
    """A lock that is free in a child, if another thread held it."""
    _locks.add(lock := threading.RLock())
    return lock


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Make forks wait. A compile imports modules and takes locks of Python's own, which no child could recover."""
    with _changed:
        _compiling.append(threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _compiling.remove(threading.get_ident())
            _changed.notify_all()


def _before() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_compiling) <= {threading.get_ident()}, _LONGEST_WAIT_SECONDS)


def _in_child() -> None:
    _compiling[:] = [each for each in _compiling if each == threading.get_ident()]
    _changed.release()
    for lock in _locks:
        if not lock._is_owned():
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_changed.release, after_in_child=_in_child)
