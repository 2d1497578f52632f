"""Contractions of bytes on a microcontroller: small, paired, and exact."""

import numpy as np
import pytest
from exported_models import macros, require, run, run_as_program
from jax import lax

import pyxla

NOISE = np.random.default_rng(0)


def random(shape, dtype=np.int8):
    return NOISE.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


def convolve(x, w, groups=1, layout=("NHWC", "HWIO", "NHWC"), **options):
    return lax.conv_general_dilated(
        x,
        w,
        (1, 2),
        "SAME",
        dimension_numbers=layout,
        feature_group_count=groups,
        preferred_element_type=np.int32,
        **options,
    )


def dot(x, y, contracting, batch=((), ())):
    return lax.dot_general(x, y, (contracting, batch), preferred_element_type=np.int32)


def wide(x):
    return x.astype(np.int32)


W, KERNEL, STACK = random((23, 7)), random((3, 2, 6, 5)), random((3, 9, 4))
IMAGE, ROWS = random((2, 5, 7, 6)), random((5, 23))
CASES = [
    (lambda x: dot(x, W, (1, 0)), ROWS),
    (lambda x: dot(W, x, (0, 1)), ROWS),
    (lambda x: dot(x, x, (1, 1)), ROWS),
    (lambda x: dot(x, x, (0, 0)), ROWS.T.copy()),
    (lambda x: dot(x, W, (0, 0)), ROWS[0]),
    (lambda x: dot(x, W, (1, 0)), random((4, 23), np.uint8)),
    (lambda x: (wide(x) - 3) @ wide(W), ROWS),
    (lambda x: wide(W.T) @ (wide(x).T + 200), ROWS),
    (lambda x: (wide(x) - 3) @ (wide(x).T + 1), ROWS),
    (lambda x: dot(wide(x) - 7, wide(STACK), ((2,), (1,)), ((1,), (0,))), random((2, 3, 9))),
    (lambda x: convolve(x, KERNEL), IMAGE),
    (lambda x: convolve(x, KERNEL, rhs_dilation=(2, 2)), IMAGE),
    (lambda x: convolve(x, KERNEL.transpose(3, 2, 0, 1), layout=("NCHW", "OIHW", "NCHW")), random((1, 6, 5, 7))),
    (lambda x: convolve(x, KERNEL[:, :, :5, :4], groups=2), random((1, 4, 4, 10))),
    (lambda x: convolve(wide(x) - 5, wide(KERNEL[:, :, :, :1].reshape(3, 2, 1, 6)), groups=6), IMAGE),
    (lambda x: convolve(wide(x) + 128, wide(KERNEL)), IMAGE),
    (lambda x: convolve(wide(x) - 300, wide(KERNEL)), IMAGE),
]


@pytest.mark.parametrize("machine", ["gcc-sanitized", "clang", "arm-dsp"])
def test_contractions_are_exact(machine, tmp_path):
    def everything(arguments):
        return [function(x) for (function, _), x in zip(CASES, arguments, strict=True)]

    arguments = [x for _, x in CASES]
    module = pyxla.jit(everything).lower(arguments)
    expected = pyxla.compile(module, backend="interpreter")(*arguments)
    pyxla.export(module, tmp_path / "out", target="none")
    np.testing.assert_equal(run_as_program(tmp_path / "out", arguments, expected, machine), list(expected))


def test_a_network_with_zero_points_takes_its_weights_and_two_activations(tmp_path):
    require("arm-none-eabi-gcc")
    kernels, x = [random((3, 3, 32, 32)) for _ in range(3)], random((1, 16, 16, 32))

    def network(x):
        for w in kernels:
            sums = lax.conv_general_dilated(
                wide(x) + 128, wide(w), (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
            )
            x = ((sums * np.float32(1e-3)).round() - 128).clip(-128, 127).astype(np.int8)
        return x

    pyxla.export(pyxla.jit(network).lower(x), tmp_path, target="none")
    assert macros(tmp_path / "model.h")["MODEL_ARENA_BYTES"] <= 2 * 18 * 18 * 32
    run("make", "-C", tmp_path, "CC=arm-none-eabi-gcc", "CFLAGS=-O2 -mcpu=cortex-m4 -mthumb", "libmodel.a")
    flash = int(run("arm-none-eabi-size", "--totals", tmp_path / "libmodel.a").splitlines()[-1].split()[0])
    assert flash < sum(w.nbytes for w in kernels) + 6000
    assert b"smlad" in run("arm-none-eabi-objdump", "-d", tmp_path / "libmodel.a")
