"""Runs a JAX function with every routine in its C form, under ASan and UBSan, and the rest in the interpreter."""

import contextlib
import functools
import os
import shlex
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import pyxla
import pyxla_cpu
from pyxla import registry
from pyxla.expand import expand

FLAGS = "-std=gnu11 -O0 -Wall -Wextra -Wno-psabi -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"
RUNTIME = Path(pyxla_cpu.__file__).parent / "runtime"
_FOLDER = tempfile.TemporaryDirectory(prefix="pyxla-routines-")


@functools.cache
def _executable(name, sources, vector_bytes):
    folder = Path(tempfile.mkdtemp(dir=_FOLDER.name))
    (folder / "routine.h").write_text("".join(sources))
    command = [
        *shlex.split(os.environ.get("CC", "cc")),
        *FLAGS.split(),
        f"-I{folder}",
        f"-I{RUNTIME}",
        f"-DROUTINE={name}",
    ]
    command += [
        f"-DPYXLA_VECTOR_BYTES={vector_bytes}",
        "-DPYXLA_ONLY_BUILTINS",
        Path(__file__).with_name("driver.c"),
        "-lm",
    ]
    subprocess.run([*command, "-o", folder / "run"], check=True)
    return folder / "run"


def _evaluate_in_c(routine, instruction, *operands, vector_bytes):
    function = routine.c_source(instruction)
    shapes = [leaf for _, leaf in instruction.shape.leaves()]
    header = [function.tasks, function.scratch_bytes, len(function.sizes), len(operands), len(shapes), *function.sizes]
    header += [each.nbytes for each in operands] + [each.byte_size for each in shapes]
    output = subprocess.run(
        [_executable(function.name, function.sources, vector_bytes)],
        input=b"".join(each.tobytes() for each in [np.array(header, np.int64), *operands]),
        stdout=subprocess.PIPE,
        env={"ASAN_OPTIONS": "detect_leaks=0"},
        check=True,
        timeout=120,
    ).stdout
    starts = np.cumsum([0, *(each.byte_size for each in shapes)])
    return [
        np.frombuffer(output[start:end], shape.element_type.dtype).reshape(shape.dimensions)
        for shape, start, end in zip(shapes, starts[:-1], starts[1:], strict=True)
    ]


def _in_c(vector_bytes):
    find = registry.custom_call

    def custom_call(target):
        found = find(target)
        if target == "pyxla_draw" or not found.c_source:
            return found
        return replace(found, evaluate=functools.partial(_evaluate_in_c, found, vector_bytes=vector_bytes))

    return mock.patch.object(registry, "custom_call", custom_call)


def run_function(function, *arguments, vector_bytes):
    """What `function` gives once it is expanded. For `vector_bytes="numpy"`, the routines keep their NumPy form."""
    structures = []

    def flat(*arguments):
        leaves, structure = jax.tree.flatten(function(*arguments))
        structures.append(structure)
        return leaves

    module = expand(pyxla.jit(flat, backend="interpreter").lower(*arguments))
    with contextlib.nullcontext() if vector_bytes == "numpy" else _in_c(vector_bytes):
        results = pyxla.compile(module, backend="interpreter")(*jax.tree.leaves(arguments))
    return jax.tree.unflatten(structures[0], jax.tree.leaves(results))
