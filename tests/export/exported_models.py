"""Building and running exported folders, for the tests beside this file."""

import ctypes
import os
import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

STRICT = ["-O2", "-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

# usage: driver ARGUMENT_COUNT BYTES...; arguments on stdin, results on stdout. Every block has its exact size.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#define aligned_alloc(alignment, size) _aligned_malloc(size, alignment)
#elif defined(__NEWLIB__)
#include <malloc.h>
#define aligned_alloc memalign
#endif

int main(int argc, char **argv) {
#ifdef _WIN32
    _setmode(0, _O_BINARY), _setmode(1, _O_BINARY);
#endif
    int arguments = atoi(argv[1]), leaves = argc - 2;
    void *arena = memset(aligned_alloc(64, MODEL_ARENA_BYTES), 0xff, model_arena_bytes());
    void **leaf = calloc(leaves + 1, sizeof *leaf);
    for (int i = 0; i < leaves; i++) {
        size_t size = atol(argv[2 + i]);
        leaf[i] = size ? memset(malloc(size), 0xff, size) : NULL;
        if (size && i < arguments && fread(leaf[i], 1, size, stdin) != size) return 100;
    }
    int status = model_call(arena, (const void *const *)leaf, leaf + arguments);
    for (int i = arguments; i < leaves; i++) {
        if (leaf[i]) fwrite(leaf[i], 1, atol(argv[2 + i]), stdout);
    }
    return status;
}
"""

WASI = """
const wasi = new (require("node:wasi").WASI)({version: "preview1", args: process.argv.slice(1), returnOnExit: false});
WebAssembly.instantiate(fs.readFileSync(process.argv[1]), wasi.getImportObject()).then((m) => wasi.start(m.instance));
"""


class Machine(NamedTuple):
    """A compiler with its flags, and what runs its programs."""

    compiler: list[str]
    runner: tuple[str, ...] = ()


MACHINES = {
    "gcc": Machine(["gcc"]),
    "gcc-sanitized": Machine(["gcc", *SANITIZERS]),
    "gcc-c11": Machine(["gcc", "-std=c11"]),
    "clang": Machine(["clang"]),
    "clang-sanitized": Machine(["clang", *SANITIZERS]),
    "aarch64": Machine(["aarch64-linux-gnu-gcc", "-static"], ("qemu-aarch64",)),
    "i686": Machine(["i686-linux-gnu-gcc", "-static"], ("qemu-i386",)),
    "arm-dsp": Machine(["arm-none-eabi-gcc", "-march=armv7-a", "-mthumb", "--specs=rdimon.specs"], ("qemu-arm",)),
    "windows": Machine(["x86_64-w64-mingw32-gcc", "-static"], ("wine",)),
    "windows-avx2": Machine(["x86_64-w64-mingw32-gcc", "-static", "-march=haswell"], ("wine",)),
    "wasm": Machine(["clang", "--target=wasm32-wasi", "-msimd128"], ("node", "--no-warnings", "-e", WASI)),
}


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def require_wasm():
    require("clang", "wasm-ld", "node")
    found = run("clang", "--target=wasm32-wasi", "-print-file-name=libc.a").decode().strip()
    if not os.path.isabs(found):
        pytest.skip("clang has no C library for WASI")


def run(*command, data=None, cwd=None):
    environment = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "MAKELEVEL")}
    environment["ASAN_OPTIONS"] = "detect_leaks=0"
    environment["WINEDEBUG"] = "-all"
    done = subprocess.run(list(map(str, command)), input=data, capture_output=True, env=environment, cwd=cwd)
    assert done.returncode == 0, (done.returncode, done.stderr.decode(errors="replace")[:3000])
    return done.stdout


def run_as_program(folder, arguments, like, machine="gcc"):
    """Compile the sources as a user's own build would, from elsewhere, and give results typed as those in `like`."""
    compiler, runner = MACHINES[machine]
    require(compiler[0], *runner[:1])
    if machine == "wasm":
        require_wasm()
    source, program = folder.with_name("driver.c"), folder.with_name("driver.exe")
    source.write_text(DRIVER)
    libraries = ["-lm"] if machine.startswith(("windows", "wasm", "arm")) else ["-lm", "-pthread"]
    run(*compiler, *STRICT, "-iquote", folder, source, *sorted(folder.glob("*.c")), *libraries, "-o", program)
    arguments, like = list(map(np.asarray, arguments)), list(map(np.asarray, like))
    data = b"".join(each.tobytes() for each in arguments)
    output = run(*runner, program, len(arguments), *(each.nbytes for each in arguments + like), data=data)
    starts = np.cumsum([0, *(each.nbytes for each in like)])
    return [np.frombuffer(output, x.dtype, x.size, at).reshape(x.shape) for x, at in zip(like, starts, strict=False)]


class Loaded:
    """The shared library that the folder's Makefile builds, and an arena full of garbage."""

    def __init__(self, folder, name="model"):
        run("make", "-C", folder, f"CFLAGS={' '.join(STRICT)}", f"lib{name}.so")
        self._library, self._name = ctypes.CDLL(str(folder / f"lib{name}.so")), name
        self.function("arena_bytes").restype = ctypes.c_size_t
        size = self.function("arena_bytes")()
        block = np.full(size + 64, 0xFF, np.uint8)
        self.arena = block[-block.ctypes.data % 64 :][:size]

    def function(self, name):
        return getattr(self._library, f"{self._name}_{name}")

    def run(self, *arrays, arena=None, entry=None):
        """The status of the typed entry point."""
        function = self.function(f"{entry}_run" if entry else "run")
        return function(*(each.ctypes for each in (self.arena if arena is None else arena, *arrays)))

    def bind(self, weights, size=None):
        size = weights.size if size is None else size
        return self.function("bind_weights")(self.arena.ctypes, weights.ctypes, ctypes.c_size_t(size))


def macros(header):
    return {name: int(value) for name, value in re.findall(r"#define (\w+) \(?(-?\d+)", header.read_text())}
