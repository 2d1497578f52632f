"""Runs the nodes of a graph or a function on a tracer, each by its rule.

Old graphs branch with Switch, which sends a value to one of its two outputs, and Merge, which takes the one that
arrives. Here each edge has a guard instead: the decisions that must hold for a value to be on it. Both sides of a
branch are computed, Merge selects by the guards, and a node with an effect runs only if its guard holds.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import pyxla
from pyxla import ElementType, Error, OutOfMemoryError, ParseError, UnsupportedError, VerifyError
from pyxla.plugin import Instruction, Metadata, Tracer
from pyxla_tensorflow import validity
from pyxla_tensorflow.files.graph import CONTROL, Edge, Function, Graph, Node, prune
from pyxla_tensorflow.frames import Frame, organize, plain_op
from pyxla_tensorflow.rules import padded
from pyxla_tensorflow.rules.variables import Reference, perform, takes_reference
from pyxla_tensorflow.site import RULES, STATEFUL, Site

Guard = frozenset[tuple[Instruction, bool]]
"""Tests, each with the outcome that it must have."""

ALWAYS: Guard = frozenset()

_ROUTING = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_MOST_NESTED_CALLS = 40
_MOST_NODES = 2_000_000
# What a rule raises for a node that is so far from valid that `validity` has no word for it.
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Flow(NamedTuple):
    """What is on an edge, and when."""

    value: Any
    guard: Guard = ALWAYS


Flows = MutableMapping[Edge, Flow | None]
"""None is on an edge that never has a value. So is it on all the edges of a node whose control edge has it."""


class _Placed(Exception):
    """Marks, as the cause of an error, that its message names a node already."""


def _placed(error: Exception, step: Node | Frame) -> Error:
    """The error to report for one that lowering a step raised."""
    place = f"loop {step.name!r}" if isinstance(step, Frame) else f"node {step.name!r} ({step.op})"
    if isinstance(error, Error):
        return type(error)(f"{place}: {error}")
    if isinstance(error, MemoryError):
        return OutOfMemoryError(f"{place}: loading it needs more memory than there is")
    return VerifyError(f"{place}: its inputs and attributes do not fit together ({error})")


class Walk:
    """Lowers one graph, with the functions that it calls."""

    def __init__(self, build: Tracer, graph: Graph, first_values: Mapping[str, Any]) -> None:
        self.build, self.graph, self.first_values = build, graph, first_values
        self.callers: list[Function] = []
        self._outermost: list[Node] = []
        self._frames: dict[Function, Frame] = {}
        self._node_count = 0
        self._test_numbers: dict[Instruction, int] = {}  # so that one guard is always spelled in one order

    def run(self, nodes: list[Node], fed: Mapping[Edge, Any], wanted: Sequence[Edge]) -> list[Any]:
        """The values on the `wanted` edges, after running `nodes`."""
        self._outermost = nodes
        return self._run(organize(nodes), fed, wanted)

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        """The results of a function of the library."""
        if (function := self.graph.functions.get(name)) is None:
            raise ParseError(f"the function {name!r} is not in the library")
        if len(arguments) != len(function.arguments):
            raise VerifyError(f"the function {name!r} takes {len(function.arguments)} arguments, not {len(arguments)}")
        if function in self.callers or len(self.callers) > _MOST_NESTED_CALLS:
            raise UnsupportedError(f"the function {name!r} calls itself, or is inside too many other calls")
        if function not in self._frames:
            self._frames[function] = organize(_needed_nodes(function))
        self.callers.append(function)
        try:
            fed = dict(zip(function.arguments, arguments, strict=True))
            return self._run(self._frames[function], fed, function.results)
        finally:
            self.callers.pop()

    def _run(self, frame: Frame, fed: Mapping[Edge, Any], wanted: Sequence[Edge]) -> list[Any]:
        flows: Flows = {Edge(edge.node, CONTROL): Flow(None) for edge in fed}
        flows.update((edge, Flow(value)) for edge, value in fed.items())
        self._steps(frame.steps, flows)
        values = []
        for edge in wanted:
            message = f"{str(edge)!r} has no value: it is in a branch that is not taken"
            if (flow := _on(flows, edge)) is None:
                raise VerifyError(message)
            if flow.guard:
                self.build.require(self._holds(flow.guard), message)
            values.append(self._plain(flow.value))
        return values

    def _steps(self, steps: Iterable[Node | Frame], flows: Flows) -> Flows:
        for step in steps:
            try:
                if isinstance(step, Frame):
                    self._loop(step, flows)
                else:
                    self._node(step, flows)
            except (Error, *_MISFITS, MemoryError) as error:
                if isinstance(error.__cause__, _Placed):
                    raise
                raise _placed(error, step) from _Placed()
        return flows

    def _node(self, node: Node, flows: Flows) -> None:
        self._node_count += 1
        if self._node_count > _MOST_NODES:
            raise UnsupportedError(f"the graph has more than {_MOST_NODES:,} nodes once its calls are inlined")
        outer, self.build.metadata = self.build.metadata, Metadata(node.op, node.name)
        arriving = [_on(flows, edge) for edge in node.needs]
        guard = ALWAYS if node.op == "ControlTrigger" else _all_of(arriving)
        values = [flow.value for flow, edge in zip(arriving, node.needs, strict=True) if flow and edge.port != CONTROL]
        outputs: Sequence[Flow | None] = []
        if plain_op(node) == "Merge":
            outputs = self._merge(arriving[: len(node.inputs)])
            guard = outputs[0].guard if outputs[0] else None
        elif guard is not None and plain_op(node) in ("Switch", "_SwitchN"):
            outputs = self._switch(node, guard, *values)
        elif guard is not None:
            outputs = [Flow(each, guard) for each in self._apply(node, guard, values)]
        flows[Edge(node.name, CONTROL)] = None if guard is None else Flow(None, guard)
        for port, flow in enumerate(outputs):
            flows.setdefault(Edge(node.name, port), flow)  # unless it is fed
        self.build.metadata = outer

    def _apply(self, node: Node, guard: Guard, values: list[Any]) -> list[Any]:
        site = Site(self.build, node.name, node.op, node.attributes, self)
        if node.op in self.graph.functions:
            return self._guarded(guard, lambda: self.call(node.op, list(map(self._plain, values))))
        meaning = perform if node.op in pyxla.resource_ops() else RULES.get(node.op)
        if meaning is None:  # It is unsupported, or a stray Enter, Exit or LoopCond.
            self._refuse_unsupported()
            raise VerifyError("it is not part of a loop")

        def lower(site: Site) -> list[Any]:
            inputs = [each if takes_reference(node.op, n) else self._plain(each) for n, each in enumerate(values)]
            validity.check(site, inputs)
            if any(isinstance(each, padded.Padded) for each in inputs):
                return site.unwrap(padded.apply(meaning, site, *map(site.wrap, inputs)))
            return site.unwrap(meaning(site, *map(site.wrap, inputs)))

        if meaning is perform or node.op in STATEFUL:
            return self._guarded(guard, functools.partial(lower, site))
        return lower(replace(site, guard=self._holds(guard)) if guard else site)

    def _plain(self, value: Any) -> Any:
        return self.build.state_of(value.resource) if isinstance(value, Reference) else value

    # Branches

    def _switch(self, node: Node, guard: Guard, value: Any, selector: Any) -> list[Flow | None]:
        selector = self.build.reshape(self._plain(selector), ())
        if selector.shape.element_type is ElementType.PRED:
            decisions = [(selector, False), (selector, True)]
        else:
            chosen = [self.build.compare(selector, "EQ", index) for index in range(node.attributes["num_outs"] - 1)]
            decisions = [(each, True) for each in chosen]
            decisions.append((functools.reduce(self.build.or_, chosen, self.build.constant(False)), False))
        outputs: list[Flow | None] = []
        for test, outcome in decisions:
            if (known := self.build.value_of(test)) is not None:
                outputs.append(Flow(value, guard) if bool(known) == outcome else None)
            else:
                outputs.append(
                    None if (test, not outcome) in guard else Flow(value, self._narrowed(guard, test, outcome))
                )
        return outputs

    def _merge(self, arriving: Sequence[Flow | None]) -> list[Flow | None]:
        """The value that arrives, and the number of its input. After both sides of a Switch, its test is dropped."""
        live = [(index, flow) for index, flow in enumerate(arriving) if flow]
        if not live:
            return [None, None]
        index, (value, guard) = live.pop()
        source = self.build.constant(np.int32(index))
        for index, other in reversed(live):
            shared = guard & other.guard
            own, theirs = guard - shared, other.guard - shared
            taken = self._holds(theirs)
            value = value if value is other.value else self.build.choose(taken, *map(self._plain, (other.value, value)))
            source = self.build.select(taken, index, source)
            is_either_way = len(own) == 1 and theirs == {(test, not outcome) for test, outcome in own}
            guard = shared if is_either_way else self._narrowed(shared, self.build.or_(taken, self._holds(own)), True)
        return [Flow(value, guard), Flow(source, guard)]

    def _narrowed(self, guard: Guard, test: Instruction, outcome: bool) -> Guard:
        self._test_numbers.setdefault(test, len(self._test_numbers))
        return guard | {(test, outcome)}

    def _holds(self, guard: Guard) -> Instruction:
        decisions = sorted(guard, key=lambda decision: (self._test_numbers[decision[0]], decision[1]))
        terms = [test if outcome else self.build.not_(test) for test, outcome in decisions]
        return functools.reduce(self.build.and_, terms) if terms else self.build.constant(True)

    def _guarded(self, guard: Guard, work: Callable[[], list[Any]]) -> list[Any]:
        return self.build.branch(self._holds(guard), [work, list]) if guard else work()

    # Loops

    def _loop(self, frame: Frame, flows: Flows) -> None:
        guard = _all_of([_on(flows, edge) for edge in frame.needs])
        results: list[Any] = []
        if guard is not None:
            entered: Flows = {}
            for enter in frame.enters:
                flow = _on(flows, enter.inputs[0])
                entered[Edge(enter.name)] = entered[Edge(enter.name, CONTROL)] = flow and Flow(flow.value)
            results = self._guarded(guard, lambda: self._turns(frame, entered))
        for position, node in enumerate(frame.exits):
            flow = None if guard is None else Flow(results[position], guard)
            flows[Edge(node.name)] = flows[Edge(node.name, CONTROL)] = flow

    def _turns(self, frame: Frame, entered: Flows) -> list[Any]:
        """The values that leave a frame. With its LoopCond set to true the nodes are its body, and to false its end."""
        if (condition := frame.condition) is None:
            raise VerifyError("it has no LoopCond")
        deciding = frame.steps_for(condition.needs)
        decided = set(deciding)

        def values_on(flows: Flows, edges: Iterable[Edge]) -> list[Any]:
            return [flow and self._plain(flow.value) for flow in (_on(flows, edge) for edge in edges)]

        def decide(state: Sequence[Any]) -> Flows:
            flows: Flows = ChainMap({}, entered)
            for merge, value in zip(frame.merges, state, strict=True):
                flows[Edge(merge.name)] = flows[Edge(merge.name, CONTROL)] = Flow(value)
            return self._steps(deciding, flows)

        def go_on(state: Sequence[Any], outcome: bool, steps: list[Node | Frame], edges: list[Edge]) -> list[Any]:
            flows = self.build.aside(lambda: decide(state))  # Its effects have happened already.
            flows[Edge(condition.name)] = flows[Edge(condition.name, CONTROL)] = Flow(self.build.constant(outcome))
            return values_on(self._steps([step for step in steps if step not in decided], flows), edges)

        last = self.build.loop(
            lambda state: self.build.reshape(values_on(decide(state), condition.inputs)[0], ()),
            lambda state: go_on(state, True, frame.steps, [each.next for each in frame.merges.values()]),
            values_on(entered, [each.first for each in frame.merges.values()]),
        )
        leaving = [node.inputs[0] for node in frame.exits]
        return go_on(last, False, frame.steps_for(leaving), leaving)

    # What is missing

    def _refuse_unsupported(self) -> None:
        """Name all the operations without a rule, so that the user need not find them one by one."""
        missing: dict[str, list[str]] = {}
        pending, seen = list(self._outermost), set[str]()
        for node in pending:
            for name in {node.op, *node.attributes.functions()} - seen:
                seen.add(name)
                pending += _needed_nodes(self.graph.functions[name]) if name in self.graph.functions else []
            known = node.op in RULES or node.op in pyxla.resource_ops() or node.op in self.graph.functions
            if not known and plain_op(node) not in _ROUTING:
                missing.setdefault(node.op, []).append(node.name)
        lines = [f"\n  {op}: {listed(names)}" for op, names in sorted(missing.items())]
        if lines:
            raise UnsupportedError(
                f"the model needs operations that pyxla does not support:{''.join(lines)}"
            ) from _Placed()


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown}, and {len(names) - most} more"


def _needed_nodes(function: Function) -> list[Node]:
    return prune(function.nodes, [*function.results, *function.targets], function.arguments)


def _on(flows: Flows, edge: Edge) -> Flow | None:
    if edge in flows:
        return flows[edge]
    control = Edge(edge.node, CONTROL)
    if control in flows and flows[control] is None:
        return None
    raise VerifyError(f"there is no tensor {str(edge)!r}, or it is inside a loop")


def _all_of(flows: Sequence[Flow | None]) -> Guard | None:
    """When all of those edges have a value; None for never."""
    if None in flows:
        return None
    guard = ALWAYS.union(*(flow.guard for flow in flows if flow))
    return None if any((test, not outcome) in guard for test, outcome in guard) else guard
