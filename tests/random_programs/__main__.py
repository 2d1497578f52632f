"""Compare the cpu backend with the interpreter on random programs, and shrink each one on which they differ."""

import argparse
import multiprocessing
import sys
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import pyxla
from pyxla.passes.expansions import expand
from pyxla.passes.pipeline import optimize
from random_programs.generator import generate
from random_programs.running import assert_same, random_arguments, run_on, run_on_xla
from random_programs.shrinking import shrink

SUBJECTS = {
    "cpu": lambda module, arguments: run_on("cpu", module, arguments),
    "expand": lambda module, arguments: run_on("interpreter", expand(module), arguments),
    "optimize": lambda module, arguments: run_on("interpreter", optimize(module), arguments),
    "xla": run_on_xla,
}


def fault(subject, module):
    """None, or the kind of failure and its description."""
    arguments = random_arguments(module, seed=0)
    expected = run_on("interpreter", module, arguments)
    try:
        found = SUBJECTS[subject](module, arguments)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}", str(error)[:1000]
    try:
        assert_same(found, expected)
    except AssertionError as error:
        return "wrong result", str(error)
    return None


def isolated_fault(subject, module, seconds):
    """`fault` in a child process, so that a crash or a hang is a finding like any other."""
    if subject == "xla":  # whose threads do not survive a fork
        return fault(subject, module)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(fault(subject, module)))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else ("hang", f"no answer in {seconds} s")
    except EOFError:
        child.join()
        return "crash", f"exit code {child.exitcode}"
    finally:
        child.kill()
        child.join()


def main():
    parser = argparse.ArgumentParser(prog="python tests/random_programs", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="saved modules to try again, in place of random ones")
    parser.add_argument("--subject", choices=SUBJECTS, default="cpu", help="what to compare with the interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--elements", type=int, help="about the size of the largest array; by default it varies")
    parser.add_argument("--steps", type=int, help="the length of a program; by default it varies")
    parser.add_argument("--seconds", type=float, default=120, help="the time after which a program counts as hung")
    parser.add_argument("--save", type=Path, help="shrink each failing program, and write it to this folder")
    options = parser.parse_args()

    seeds = range(options.first, options.first + options.count)
    cases = ((f"seed_{seed}", generate(seed, options.elements, options.steps)) for seed in seeds)
    if options.files:
        cases = ((path.stem, pyxla.load(path)) for path in options.files)
    fault(options.subject, generate(0, 1, 1))  # Children then need not import anything.

    def try_out(module):
        return isolated_fault(options.subject, module, options.seconds)

    failures, shrunk = 0, {"hang"}
    for name, module in cases:
        if not (found := try_out(module)):
            continue
        failures += 1
        kind = found[0]
        print(f"{name}: {kind}: {found[1]}", flush=True)
        if options.save and kind not in shrunk:
            shrunk |= {kind} - {"wrong result", "crash"}  # An exception from the same line is the same fault.
            small = shrink(module, lambda each, kind=kind: (try_out(each) or [None])[0] == kind)
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{name}.hlo").write_text(small.to_text())
    print(f"{failures} of {len(options.files or seeds)} programs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
