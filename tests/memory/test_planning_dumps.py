"""Planning modules as they are written, whatever compiled them and however large they are."""

import json
import random

import pytest
from planned_programs import S32, module_of

import pyxla
from pyxla.ir import Builder, Shape, ops
from pyxla.memory import Space
from pyxla.memory.occupancy import Occupancy, covering_nodes, skip_taken


def planned(body, header="", callees=""):
    plan = pyxla.plan(pyxla.parse(f"HloModule m{header}\n{callees}\nENTRY main {{\n{body}\n}}"))
    return plan, {each.name: each for each in plan.module.entry.instructions}


def test_the_order_and_the_control_predecessors_are_kept():
    plan, named = planned("""
        x = f32[100] parameter(0)
        unused = f32[100] negate(x)
        b = f32[100] abs(x)
        a = f32[100] exponential(x), control-predecessors={b}
        ROOT all = (f32[100], f32[100], f32[100]) tuple(a, b, x)""")
    assert list(named) == ["x", "unused", "b", "a", "x.copy", "all"]
    assert named["a"].after == (named["b"],)
    assert plan.memory_analysis() == pyxla.memory.MemoryAnalysis(400, 1200, 0, 0)


def test_tiles_are_paid_for_and_memory_spaces_are_totalled_apart():
    plan, named = planned("""
        x = f32[3,5]{1,0:T(8,128)} parameter(0)
        w = f32[3,5]{1,0:T(8,128)} constant({...})
        host = f32[3,5]{1,0:S(5)} copy(x)
        back = f32[3,5]{1,0:T(8,128)} copy(host)
        ROOT y = f32[3,3]{1,0} dot(back, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}""")
    assert plan.memory_analysis() == pyxla.memory.MemoryAnalysis(4096, 36, 0, 4096)
    assert plan.location(named["host"]) == (Space.ARENA, 5, 0)
    report = json.loads(plan.memory_report().to_json())
    assert [(each["bytes"], each["padding_bytes"]) for each in report["at_peak"]] == [(4096, 4036)] * 2 + [(36, 0)]
    assert [(each["memory_space"], each["peak_bytes"]) for each in report["other_memory_spaces"]] == [(5, 60)]
    assert report["constant_bytes"] == 4096


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("start", "done", "output"),
    [
        ("(f32[64], f32[64], u32[]) copy-start(a)", "copy-done", (0,)),
        (
            "(f32[64], f32[64]) collective-permute-start(a), source_target_pairs={{0,1}}",
            "collective-permute-done",
            (1,),
        ),
        ("((f32[64]), f32[64]) async-start(a), calls=work", "async-done", (1,)),
    ],
)
def test_an_asynchronous_operation_holds_its_operand_and_its_result_until_it_is_done(start, done, output):
    plan, named = planned(
        f"""
        x = f32[64] parameter(0)
        a = f32[64] negate(x)
        start = {start}
        meanwhile = f32[64] negate(a)
        done = f32[64] {done}(start)
        ROOT y = f32[] dot(done, meanwhile), lhs_contracting_dims={{0}}, rhs_contracting_dims={{0}}""",
        callees="work {\n p = f32[64] parameter(0)\n ROOT n = f32[64] negate(p)\n}",
    )
    assert plan.buffer(named["done"]) == plan.buffer(named["start"], output)
    assert len({plan.location(named[name]) for name in ("a", "meanwhile", "done")}) == 3
    assert 768 <= plan.temp_bytes <= 772


@pytest.mark.parametrize(("source", "copies"), [("negate(x)", 0), ("bitcast(x)", 1)])
def test_a_custom_call_works_in_place_where_it_says_so(source, copies):
    plan, named = planned(f"""
        x = f32[64] parameter(0)
        a = f32[64] {source}
        ROOT y = f32[64] custom-call(a), custom_call_target="f", output_to_operand_aliasing={{{{}}: (0, {{}})}}""")
    assert plan.buffer(named["y"]) == plan.buffer(named["y"].operands[0])
    assert sum(each.opcode == "copy" for each in named.values()) == copies


def nested_calls(depth, calls):
    shape, callee = Shape(S32, (16,)), None
    for _ in range(depth):
        build = Builder()
        x = build.parameter(shape)
        for _ in range(calls):
            x = build.emit(ops.Call(callee), x) if callee else build.negate(x)
        callee = build.finish(x)
    return pyxla.Module("nested", callee)


def test_calls_may_nest_deeper_than_the_python_stack():
    assert pyxla.plan(nested_calls(3000, 1)).memory_analysis().temp_size_in_bytes == 0


def test_a_call_graph_that_explodes_is_refused():
    with pytest.raises(pyxla.UnsupportedError, match="too large to plan"):
        pyxla.plan(nested_calls(60, 2))


def test_thousands_of_arrays_alive_at_once_are_packed_without_a_gap():
    def program(build, x):
        kept = [x := build.reverse(x, [0]) for _ in range(3000)]
        for each in reversed(kept[:-1]):
            x = build.add(x, each)
        return [x]

    assert pyxla.plan(module_of(program, [Shape(S32, (16,))])).temp_bytes == 2999 * 64


def test_occupancy_agrees_with_a_grid():
    generator = random.Random(0)
    occupancy, grid = Occupancy(), set()
    for _ in range(200):
        first, size = generator.randrange(37), generator.randint(1, 9)
        times = range(first, generator.randint(first + 1, 37))
        nodes = covering_nodes(37, [(times.start, times.stop)])
        found, taken = 0, occupancy.taken(nodes)
        while found != (found := skip_taken(taken, found, size)):
            pass
        used = {address for time, address in grid if time in times}
        assert found == next(start for start in range(2000) if used.isdisjoint(range(start, start + size)))
        occupancy.take(nodes, found, found + size)
        grid |= {(time, address) for time in times for address in range(found, found + size)}
