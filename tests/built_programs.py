"""Small modules for the tests of the optimiser and of the cpu backend, and how they are checked."""

import shutil

import pytest
from random_programs.running import assert_same, random_arguments, run_on

from pyxla.donation import donate
from pyxla.ir import Builder, Instruction, Shape
from pyxla.provisional import Machine, lower
from pyxla_cpu.targets import runnable_targets

WIDTHS = list({each.vector_bytes: each.name for each in runnable_targets()}.values())
"""A target that this machine can run for each width of vector."""

needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")


def built(function, shapes, donated=()):
    """The module of `function(builder, *parameters)`, for parameters such as "f32[3,5] s32[]"."""
    build = Builder("main")
    results = function(build, *(build.parameter(Shape.parse(each)) for each in shapes.split()))
    return donate(build.module(results if isinstance(results, Instruction) else build.pack(results)), donated)


def together(cases):
    """One module for many `(function, shapes)`, each with parameters of its own, since a compile takes a while."""
    build, results = Builder("main"), []
    for function, shapes in cases:
        found = function(build, *(build.parameter(Shape.parse(each)) for each in shapes.split()))
        results += [found] if isinstance(found, Instruction) else found
    return build.module(build.pack(results))


def repeat(build, count, step, *state):
    """The state after `count` times `step(builder, number, *state)`."""

    def body(inner, i, *values):
        return [inner.add(i, 1), *step(inner, i, *values)]

    start = [build.constant(0, Shape.parse("s32[]").element_type), *state]
    return build.while_loop(lambda inner, i, *_: inner.compare(i, "LT", count), body, start)[1:]


def check_compiled(module, arguments=None, **options):
    """The cpu backend gives exactly the interpreter's results. The arguments are small whole numbers by default."""
    arguments = random_arguments(module, seed=0) if arguments is None else arguments
    assert_same(run_on("cpu", module, arguments, **options), run_on("interpreter", module, arguments))


def checked_pass(run_pass, module, arguments=None):
    """What the pass makes of the module, which must give exactly the same results."""
    arguments = random_arguments(module, seed=0) if arguments is None else arguments
    changed = run_pass(module)
    assert_same(run_on("interpreter", changed, arguments), run_on("interpreter", module, arguments))
    return changed


def opcodes(computation):
    """Those of the instructions that do something, in order."""
    idle = ("parameter", "constant", "tuple", "get-tuple-element")
    return [each.opcode for each in computation.instructions if each.opcode not in idle]


def optimize(module, machine=None):
    """The module as the last pass leaves it."""
    stages = {}
    lower(module, machine or Machine(), watch=stages.__setitem__)
    return stages["fuse_rows"]
