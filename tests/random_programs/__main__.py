"""Compare the cpu backend with the interpreter on random programs, and shrink each one on which they differ.

The target and the thread count vary with the seed. `CC` picks the C compiler.
"""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from built_programs import optimize

import pyxla
from pyxla.expand import expand
from pyxla_cpu.targets import TARGETS, native_target
from random_programs.generator import generate
from random_programs.running import (
    assert_same,
    fenced,
    random_arguments,
    random_options,
    run_on,
    run_on_xla,
    with_fractions,
)
from random_programs.shrinking import shrink

SUBJECTS = {
    "cpu": lambda module, arguments, options: run_on("cpu", module, arguments, fenced, **options),
    "expand": lambda module, arguments, _: run_on("interpreter", expand(module), arguments),
    "optimize": lambda module, arguments, _: run_on("interpreter", optimize(module), arguments),
    "xla": lambda module, arguments, _: run_on_xla(module, arguments),
    "threads": lambda module, arguments, options: run_on("cpu", module, arguments, **options | {"threads": 5}),
}


class Fault(NamedTuple):
    kind: str
    description: str


def fault(subject, module, options):
    """None if the subject gets the module right."""
    arguments = random_arguments(module, seed=0)
    try:
        if subject == "threads":
            arguments = with_fractions(arguments, seed=0)
            expected = run_on("cpu", module, arguments, **options | {"threads": 1})
        else:
            expected = run_on("interpreter", module, arguments)
        found = SUBJECTS[subject](module, arguments, options)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Fault(f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}", str(error)[:1000])
    try:
        assert_same(found, expected)
    except AssertionError as error:
        return Fault("wrong result", str(error))
    return None


def isolated_fault(subject, module, options, seconds):
    """`fault` in a child process, so that a crash or a hang is a finding like any other."""
    if subject == "xla":  # whose threads do not survive a fork
        return fault(subject, module, options)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(fault(subject, module, options)))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else Fault("hang", f"no answer in {seconds} s")
    except EOFError:
        child.join()
        return Fault("crash", f"exit code {child.exitcode}")
    finally:
        child.kill()
        child.join()


def lower_thresholds(factor):
    """Has small programs take the paths that are meant for large ones, by dividing every large tuning constant."""
    tuned = (
        "pyxla.optimize.",
        "pyxla.fusion.",
        "pyxla_cpu.schedule.",
        "pyxla_cpu.codegen.inlining",
        "pyxla_cpu.codegen.kernels",
        "pyxla_cpu.codegen.program",
    )
    for name, module in list(sys.modules.items()):
        if name.startswith(tuned) and "expansions" not in name:
            for constant, value in vars(module).items():
                if constant.isupper() and type(value) is int and value >= 1024:
                    setattr(module, constant, max(value // factor, 1))
    for machine in (*TARGETS.values(), native_target()):
        large = {name: value for name, value in vars(machine).items() if type(value) is int and value >= 1024}
        vars(machine).update({name: max(value // factor, 2) for name, value in large.items()})


def restart_under_sanitizers():
    """ASan has to be loaded before Python. Without -fwrapv, UBSan also sees any signed overflow."""
    library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    script = 'exec gcc "$@" -fno-wrapv -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all'
    compiler = shlex.join(["env", "-u", "LD_PRELOAD", "sh", "-c", script, "gcc"])
    environment = os.environ | {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0", "CC": compiler}
    os.execve(sys.executable, [sys.executable, *(each for each in sys.argv if each != "--sanitize")], environment)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python tests/random_programs", description=__doc__, allow_abbrev=False)
    parser.add_argument("files", nargs="*", type=Path, help="saved modules to try again, in place of random ones")
    parser.add_argument(
        "--subject",
        choices=SUBJECTS,
        default="cpu",
        help="what to compare with the interpreter; `threads` compares five threads with one, on floats that round",
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--elements", type=int, help="about the size of the largest array; by default it varies")
    parser.add_argument("--steps", type=int, help="the length of a program; by default it varies")
    parser.add_argument("--seconds", type=float, default=120, help="the time after which a program counts as hung")
    parser.add_argument("--save", type=Path, help="shrink each failing program, and write it to this folder")
    parser.add_argument("--scale", type=int, default=1, help="treat programs as if they were this many times larger")
    parser.add_argument("--sanitize", action="store_true", help="build with gcc under ASan and UBSan")
    return parser.parse_args()


def main():
    given = parse_arguments()
    if given.sanitize:
        restart_under_sanitizers()
    seeds = range(given.first, given.first + given.count)
    cases = ((seed, generate(seed, given.elements, given.steps)) for seed in seeds)
    if given.files:
        cases = ((int(path.stem), pyxla.load(path)) for path in given.files)
    cache = tempfile.TemporaryDirectory(prefix="pyxla-random-")  # the user's must not get what `--scale` builds
    os.environ["PYXLA_CACHE_DIR"] = cache.name
    fault(given.subject, generate(0, 1, 1), {})  # Children then need not import anything.
    lower_thresholds(given.scale)

    failures, shrunk = 0, {"hang"}
    for seed, module in cases:
        options = random_options(seed)
        if not (found := isolated_fault(given.subject, module, options, given.seconds)):
            continue
        failures += 1
        kind = found.kind
        print(f"seed {seed}, {options}: {kind}: {found.description}", flush=True)

        def fails_alike(candidate, kind=kind, options=options):
            again = isolated_fault(given.subject, candidate, options, given.seconds)
            return again is not None and again.kind == kind

        if given.save and kind not in shrunk:
            if kind not in ("wrong result", "crash"):  # An exception from the same line is the same fault.
                shrunk.add(kind)
            given.save.mkdir(parents=True, exist_ok=True)
            (given.save / f"{seed}.hlo").write_text(shrink(module, fails_alike).to_text())
    print(f"{failures} of {len(given.files or seeds)} programs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
