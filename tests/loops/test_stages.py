"""Every stage can be read, and the manual's recipe for a new operation works."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from built_programs import built, repeat
from random_programs.generator import generate
from random_programs.running import assert_same, random_arguments, run_on

import pyxla
from pyxla.provisional import Machine, lower
from pyxla_cpu.codegen import program
from pyxla_cpu.targets import TARGETS

ROOT = Path(__file__).parents[2]


def rows_and_a_scan(build, x, rows):
    centred = build.subtract(x, build.broadcast(build.reduce(x, 0.0, [1]), x.shape.dimensions, [0]))

    def step(inner, i, filled, row):
        return [inner.dynamic_update_slice(filled, row, [i, 0]), inner.add(row, row)]

    return [centred, repeat(build, 30, step, build.full(rows.shape.with_dimensions((30, 5)), 0), rows)[0]]


def steps(computation):
    """All but the names."""
    numbers = {each: number for number, each in enumerate(computation.instructions)}
    found = []
    for each in computation.instructions:
        op = each.op.literal.to_bytes() if each.opcode == "constant" else each.op.map_callees(steps)
        found.append((op, each.shape.without_layout(), *map(numbers.get, each.operands)))
    return found, numbers[computation.root]


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_every_stage_reads_back_as_the_same_program(seed):
    module = built(rows_and_a_scan, "f32[64,512] f32[1,5]") if seed is None else generate(seed, 60)
    stages = {}
    stages["planned"] = lower(module, Machine(), watch=stages.__setitem__).module
    for name, stage in stages.items():
        for read in pyxla.parse(stage.to_text()), pyxla.parse(stage.to_proto()):
            assert steps(read.entry) == steps(stage.entry), name
    arguments = random_arguments(module, 0)
    assert_same(run_on("interpreter", read, arguments), run_on("interpreter", module, arguments))
    if seed is None:
        assert all(word in read.to_text() for word in ("tasks=", "overwritable={0}", "AllocateBuffer"))


def listings(module):
    return program.generate(lower(module, TARGETS["avx2"]), TARGETS["avx2"], 1, listed=True).listings


def test_a_nest_is_printed_before_and_after_scheduling():
    found = listings(built(lambda build, x, y: build.abs(build.dot(x, y, ([1], [0]))), "f32[3,16] f32[16]"))
    assert found["nests.txt"].splitlines()[2:] == [
        "forall i0 < 3:",
        "    acc0 = reduce i1 < 16:",
        "        contract f32 in0[16*i0 + i1] * f32 in1[i1] in f32",
        "    t0 = f32 abs(acc0)",
        "    out0[i0] = t0",
    ]
    assert "lanes(8)" in found["scheduled.txt"] and "forall" not in found["scheduled.txt"]


@pytest.mark.parametrize("seed", range(6))
def test_any_kernel_can_be_printed(seed):
    found = listings(generate(seed, 60))
    assert found["nests.txt"].count("//") == found["scheduled.txt"].count("//") > 0
    assert not any("object at" in each for each in found.values())


def test_following_the_manual_adds_an_operation(tmp_path):
    shutil.copytree(ROOT / "pyxla", tmp_path / "pyxla")
    page = (ROOT / "docs" / "adding-an-operation.md").read_text()
    for file, code in re.findall(r"(?s)```py\n# (pyxla/\S+)\n(.*?)```", page):
        with open(tmp_path / file, "a") as source:
            source.write("\n\n" + code)
    script = """
import numpy as np, pyxla
for dtype, name in (np.float32, "f32"), (np.float16, "f16"), (np.complex64, "c64"):
    text = '''HloModule m ENTRY e { x = T[2,5] parameter(0)
        r = T[2,5] roll(x), dimensions={1}, shift=2
        ROOT y = T[2,5] add(r, r) }'''
    module = pyxla.parse(pyxla.parse(text.replace("T[", name + "[")).to_proto())
    for backend in "interpreter", "cpu":
        print(*pyxla.compile(module, backend=backend)(np.arange(10).reshape(2, 5).astype(dtype))[1].real.astype(int))
"""
    path = os.pathsep.join([str(tmp_path), str(ROOT / "plugins")])
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "16 18 10 12 14\n" * 6, done.stderr
