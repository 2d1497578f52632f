"""Follows the state of every resource through a program, and makes a module of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyxla.errors import ArgumentError, ExecutionError, PluginError, UnsupportedError, VerifyError
from pyxla.ir import Computation, ElementType, Instruction, Literal, Module, Shape, Variable, ops
from pyxla.plugin import Access, Resource, ResourceCall, ResourceKind, ResourceOp, Update
from pyxla.resources.checks import FAIL_IF
from pyxla.resources.control_flow import ControlFlow
from pyxla.resources.folding import Folder
from pyxla.resources.regions import Closer, reachable
from pyxla.resources.values import Value

_INITIALIZED = "/.initialized"


class Tracer(ControlFlow):
    """A builder that also keeps state. Operations take effect in the order that they are applied.

    A loop whose number of steps depends on the inputs gives its unbounded lists room for `max_steps` of them.
    `given` holds first values for variables, by name.
    """

    def __init__(self, name: str, given: Mapping[str, Any] | None = None, max_steps: int = 1000) -> None:
        super().__init__(name, max_steps)
        self._given = given or {}
        self._inputs: dict[str, Instruction] = {}
        self._variables: dict[str, tuple[Resource, Literal]] = {}
        self._companions: dict[tuple[Resource, Hashable], Resource] = {}
        self._failures: dict[str, Resource] = {}

    # Inputs and resources

    def input(self, name: str, shape: Shape) -> Instruction:
        """The next argument of the program."""
        if name in self._inputs:
            raise ArgumentError(f"the program has an input named {name!r} already")
        self._inputs[name] = self.parameter(shape, name)
        return self._inputs[name]

    def variable(self, name: str, shape: Shape, initial: Any = None, kind: ResourceKind | None = None) -> Resource:
        """The resource with that name that lasts from call to call. With no first value, it is uninitialized."""
        if name not in self._variables:
            initial = self._given.get(name, initial)
            literal = Literal(shape) if initial is None else _first_value(name, initial, shape)
            resource = Resource(name, kind, self.parameter(shape, name))
            self._variables[name] = resource, literal
            if initial is None or not self._is_given_as_initialized(name):
                resource.initialized = self.variable(name + _INITIALIZED, Shape(ElementType.PRED), np.False_)
        resource, literal = self._variables[name]
        if not literal.shape.compatible(shape):
            raise VerifyError(f"the variable {name!r} is declared both as {literal.shape} and as {shape}")
        return resource

    def create(self, kind: ResourceKind, name: str, state: Value) -> Resource:
        """A new resource, which lasts until the call ends."""
        return Resource(name, kind, state, born=self._tick())

    def companion(self, owner: Resource, key: Hashable, state: Value) -> Resource:
        """The resource that `owner` has under `key`. It lives as long as its owner, so `state` must be constant."""
        made = Resource(f"{owner.name}@{key}", owner.kind, state, max(owner.born, 0))
        return self._companions.setdefault((owner, key), made)

    def state_of(self, resource: Resource) -> Value:
        """The present state. If the resource may be uninitialized, the program checks that it is not."""
        if resource.initialized:
            message = f"the variable {resource.name!r} is read before it has a value; give it one with variables="
            self.require(self.is_initialized(resource), message)
        return self._present(resource)

    def is_initialized(self, resource: Resource) -> Instruction:
        """Whether the resource has a value by now."""
        flag: Instruction = self._present(resource.initialized) if resource.initialized else self.constant(True)
        return flag

    def _is_given_as_initialized(self, name: str) -> bool:
        """What `run.variables` saved for a variable with no value is zeros, and a flag that says so."""
        flag = self._given.get(name + _INITIALIZED)
        return flag is None or bool(_first_value(name + _INITIALIZED, flag, Shape(ElementType.PRED)).get(()))

    # Operations

    def perform(self, op: ResourceOp, name: str, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> list[Value]:
        """Apply a resource operation to handles and instructions, and give its results."""
        resources = tuple(each for each in inputs if isinstance(each, Resource))
        for resource in resources:
            resource.kind = resource.kind or op.resource
            if resource.kind != op.resource:
                raise VerifyError(f"{op.name} needs a {op.resource}, but {resource.name!r} is a {resource.kind}")
        operands = tuple(each for each in inputs if not isinstance(each, Resource))
        update = op.lower(self, ResourceCall(name, resources, operands, attributes, self.state_of))
        changed = () if op.access is Access.READ else resources
        if not isinstance(update, Update) or len(update.states) != len(changed):
            raise PluginError(f"{op.name}, a {op.access}, must give an Update with {len(changed)} new state(s)")
        for resource, state in zip(changed, update.states, strict=True):
            if resource.born < 0 and not (isinstance(state, Instruction) and state.shape == resource.first.shape):
                found = getattr(state, "shape", state)
                raise UnsupportedError(
                    f"the variable {resource.name!r} is {resource.first.shape}; it cannot be {found}"
                )
            self._states[resource] = state
            if resource.initialized:
                self._states[resource.initialized] = self.constant(True)
        return list(update.results)

    def require(self, condition: Instruction, message: str) -> None:
        """Make the call fail with `message` unless every element of `condition` is true.

        A failure is state like any other, and is looked at outside of every loop: loops have no side effects.
        """
        known = self.value_of(condition)
        if known is not None and known.all():
            return
        if message not in self._failures:
            self._failures[message] = Resource(message, None, self.constant(False))
        flag = self._failures[message]
        failed = self.not_(condition) if known is None else self.constant(True)
        if failed.shape.rank:
            failed = self.reduce(failed, False, range(failed.shape.rank), "or")
        if known is None and flag in self._states:
            failed = self.or_(self._states[flag], failed)
        self._states[flag] = failed

    # The program

    def program(self, results: Sequence[Instruction], names: Sequence[str] = ()) -> Module:
        """The module that takes the inputs, gives a tuple of `results`, and keeps the variables."""
        variables = [resource for resource, _ in self._variables.values()]
        flags = {each.initialized for each in variables if each.initialized}
        failures = self._possible_failures(flags)

        # A variable's flag lasts from call to call only if something looks at it.
        kept = [each for each in variables if each not in flags]
        live = reachable([*failures.values(), *results, *map(self._present, kept)])
        kept += [each for each in variables if each in flags and each.first in live]

        closer = Closer(self._times, [*failures.values(), *results, *map(self._present, kept)])
        entry = closer.computation(self.name, [*self._inputs.values(), *(each.first for each in kept)])
        state_names = [each.name for each in kept]
        return Module(
            self.name,
            _with_checks(entry, list(failures)),
            argument_names=(*self._inputs, *state_names),
            result_names=(*names, *state_names) if len(names) == len(results) else (),
            variables=tuple(Variable(name, self._variables[name][1]) for name in state_names),
        )

    def _possible_failures(self, flags: set[Resource]) -> dict[str, Instruction]:
        """Whether each check fails, by message, for those that may. One that the first call must fail is raised now.

        A call that fails changes no variable, so no later call could get further.
        """
        first_flags = {each.first: self._variables[each.name][1].view() for each in flags}
        in_first_call = Folder(self, self._times, first_flags) if flags else self._folder
        failures = {}
        for message, flag in self._failures.items():
            failed = self._present(flag)
            if (known := self.value_of(failed)) is None or known:
                if in_first_call.value_of(failed):
                    raise ExecutionError(message)
                failures[message] = failed
        return failures


def _with_checks(entry: Computation, messages: Sequence[str]) -> Computation:
    """The computation without its first results, one for each message. Instead, it stops as soon as one is true."""
    conditions, returned = entry.root.operands[: len(messages)], entry.root.operands[len(messages) :]
    checks: dict[Instruction, Instruction] = {}
    for message, failed in zip(messages, conditions, strict=True):
        check = Instruction(ops.CustomCall(FAIL_IF, message, side_effect=True), (failed,), Shape.tuple(()), "check")
        checks.setdefault(failed, check)
    instructions = []
    for each in entry.instructions[:-1]:
        instructions += [each, checks[each]] if each in checks else [each]
    root = Instruction(ops.Tuple(), returned, Shape.tuple(each.shape for each in returned), "results")
    return replace(entry, instructions=(*instructions, root), root=root)


def _first_value(name: str, value: Any, shape: Shape) -> Literal:
    """Python's numbers and lists have no width, so they take the variable's. An array must have it already."""
    is_typed = hasattr(value, "dtype")
    try:
        array = np.asarray(value)
        fits = is_typed or array.dtype.kind in ("biuf" if shape.element_type.is_float else "biu")
        if array.dtype.kind == "V" and array.itemsize == shape.element_type.dtype.itemsize and not array.dtype.names:
            array = array.view(shape.element_type.dtype)  # how an .npz file holds bfloat16
        literal = Literal.of(array) if is_typed or not fits else Literal.of(value, shape.element_type)
    except (ArgumentError, UnsupportedError, ValueError) as error:
        raise ArgumentError(f"the variable {name!r} is {shape}, and cannot take the given value: {error}") from None
    if not literal.shape.compatible(shape):
        raise ArgumentError(f"the variable {name!r} is {shape}, but the value given for it is {literal.shape}")
    return literal
