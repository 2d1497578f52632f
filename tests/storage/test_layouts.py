import math

import numpy as np
import pytest

import pyxla
from pyxla import Layout, Literal, Shape, Tile
from pyxla.ir.shape_text import ShapeSyntaxError, read_shape


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        "{0,2,1}",
        "{1,0:T(4,128)(2,1)E(16)}",
        "{2,1,0:T(*,2,3)L(8)#(u32)*(s64)E(4)S(5)}",
        "{1,0:S(1)SC(0:4,8)(1:2)M(16)}",
        "{0:P(s8[4]{0})}",
        "sparse{7}",
        "invalid{}",
    ],
)
def test_a_layout_survives_text_and_protobuf(text):
    layout = Layout.parse(text)
    assert str(layout) == text
    assert Layout.from_proto(layout.to_proto()) == layout


def test_tiles_print_combined_and_invalid_dimensions():
    tile = Tile((Tile.COMBINED, -3, 4))
    assert str(tile) == "(*,Invalid value -3,4)"
    assert Tile.from_proto(tile.to_proto()) == tile


def test_a_sparse_layout_has_no_tiles():
    with pytest.raises(pyxla.VerifyError, match="sparse"):
        Layout(tiles=(Tile((2,)),), format=Layout.Format.SPARSE)


def test_equality_ignores_only_what_it_is_told_to():
    plain, tiled = Layout.parse("{1,0}"), Layout.parse("{1,0:T(2,2)E(32)}")
    assert not plain.equals(tiled, ignore_tiles=True)
    assert not plain.equals(tiled, ignore_element_size=True)
    assert plain.equals(tiled, ignore_tiles=True, ignore_element_size=True)
    assert not tiled.equals(Layout.parse("sparse{1}"), ignore_tiles=True, ignore_element_size=True)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("f32[2,2]{0,0}", "each of 2 dimensions once"),
        ("f32[2]{0:T(0)}", "positive"),
        ("f32[2]{0:T(*)}", "positive"),
        ("f32[2]{0:L(0)}", "positive"),
        ("f32[-2]", "negative"),
        ("f32[?]", "no bound"),
        ("token[2]", "no dimensions"),
        ("f32[4000000000,4000000000]", "too large"),
        (f"f32[{'9' * 5000}]", "too large"),
        (f"f32[{'1,' * 64}1]", "at most 64"),
        ("(" * 5000, "nest"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_shapes_are_refused(text, reason):
    with pytest.raises(pyxla.ParseError, match=reason):
        Shape.parse(text)


def test_reading_a_shape_stops_at_its_end_and_places_errors():
    assert read_shape("-> f32[2] { ROOT", 2) == (Shape.parse("f32[2]"), 9)
    with pytest.raises(ShapeSyntaxError) as caught:
        read_shape("x = (s32[], f32[2]{0:Q(1)})", 4)
    assert caught.value.offset == 21


def test_sizes_count_padding_apart():
    shape = Shape.parse("(bf16[3,5]{1,0:T(2,4)}, s4[3]{0:E(4)}, token[])")
    assert (shape.byte_size, shape.unpadded_byte_size) == (4 * 8 * 2 + 2, 30 + 2)
    assert [path for path, _ in shape.leaves()] == [(0,), (1,), (2,)]
    assert shape.without_layout().is_row_major and not shape.is_row_major
    assert shape.compatible(shape.without_layout())


def test_a_tiled_array_is_padded_reshaped_and_transposed():
    values = np.arange(1, 5 * 299 + 1, dtype=np.int16).reshape(5, 299)
    expected = np.pad(values.T, ((0, 1), (0, 1))).reshape(75, 4, 3, 2).transpose(0, 2, 1, 3)
    assert Literal.of(values).to_bytes(Layout.parse("{0,1:T(4,2)}")) == expected.tobytes()


@pytest.mark.parametrize("seed", range(40))
def test_libpyxla_puts_each_element_at_its_linear_index(seed):
    random = np.random.default_rng(seed)
    dimensions = tuple(random.integers(1, 6, random.integers(0, 4)).tolist())
    tiles = [
        Tile((*random.choice([Tile.COMBINED, 1, 2, 3], random.integers(0, 3)).tolist(), int(random.integers(1, 5))))
        for _ in range(random.integers(0, 3))
    ]
    layout = Layout(tuple(random.permutation(len(dimensions)).tolist()), tuple(tiles))
    shape = Shape(pyxla.ElementType.S32, dimensions, layout)
    values = np.arange(1, math.prod(dimensions) + 1, dtype=np.int32).reshape(dimensions)
    expected = np.zeros(shape.byte_size // 4, np.int32)
    for index in np.ndindex(dimensions):
        expected[shape.linear_index(index)] = values[index]
    assert Literal.of(values).to_bytes(layout) == expected.tobytes()
    np.testing.assert_array_equal(Literal.from_bytes(shape, expected.tobytes()).view(), values, strict=True)


@pytest.mark.parametrize("layout", ["{0}", "{1,0,2}", "sparse{4}", "{1,0:E(4)}"])
def test_a_layout_that_does_not_fit_the_literal_is_refused(layout):
    with pytest.raises(pyxla.ArgumentError, match="layout"):
        Literal.of([[1, 2], [3, 4]], np.int8).to_bytes(Layout.parse(layout))


def test_sub_byte_elements_are_packed_and_keep_their_sign():
    shape = Shape.parse("s4[3]{0:E(4)}")
    assert Literal.of([1, -2, -8], shape.element_type).to_bytes(shape.layout) == b"\xe1\x08"
    assert Literal.from_bytes(shape, b"\xe1\x08").view().astype(int).tolist() == [1, -2, -8]
