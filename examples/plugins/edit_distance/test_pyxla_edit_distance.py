"""Install the package, then run this with pytest."""

import ctypes
import subprocess

import numpy as np
import pytest

import pyxla

PROGRAM = """HloModule spelling
ENTRY main {
  a = s32[3,6] parameter(0)
  b = s32[3,7] parameter(1)
  ROOT distances = s32[3] custom-call(a, b), custom_call_target="edit_distance"
}"""
A = np.int32([list(word) for word in (b"kitten", b"sunday", b"aaaaaa")])
B = np.int32([list(word) for word in (b"sitting", b"sundays", b"bbbbbbb")])
DISTANCES = [3, 1, 7]


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_distances(backend):
    assert pyxla.compile(pyxla.parse(PROGRAM), backend=backend)(A, B).tolist() == DISTANCES


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(pyxla.VerifyError, match=r"%distances .* takes s32\[batch,m\]"):
        pyxla.compile(pyxla.parse(PROGRAM.replace("s32[3,7]", "s32[2,7]")))


def test_jax_calls_it_by_name():
    jax = pytest.importorskip("jax")
    call = jax.ffi.ffi_call("edit_distance", jax.ShapeDtypeStruct((3,), np.int32))
    assert pyxla.jit(lambda a, b: call(a, b).argmin())(A, B) == 1


def test_it_exports(tmp_path):
    pyxla.export(pyxla.parse(PROGRAM), tmp_path, name="spelling")
    subprocess.run(["make", "-s", "-C", tmp_path, "libspelling.so"], check=True)
    library = ctypes.CDLL(tmp_path / "libspelling.so")
    block, distances = np.empty(library.spelling_arena_bytes() + 64, np.uint8), np.empty(3, np.int32)
    arena = ctypes.c_void_p(block.ctypes.data + -block.ctypes.data % 64)
    arguments, results = (ctypes.c_void_p * 2)(A.ctypes.data, B.ctypes.data), ctypes.c_void_p(distances.ctypes.data)
    assert library.spelling_call(arena, arguments, ctypes.byref(results)) == 0
    assert distances.tolist() == DISTANCES
