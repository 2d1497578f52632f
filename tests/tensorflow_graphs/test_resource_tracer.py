"""The core's resource mechanism, with a kind of resource that TensorFlow does not have."""

import re
from pathlib import Path

import numpy as np
import pytest

import pyxla
from pyxla.plugin import Access, Items, ResourceKind, ResourceOp, Tracer, Update

COUNTER, SCALAR = ResourceKind("Counter"), pyxla.Shape.parse("s32[]")
NEXT = ResourceOp("Next", Access.MODIFY, COUNTER, lambda build, call: Update(call.states, [build.add(*call.states, 1)]))
PUT = ResourceOp("Put", Access.WRITE, COUNTER, lambda build, call: Update((), call.operands))
PEEK = ResourceOp("Peek", Access.READ, COUNTER, lambda build, call: Update(call.states))


def test_the_manual_describes_every_public_member_of_the_tracer_and_of_a_list():
    manual = (Path(__file__).parents[2] / "docs" / "resources.md").read_text()
    described = set(re.findall(r"^\| `(\w+)", manual, re.MULTILINE))
    members = set(dir(Tracer("tracer"))) - set(dir(pyxla.Builder())) | set(dir(Items(length=None, capacity=0)))
    assert {each for each in members if not each.startswith("_")} <= described


def test_the_table_is_sorted_and_tells_access_and_kind():
    table = pyxla.resource_ops()
    assert list(table) == sorted(table) and table.get("MatMul") is None
    found = [f"{table[op].access} {table[op].resource}" for op in ("ResourceGather", "StackV2", "ResourceApplyAdam")]
    assert found == ["Read Variable", "Write Stack", "Modify Variable"]


def test_state_passes_through_a_branch_in_a_loop_and_from_call_to_call(backend):
    build = Tracer("odd_steps")
    limit, counter = build.input("limit", SCALAR), build.variable("count", SCALAR, 10, COUNTER)

    def body(state):
        is_odd = build.compare(build.and_(state[0], 1), "EQ", 1)
        build.branch(is_odd, [lambda: build.perform(NEXT, "next", [counter], {}), list])
        return [build.add(state[0], 1)]

    build.loop(lambda state: build.compare(state[0], "LT", limit), body, [build.constant(np.int32(0))])
    run = pyxla.compile(build.program(build.perform(PEEK, "peek", [counter], {})), backend=backend)
    assert [run(5), run(0), run(8)] == [(12,), (12,), (16,)]


def test_a_condition_may_change_state(backend):
    build = Tracer("count_up")
    limit, counter = build.input("limit", SCALAR), build.variable("count", SCALAR, 0, COUNTER)
    steps = build.loop(
        lambda _: build.compare(*build.perform(NEXT, "next", [counter], {}), "LT", limit),
        lambda state: [build.add(state[0], 1)],
        [build.constant(np.int32(0))],
    )
    run = pyxla.compile(build.program(steps), backend=backend)
    assert (run(3), run.variables, run(0), run.variables) == ((3,), {"count": 4}, (0,), {"count": 5})


def test_a_condition_may_put_back_the_state_from_before_the_loop(backend):
    build = Tracer("reset")
    limit, counter = build.input("limit", SCALAR), build.variable("count", SCALAR, 7, COUNTER)
    before = build.state_of(counter)

    def condition(state):
        build.perform(PUT, "put", [counter, before], {})
        return build.compare(state[0], "LT", limit)

    def body(state):
        build.perform(NEXT, "next", [counter], {})
        return [build.add(state[0], 1)]

    run = pyxla.compile(build.program(build.loop(condition, body, [build.constant(np.int32(0))])), backend=backend)
    assert (run(3), run.variables) == ((3,), {"count": 7})


def test_a_loop_keeps_constants_known_and_carries_only_what_is_needed():
    build = Tracer("doubling")
    x, zero, seven = build.input("x", SCALAR), build.constant(np.int32(0)), build.constant(np.int32(7))
    count, doubled, _, same = build.loop(
        lambda state: build.compare(state[0], "LT", state[3]),
        lambda state: [build.add(state[0], 2), build.multiply(state[1], 2), build.add(state[2], x), state[3]],
        [zero, x, x, seven],
    )
    assert same is seven and build.value_of(count) == 8 and build.value_of(doubled) is None
    module = build.program([doubled])
    assert [str(each.shape) for each in module.entry.instructions if each.opcode == "while"] == ["(s32[], s32[])"]
    assert pyxla.compile(module, backend="interpreter")(3) == (48,)


def test_a_loop_whose_shapes_change_is_unrolled_for_at_most_256_steps():
    def grown(steps):
        build = Tracer("growing")
        one = build.constant(np.int32([1]))
        _, ones = build.loop(
            lambda state: build.compare(state[0], "LT", steps),
            lambda state: [build.add(state[0], 1), build.concatenate([state[1], one], 0)],
            [build.constant(np.int32(0)), one],
        )
        return build.value_of(ones)

    assert grown(256).tolist() == [1] * 257
    with pytest.raises(pyxla.UnsupportedError, match="its shape must be fixed"):
        grown(257)


def test_what_is_traced_aside_changes_no_state():
    build = Tracer("aside")
    counter = build.variable("count", SCALAR, None, COUNTER)

    def initialize():
        build.perform(PUT, "put", [counter, build.constant(np.int32(3))], {})
        return build.is_initialized(counter)

    module = build.program([build.aside(initialize), build.is_initialized(counter)])
    assert pyxla.compile(module, backend="interpreter")() == (True, False)


def test_two_inputs_cannot_share_a_name():
    build = Tracer("twice")
    build.input("x", SCALAR)
    with pytest.raises(pyxla.ArgumentError, match="an input named 'x' already"):
        build.input("x", SCALAR)


def test_the_access_and_the_kind_are_enforced():
    build = Tracer("mistakes")
    counter = build.variable("count", SCALAR, 0, COUNTER)
    with pytest.raises(pyxla.PluginError, match="Sly, a Read, must give an Update with 0 new"):
        build.perform(ResourceOp("Sly", Access.READ, COUNTER, NEXT.lower), "sly", [counter], {})
    with pytest.raises(pyxla.VerifyError, match="needs a Variable, but 'count' is a Counter"):
        build.perform(pyxla.resource_ops()["ReadVariableOp"], "read", [counter], {})
