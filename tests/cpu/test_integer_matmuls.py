"""Contractions of narrow integers, with each dot-product instruction. They are exact for every input."""

from dataclasses import replace

import numpy as np
import pytest
from built_programs import built, check_compiled, optimize, together
from export.exported_models import require, run, run_as_program
from random_programs.running import fenced

import pyxla
from pyxla.ir import ElementType, Shape, ops
from pyxla_cpu.targets import TARGETS

S32 = ElementType.S32


def extreme(shape, seed=0):
    """Half of the elements are the least or the greatest of their type, where a saturating instruction would show."""
    shape, noise = Shape.parse(shape), np.random.default_rng(seed)
    limits = np.iinfo(shape.element_type.dtype)
    values = noise.integers(limits.min, limits.max + 1, shape.dimensions)
    ends = noise.choice([limits.min, limits.max], shape.dimensions)
    return np.where(noise.random(shape.dimensions) < 0.5, ends, values).astype(shape.element_type.dtype)


def dot(left, right, contracting=(1, 0), is_constant=False, zero_point=0, limit=128):
    def program(build, x, w=None):
        x, w = (
            build.convert(each, S32)
            for each in (x, w or build.constant(extreme(right, 1).clip(-limit, min(limit, 127))))
        )
        return build.dot(build.subtract(x, zero_point), w, ([contracting[0]], [contracting[1]]))

    return program, left if is_constant else f"{left} {right}"


def convolution(image, kernel, is_constant=False):
    labels = ops.ConvolutionDimensions(
        input_batch=0,
        input_spatial=(1, 2),
        input_feature=3,
        kernel_spatial=(0, 1),
        kernel_input_feature=2,
        kernel_output_feature=3,
        output_batch=0,
        output_spatial=(1, 2),
        output_feature=3,
    )
    op = ops.Convolution(window=(ops.WindowDimension(3, 1, 1, 1),) * 2, dimensions=labels)

    def program(build, x, w=None):
        w = w or build.constant(extreme(kernel, 1))
        return build.emit(op, x, w, shape=Shape(S32, (*x.shape.dimensions[:3], w.shape.dimensions[3])))

    return program, image if is_constant else f"{image} {kernel}"


SMALL = [
    dot("u8[13,40]", "s8[40,64]", is_constant=True),
    dot("s8[1,40]", "s8[64,40]", (1, 1), is_constant=True, zero_point=-3),
    dot("u8[11,40]", "s8[40,64]", is_constant=True, limit=64),
    dot("u8[11,40]", "s8[40,64]", is_constant=True, limit=65),
    dot("s8[6,42]", "s8[42,30]", is_constant=True, limit=64),
    dot("s8[7,37]", "u8[37,21]"),
    dot("s8[38,9]", "s8[19,38]", (0, 1)),
    dot("u8[9,36]", "u8[36,8]"),
    dot("u8[9,56]", "u8[56,8]"),  # rows that end after more than 16 lanes
    dot("u8[9,123]", "s8[123,8]"),
    dot("s8[9,30]", "s8[33,30]", (1, 1), zero_point=5),  # its correction is summed at run time
    convolution("s8[1,4,3,4]", "s8[3,3,4,32]"),
    convolution("s8[1,5,4,8]", "s8[3,3,8,32]", is_constant=True),
    convolution("u8[2,4,5,3]", "s8[3,3,3,10]"),
]
LARGE = [
    dot("s16[9,33]", "s16[33,20]"),
    dot("u8[7,14347]", "s8[14347,35]"),
    dot("u8[7,16384]", "s8[16384,32]", is_constant=True),
    dot("s8[50,64]", "s8[64,1200]", is_constant=True),
    dot("u8[2,1000]", "s8[1000,601]", is_constant=True),
    convolution("u8[1,3,3,1024]", "s8[3,3,1024,32]", is_constant=True),
]


def arguments_of(module):
    return [extreme(str(each.shape.without_layout()), 2 + n) for n, each in enumerate(module.entry.parameters)]


def exported(module, folder, monkeypatch, name, *extensions):
    monkeypatch.setitem(TARGETS, name, replace(TARGETS[name], features=TARGETS[name].features + extensions))
    pyxla.export(module, folder, target=name)
    return folder


@pytest.mark.parametrize("options", [{"threads": 3}, {"threads": 1, "target": "portable"}], ids=str)
def test_on_this_machine(options):
    module = together(SMALL + LARGE)
    check_compiled(module, arguments_of(module), copy=fenced, **options)


@pytest.mark.parametrize(
    ("target", "extensions", "machine"),
    [
        ("sse", (), "clang"),
        ("neon", ("asimddp",), "aarch64"),
        ("neon", ("asimddp", "i8mm"), "aarch64"),
        # Without their flags these run the plain C that stands for each instruction.
        ("avx2", ("avx_vnni",), "gcc-sanitized"),
        ("avx512", ("avx512_vnni",), "clang"),
    ],
)
def test_with_the_instructions_of_other_machines(target, extensions, machine, tmp_path, monkeypatch):
    module = together(SMALL + LARGE[1:2])
    arguments = arguments_of(module)
    expected = pyxla.compile(module, backend="interpreter")(*arguments)
    folder = exported(module, tmp_path / "out", monkeypatch, target, *extensions)
    np.testing.assert_equal(run_as_program(folder, arguments, expected, machine), list(expected))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("target", "extension"), [("avx2", "avx_vnni"), ("avx512", "avx512_vnni")])
def test_vnni_assembles(target, extension, compiler, tmp_path, monkeypatch):
    require(compiler, "objdump")
    if b"x86_64" not in run(compiler, "-dumpmachine"):
        pytest.skip("the compiler is not for x86-64")
    module = together([SMALL[0], SMALL[6]])
    folder = exported(module, tmp_path / "out", monkeypatch, target, extension)
    run(compiler, "-O1", *TARGETS[target].flags, "-c", *folder.glob("*.c"), cwd=tmp_path)
    code = run("objdump", "-d", *tmp_path.glob("*.o"))
    assert b"vpdpbusd" in code
    assert b"vpdpwssd" in code


def test_requantized_layers_keep_only_bytes_between_them():
    def program(build, x):
        for seed in range(3):
            sums = dot("", "s8[256,256]")[0](build, x, build.constant(extreme("s8[256,256]", seed)))
            x = build.convert(build.multiply(build.convert(sums, ElementType.F32), 2**-10), ElementType.U8)
        return x

    module = built(program, "u8[100,256]")
    check_compiled(module, arguments_of(module))
    kernels = [each for each in optimize(module, TARGETS["avx2"]).entry.instructions if each.opcode == "fusion"]
    assert [each.shape.element_type for each in kernels] == [ElementType.U8] * 3


@pytest.mark.parametrize("target", ["native", "portable", "none"])
def test_requantization_saturates_whatever_clamp_comes_before_it(target):
    def program(build, x):
        clamps = [(0, 255), (-128, 127), (-127, 100), (1, 70000), (-1e9, 254.5)]
        values = [x, *(build.minimum(build.maximum(x, low), high) for low, high in clamps)]
        return [build.convert(each, ElementType[name]) for each in values for name in ("U8", "S8", "U16", "S16")]

    edges = [np.nan, np.inf, 0, 0.9, 126.5, 127.5, 128, 128.9, 129, 254.9, 255.5, 256, 32768, 65535.5, 3e9]
    x = np.float32([*edges, *np.negative(edges), 7])
    check_compiled(built(program, f"f32[{x.size}]"), [x], target=target)
