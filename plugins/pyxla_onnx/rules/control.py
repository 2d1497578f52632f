"""Branches and loops. A subgraph reaches a rule as a function of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla.plugin import Instruction
from pyxla_onnx.site import Site, rule
from pyxla_tensors.indexing import gather
from pyxla_tensors.tensor import Tensor

Values = list[Any]


@rule("If")
def _if(site: Site, condition: Tensor) -> Values:
    """Only the branch that is taken is read, if the condition is known. So the other may have any shapes."""
    arms = [lambda: site.unwrap(site.get("then_branch")()), lambda: site.unwrap(site.get("else_branch")())]
    return site.wrap(site.build.branch(condition.reshape(()).instruction, arms))


def _while(site: Site, holds: Callable[[Values], Tensor], step: Callable[[Values], Values], state: Values) -> Values:
    def test(state: Sequence[Any]) -> Instruction:
        return holds(site.wrap(state)).instruction

    return site.wrap(site.build.loop(test, lambda state: site.unwrap(step(site.wrap(state))), site.unwrap(state)))


def scan(
    site: Site,
    count: int | Tensor,
    step: Callable[[Tensor, Values], Values],
    state: Values,
    backwards: Sequence[bool] = (),
) -> Values:
    """The last state, and then a stack for each entry of `backwards`, which says in which direction it is filled.

    `step(index, state)` gives the next state, and then a row of each stack.
    """
    first, size = site.constant(0, ElementType.S32), len(state)

    def advance(carried: Values) -> Values:
        index, *carried = carried
        given = step(index, carried[:size])
        stacks = []
        for old, row, is_backwards in zip(carried[size:], given[size:], backwards, strict=True):
            whole = old or row.full(0, (int(count), *row.shape))  # The tracer takes None for zeros of any shape.
            corner = [(int(count) - 1 - index if is_backwards else index).instruction, *[0] * row.rank]
            stacks.append(site.build.dynamic_update_slice(whole.instruction, row.expand_dims(0).instruction, corner))
        return [index + 1, *given[:size], *stacks]

    if backwards and int(count) <= 0:
        return [*state, *(row.full(0, (0, *row.shape)) for row in site.build.aside(lambda: step(first, state))[size:])]
    if backwards and int(count) >= 2**31:
        raise UnsupportedError(f"it has outputs for each of {int(count)} steps, which is too many")
    return _while(site, lambda carried: carried[0] < count, advance, [first, *state, *[None] * len(backwards)])[1:]


@rule("Scan")
def _scan(site: Site, *inputs: Tensor) -> Values:
    body, size = site.get("body"), len(inputs) - site.get("num_scan_inputs")

    def each_of(count: int, attribute: str) -> Sequence[Any]:
        return site.get(attribute, None) or [0] * count

    scanned, stacked = len(inputs) - size, body.output_count - size
    rows = [x.moveaxis(axis, 0) for x, axis in zip(inputs[size:], each_of(scanned, "scan_input_axes"), strict=True)]
    if len(lengths := {x.shape[0] for x in rows}) != 1:
        raise VerifyError(f"its scanned inputs differ in length: {sorted(lengths)}")
    (length,) = lengths

    def step(index: Tensor, state: Values) -> Values:
        directions = zip(rows, each_of(scanned, "scan_input_directions"), strict=True)
        return list(body(*state, *(gather(x, length - 1 - index if back else index, 0) for x, back in directions)))

    results = scan(site, length, step, list(inputs[:size]), each_of(stacked, "scan_output_directions"))
    stacks = zip(results[size:], each_of(stacked, "scan_output_axes"), strict=True)
    return [*results[:size], *(x.moveaxis(0, axis) for x, axis in stacks)]


@rule("Loop")
def _loop(site: Site, limit: Tensor | None = None, condition: Tensor | None = None, *state: Any) -> Values:
    """Where it has outputs for each step, their number must follow from constants. A run without them finds it."""
    if limit is None and condition is None:
        raise VerifyError("it has neither a trip count nor a condition, so it never ends")
    body, true = site.get("body"), site.constant(True)

    def step(index: Tensor, carried: Values) -> Values:
        counters = [x.reshape([1] * body.rank_of_input(n)) for n, x in enumerate((index.astype(ElementType.S64), true))]
        goes_on, *results = body(*counters, *carried)
        return [true if condition is None else goes_on.reshape(()), *results]

    def run() -> Values:
        return _while(
            site,
            lambda carried: carried[1] if limit is None else carried[1] & (carried[0] < limit.reshape(())),
            lambda carried: [carried[0] + 1, *step(carried[0], carried[2:])[: 1 + len(state)]],
            [site.constant(np.int64(0)), (condition or true).reshape(()), *state],
        )

    if not (stacked := body.output_count - 1 - len(state)):
        return run()[2:]
    steps, goes_on, *_ = site.build.aside(run)
    count = limit if limit is not None and goes_on.value else steps
    if count.value is None:
        raise UnsupportedError("it has outputs for each step, but the number of steps depends on the data")
    return scan(site, int(count), lambda index, carried: step(index, carried)[1:], list(state), [False] * stacked)
