"""Lets the operations on resources be written as the other rules are."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

from pyxla.plugin import Resource, ResourceCall, Tracer, Update
from pyxla_tensorflow.site import Rule, Site, rule

LOWERINGS: dict[str, Rule] = {}

lowering = functools.partial(rule, table=LOWERINGS)
"""Registers a rule for operations on resources. It gives None if they have no output."""


@dataclass
class Handle:
    """A resource, as a rule takes it: before its other inputs. Setting `state` updates it."""

    site: Site
    resource: Resource
    changed: list[Any] = field(default_factory=list)  # the new state, once there is one

    @property
    def state(self) -> Any:
        return self.site.wrap(self.changed[0] if self.changed else self.site.build.state_of(self.resource))

    @state.setter
    def state(self, value: Any) -> None:
        self.changed = self.site.unwrap(value)


def lower(op: str, build: Tracer, call: ResourceCall) -> Update:
    site = Site(build, call.name, op, call.attributes)
    handles = [Handle(site, each) for each in call.resources]
    outputs = LOWERINGS[op](site, *handles, *map(site.wrap, call.operands))
    return Update([] if outputs is None else site.unwrap(outputs), [new for each in handles for new in each.changed])
