"""Finds plugins, and looks up what they add.

Plugins are the entry points of the group `pyxla`, and a few modules of the core that use the same hooks. Each is loaded
on first need and on its own, so that a broken one warns once, adds nothing, and leaves the others alone.
"""

from __future__ import annotations

import atexit
import functools
import importlib.metadata
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import pluggy

from pyxla import forks
from pyxla import plugin as hooks
from pyxla.errors import PluginError
from pyxla.plugin import Backend, CustomCall, Reader, ResourceOp

Record = TypeVar("Record")

DISTRIBUTION = "pyxla-compiler"
_GROUP = "pyxla"
_RECORDS: dict[str, type] = {
    "pyxla_backends": Backend,
    "pyxla_readers": Reader,
    "pyxla_custom_calls": CustomCall,
    "pyxla_resource_ops": ResourceOp,
}
_BUILT_IN = (
    ("interpreter", "pyxla.interpreter.backend", "pyxla_backends"),
    ("routines", "pyxla.routines", "pyxla_custom_calls"),
    ("annotations", "pyxla.expand.annotations", "pyxla_custom_calls"),
    ("checks", "pyxla.resources.checks", "pyxla_custom_calls"),
)
_LOCK = forks.new_lock()


@dataclass(eq=False)
class Plugin:
    """One plugin. `failure` says why it did not load, and is None if it did or has not been tried."""

    entry_point: importlib.metadata.EntryPoint
    package: str
    hooks: Sequence[str] = tuple(_RECORDS)
    failure: str | None = None
    _records: dict[str, list[Any]] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"{self.entry_point.name} ({self.entry_point.value}, from {self.package})"

    def records(self, hook: str) -> list[Any]:
        """What the plugin returns from `hook`."""
        with forks.postponed(), _LOCK:
            if hook in self.hooks and hook not in self._records and self.failure is None:
                self._load(hook)
            return self._records.get(hook, [])

    def names(self, hook: str) -> list[str]:
        """The names that the plugin claims through `hook`."""
        return [_name_of(record) for record in self.records(hook)]

    def _load(self, needed: str) -> None:
        try:
            for hook, results in self._call(self.entry_point.load(), needed).items():
                records = [record for result in results for record in result]
                for record in records:
                    if not (isinstance(record, _RECORDS[hook]) and isinstance(_name_of(record), str)):
                        raise PluginError(f"{hook} must give named {_RECORDS[hook].__name__} records, not {record!r}")
                self._records[hook] = records
        except (Exception, SystemExit) as error:
            self.failure, self._records = f"{type(error).__name__}: {error}", {}
            warnings.warn(f"the pyxla plugin {self} did not load: {self.failure}", RuntimeWarning, stacklevel=2)

    def _call(self, module: Any, needed: str) -> dict[str, list[Any]]:
        """A plugin that fails in any hook must add nothing, so all are checked and called at once.

        Ours are known to be whole, and calling only the one that is needed keeps a first compile short.
        """
        if self.package == DISTRIBUTION:
            return {needed: [getattr(module, needed, list)()]}
        manager = pluggy.PluginManager(_GROUP)
        manager.add_hookspecs(hooks)
        manager.register(module)
        manager.check_pending()
        return {hook: getattr(manager.hook, hook)() for hook in self.hooks}


class Table(Mapping[str, Record], Generic[Record]):
    """What all plugins return from one hook, sorted by name. Looking up a name claimed twice is a PluginError."""

    def __init__(self, hook: str) -> None:
        claims: dict[str, list[tuple[Plugin, Record]]] = {}
        for plugin in plugins():
            for record in plugin.records(hook):
                claims.setdefault(_name_of(record), []).append((plugin, record))
        self._hook = hook
        self._claims = dict(sorted(claims.items()))

    def __getitem__(self, name: str) -> Record:
        claims = self._claims[name]
        if len(claims) > 1:
            rivals = " and by ".join(str(plugin) for plugin, _ in claims)
            raise PluginError(f"{name!r} is claimed in {self._hook} by {rivals}; uninstall one")
        return claims[0][1]

    def __contains__(self, name: object) -> bool:
        return name in self._claims

    def __iter__(self) -> Iterator[str]:
        return iter(self._claims)

    def __len__(self) -> int:
        return len(self._claims)


def backend(name: str) -> Backend:
    """The backend of that name."""
    known: Table[Backend] = _table("pyxla_backends")
    if name not in known:
        failures = "".join(f"; the plugin {each} did not load: {each.failure}" for each in plugins() if each.failure)
        raise PluginError(f"there is no backend named {name!r}, only {', '.join(known)}{failures}")
    return known[name]


def readers() -> Sequence[Reader]:
    """Every reader. One whose name is claimed twice raises a PluginError, but only for a file that it recognizes."""
    table: Table[Reader] = _table("pyxla_readers")
    return [
        Reader(each.name, each.recognizes, functools.partial(_read_with, table, each.name))
        for plugin in plugins()
        for each in plugin.records("pyxla_readers")
    ]


def _read_with(table: Table[Reader], name: str, /, *arguments: Any, **options: Any) -> Any:
    return table[name].read(*arguments, **options)


def custom_call(target: str) -> CustomCall | None:
    """The meaning of custom calls to `target`, if a plugin gives one."""
    known: Table[CustomCall] = _table("pyxla_custom_calls")
    return known.get(target)


def resource_ops() -> Mapping[str, ResourceOp]:
    """The operations on resources that plugins define, sorted by name."""
    return _table("pyxla_resource_ops")


@functools.cache
def plugins() -> Sequence[Plugin]:
    """Every plugin that is installed, whether or not it loads."""
    found = {
        (DISTRIBUTION, name): Plugin(importlib.metadata.EntryPoint(name, module, _GROUP), DISTRIBUTION, (hook,))
        for name, module, hook in _BUILT_IN
    }
    # entry_points() would parse the entry points and metadata of every package, which takes several times as long.
    for distribution in importlib.metadata.distributions():
        try:
            if f"[{_GROUP}]" in (distribution.read_text("entry_points.txt") or ""):
                metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
                named = re.search(r"(?m)^Name: *(\S+)", metadata)
                package = named[1] if named else "an unnamed package"
                for entry_point in distribution.entry_points.select(group=_GROUP):
                    found.setdefault((package, entry_point.name), Plugin(entry_point, package))
        except (OSError, ValueError, TypeError) as error:
            where = distribution.locate_file("")
            warnings.warn(f"a package in {where} has unreadable entry points: {error}", RuntimeWarning, stacklevel=2)
    return tuple(found.values())


@functools.cache
def _table(hook: str) -> Table[Any]:
    return Table(hook)


def _name_of(record: Any) -> str:
    return record.target if isinstance(record, CustomCall) else record.name


def _tell_other_ranks(pid: int) -> None:
    """A rank of an MPI job may exit before it has used any backend, while the others wait for it to."""
    is_rank = "mpi4py.MPI" in sys.modules and os.getpid() == pid
    if is_rank and (mpi := _table("pyxla_backends").get("mpi")) and mpi.at_exit:
        mpi.at_exit()


atexit.register(_tell_other_ranks, os.getpid())
