"""Contractions of bf16, two terms to a word. Small whole numbers keep every sum exact, in any order."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from export.exported_models import require, run, run_as_program

import pyxla
from pyxla_cpu.targets import TARGETS

WITH_BF16 = replace(TARGETS["avx512"], features=(*TARGETS["avx512"].features, "avx512_bf16"))
SIZES = [(13, 40, 64), (9, 57, 21), (7, 8001, 70)]


def matmul(rows, terms, columns):
    return pyxla.parse(f"""
        ENTRY e {{
          x = bf16[{rows},{terms}] parameter(0)
          w = bf16[{terms},{columns}] parameter(1)
          ROOT y = f32[{rows},{columns}] dot(x, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}
        }}""")


def operands(rows, terms, columns):
    """The last term of a row is infinite, where the padding of an odd K would turn it into NaN."""
    noise = np.random.default_rng(0)
    x, w = noise.integers(-8, 9, (rows, terms)).astype(np.float32), noise.integers(1, 9, (terms, columns))
    x[1, -1] = np.inf
    expected = (x[:, :, None] * w).sum(1).astype(np.float32)
    return [x.astype(ml_dtypes.bfloat16), w.astype(ml_dtypes.bfloat16)], expected


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_on_this_machine(sizes):
    arguments, expected = operands(*sizes)
    np.testing.assert_array_equal(pyxla.compile(matmul(*sizes))(*arguments), expected, strict=True)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_with_the_plain_c_that_stands_for_the_instruction(sizes, tmp_path, monkeypatch):
    monkeypatch.setitem(TARGETS, "avx512", WITH_BF16)
    pyxla.export(matmul(*sizes), tmp_path, target="avx512")
    arguments, expected = operands(*sizes)
    np.testing.assert_equal(run_as_program(tmp_path, arguments, [expected], "gcc-sanitized"), [expected])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_instruction_assembles(compiler, tmp_path, monkeypatch):
    require(compiler, "objdump")
    if b"x86_64" not in run(compiler, "-dumpmachine"):
        pytest.skip("the compiler is not for x86-64")
    monkeypatch.setitem(TARGETS, "avx512", WITH_BF16)
    pyxla.export(matmul(*SIZES[1]), tmp_path / "out", target="avx512")
    run(compiler, "-O1", *WITH_BF16.flags, "-c", *(tmp_path / "out").glob("*.c"), cwd=tmp_path)
    assert b"vdpbf16ps" in run("objdump", "-d", *tmp_path.glob("*.o"))


def test_subnormals_are_kept_when_that_is_asked_for():
    x, w = np.full((13, 40), 2.0**-130, ml_dtypes.bfloat16), np.full((40, 64), 2.0**100, ml_dtypes.bfloat16)
    result = pyxla.compile(matmul(*SIZES[0]), flush_subnormals=False)(x, w)
    np.testing.assert_array_equal(result, np.full((13, 64), 40 * 2.0**-30))
