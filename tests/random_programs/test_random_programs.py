"""Random programs give exactly the interpreter's results when compiled, and the interpreter gives XLA's."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from random_programs.generator import generate
from random_programs.running import assert_same, fenced, random_arguments, random_options, run_on, run_on_xla
from random_programs.shrinking import shrink, size


def reference(module):
    arguments = random_arguments(module, seed=0)
    return arguments, run_on("interpreter", module, arguments)


@pytest.mark.parametrize("seed", range(14))
def test_compiled_code_agrees_with_the_interpreter(seed):
    module = generate(seed)
    arguments, expected = reference(module)
    assert_same(run_on("cpu", module, arguments, fenced, **random_options(seed)), expected)


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
def test_compiled_code_under_the_sanitizers():
    options = ["--sanitize", "--first=100", "--count=2", "--elements=500", "--steps=8", "--seconds=600"]
    done = subprocess.run([sys.executable, Path(__file__).parent, *options], capture_output=True, text=True)
    assert done.stdout == "0 of 2 programs failed\n", done.stdout + done.stderr


@pytest.mark.parametrize("seed", range(100, 110))
def test_the_interpreter_agrees_with_xla(seed):
    module = generate(seed, most_elements=200)
    arguments, expected = reference(module)
    assert_same(run_on_xla(module, arguments), expected)


def test_shrinking_leaves_only_the_culprit():
    def has_dot(module):
        return any(each.opcode == "dot" for each in module.entry.instructions)

    module = next(filter(has_dot, (generate(seed, most_elements=20, steps=12) for seed in range(100))))
    small = shrink(module, has_dot)
    assert {each.opcode for each in small.entry.instructions} == {"parameter", "dot"}
    assert size(small) < size(module)
