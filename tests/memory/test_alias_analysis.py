import pytest

import pyxla

LOOP = """
    HloModule fill
    more {
      seen = (s32[], f32[8], f32[2]) parameter(0)
      count = s32[] get-tuple-element(seen), index=0
      four = s32[] constant(4)
      ROOT below = pred[] compare(count, four), direction=LT
    }
    step {
      state = (s32[], f32[8], f32[2]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      old = f32[8] get-tuple-element(state), index=1
      piece = f32[2] get-tuple-element(state), index=2
      new = f32[8] dynamic-update-slice(old, piece, i)
      one = s32[] constant(1)
      next = s32[] add(i, one)
      ROOT again = (s32[], f32[8], f32[2]) tuple(next, new, piece)
    }
    ENTRY main {
      x = f32[2] parameter(0)
      first = s32[] parameter(1)
      ramp = f32[8] iota(), iota_dimension=0
      start = (s32[], f32[8], f32[2]) tuple(first, ramp, x)
      loop = (s32[], f32[8], f32[2]) while(start), condition=more, body=step
      ROOT filled = f32[8] get-tuple-element(loop), index=1
    }"""


@pytest.fixture(scope="module")
def analysis():
    return pyxla.AliasAnalysis(pyxla.parse(LOOP))


def test_a_loop_and_an_update_put_values_in_one_buffer(analysis):
    buffer = analysis.buffer_at("filled")
    assert [str(value.position) for value in buffer.values] == ["ramp", "loop{1}", "new"]
    assert str(buffer) == f"HloBuffer {buffer.id}, values: <2 ramp>, <4 loop{{1}}>, <7 new>"
    assert buffer.byte_size == 32


def test_a_buffer_lists_its_positions_in_order_and_once(analysis):
    positions = list(map(str, analysis.buffer_at("ramp").positions))
    assert positions == ["seen{1}", "state{1}", "old", "new", "again{1}", "ramp", "start{1}", "loop{1}", "filled"]


def test_what_a_loop_passes_through_stays_one_value(analysis):
    assert analysis.value_at("loop", (2,)) is analysis.value_at("%piece") is analysis.value_at("x")
    assert analysis.buffer_at("x").values == (analysis.value_at("x"),)


def test_buffers_are_equal_by_id_and_hold_every_value_once(analysis):
    assert analysis.buffer_at("old") == pyxla.AliasAnalysis(pyxla.parse(LOOP)).buffer_at("new")
    assert analysis.buffer_at("old") != analysis.buffer_at("next")
    assert [buffer.id for buffer in analysis.buffers] == list(range(len(analysis.buffers)))
    held = [value for buffer in analysis.buffers for value in buffer.values]
    assert sorted(held, key=lambda value: value.id) == list(analysis.values)


@pytest.mark.parametrize(
    ("name", "path"), [("ghost", ()), ("loop", ()), ("loop", (3,)), ("loop", (-1,)), ("loop", 1), ("x", (0,))]
)
def test_a_position_that_holds_no_array_is_an_error(analysis, name, path):
    with pytest.raises(pyxla.ArgumentError, match=name):
        analysis.buffer_at(name, path)


def test_an_argument_of_the_wrong_type_is_an_error():
    with pytest.raises(pyxla.ArgumentError, match=r"takes a pyxla\.Module, not a str"):
        pyxla.AliasAnalysis(LOOP)
    with pytest.raises(pyxla.ArgumentError, match=r"must be a pyxla\.Literal, not a list"):
        pyxla.ConstantPool().insert("w", [1, 2])
