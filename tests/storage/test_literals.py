import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest

import pyxla
from pyxla import ConstantPool, ElementType, Literal, Shape, native

ARRAY_TYPES = [element_type for element_type in ElementType if element_type.is_array]


@pytest.mark.parametrize("element_type", ARRAY_TYPES, ids=str)
def test_every_type_is_written_and_read_by_either_index(element_type):
    assert native.binding()[1].pyxla_type_size(element_type.proto) == element_type.dtype.itemsize
    value = -1 if element_type.is_signed else 1
    literal = Literal(Shape(element_type, (2, 3)))
    literal.set((1, 1), value)
    assert complex(literal.get(4)) == complex(literal.view()[1, 1]) == value
    assert complex(literal.get((0, 2))) != value


@pytest.mark.parametrize("index", [-1, 6, (2, 0), (0, 3), (1,), (0, 0, 0), 2**70, 1.5, "a"])
def test_a_bad_index_is_an_error(index):
    with pytest.raises(pyxla.ArgumentError):
        Literal(Shape.parse("f32[2,3]")).get(index)


def test_shapes_can_be_compared_without_their_element_types():
    floats, integers, longer = (Literal.of(np.zeros(n, dtype)) for n, dtype in [(2, "f"), (2, "i"), (3, "i")])
    assert floats.same_shape(integers, ignore_element_type=True) and not floats.same_shape(integers)
    assert Literal.tuple([floats]).same_shape(Literal.tuple([integers]), ignore_element_type=True)
    assert not Literal.tuple([floats]).same_shape(Literal.tuple([longer]), ignore_element_type=True)


def test_a_wrong_type_or_value_is_an_error():
    literal = Literal.of([1, 2], np.int8)
    with pytest.raises(pyxla.ArgumentError, match="element type"):
        literal.get(0, ElementType.F32)
    with pytest.raises(pyxla.ArgumentError, match="no array"):
        Literal.of([1, 2], ElementType.TUPLE)
    for value in (300, 1.5, "x", [1, 2]):
        with pytest.raises(pyxla.ArgumentError):
            literal.set(0, value)
    assert literal.view().tolist() == [1, 2]


def test_a_view_shares_storage_and_outlives_a_resize_and_the_literal():
    literal = Literal.of([[1, 2], [3, 4]], np.int32)
    view = literal.view()
    view[0, 0] = 9
    literal.resize(6)
    assert literal.view().tolist() == [9, 2, 3, 4, 0, 0]
    assert (literal.element_count, str(literal.shape)) == (6, "s32[6]")
    del literal
    gc.collect()
    Literal.of(np.full((2, 2), -1, np.int32))
    assert view.tolist() == [[9, 2], [3, 4]]


def test_tuples_share_their_elements_and_pickle():
    pair = Literal.tuple([Literal.of(1.5), Literal.of([True, False])])
    copy = pickle.loads(pickle.dumps(pair))
    assert str(copy.shape) == "(f64[], pred[2])" and copy.same_shape(pair)
    assert copy.element_count == 3 and copy.elements[0].get(0) == 1.5


def test_more_memory_than_the_machine_has_is_an_error():
    with pytest.raises(pyxla.OutOfMemoryError, match="available"):
        Literal(Shape.parse("f32[1000000,1000000,1000]"))


@pytest.mark.parametrize("alignment", [1, 8, 64, 4096])
def test_the_pool_keeps_an_aligned_copy(alignment):
    pool, literal = ConstantPool(), Literal.of([1, 2, 3], np.uint8)
    pool.insert("w", literal, alignment)
    literal.set(0, 7)
    assert bytes(pool.find("w")) == b"\1\2\3"
    assert pool.find("w").ctypes.data % max(alignment, 8) == 0
    assert pool.find("other") is None


def test_a_refused_insertion_leaves_the_pool_as_it_was():
    pool, one = ConstantPool(), Literal.of(1, np.uint8)
    pool.insert("a", one)
    for arguments in [("a", Literal.of(2), 8), ("b", Literal.tuple([one]), 8), *(("b", one, n) for n in (0, -8, 24))]:
        with pytest.raises(pyxla.ArgumentError):
            pool.insert(*arguments)
    assert list(pool) == ["a"] and bytes(pool.find("a")) == b"\1"


def test_plain_literals_need_no_c_parser():
    script = (
        "import sys, pyxla; x = pyxla.Literal.of([1.5, 2.5]); y = pyxla.Literal.from_bytes(x.shape, x.to_bytes());"
        "assert y.view().tolist() == [1.5, 2.5] and 'pycparser' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
