"""Whole scripts, unchanged, under stock JAX and with PYXLA_JAX=strict, as a table in Markdown.

cold    stock JAX's wall time over pyxla's, with an empty compile cache: higher is better
warm    the same in a second run, which finds the cache full
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.table import Table

SCRIPTS = {each.stem: each for each in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def run(script: Path, **settings: str) -> tuple[float, Any]:
    """Its wall time, and the JSON that it prints last."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYXLA_JAX": "0"} | settings
    start = time.perf_counter()
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script.name} failed:\n{done.stderr}")
    return time.perf_counter() - start, json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scripts", description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("names", nargs="*", help=", ".join(SCRIPTS))
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.names) - SCRIPTS.keys():
        parser.error(f"there is no script named {', '.join(sorted(unknown))}")

    table, ratios = Table("script", "programs", "stock JAX, s", "cold", "warm"), []
    for name in options.names or SCRIPTS:
        with tempfile.TemporaryDirectory() as folder:
            ours = {"PYXLA_JAX": "strict", "PYXLA_CACHE_DIR": folder}
            stock, wanted = run(SCRIPTS[name])
            cold, found = run(SCRIPTS[name], **ours, PYXLA_JAX_LOG=f"{folder}/log")
            warm, again = run(SCRIPTS[name], **ours)
            programs = len(Path(folder, "log").read_text().splitlines())
        stock = min(stock, run(SCRIPTS[name])[0])  # the first run may have had to read the libraries from disk
        tolerance = wanted["tolerance"]
        if again != found or not np.allclose(found["values"], wanted["values"], rtol=tolerance, atol=tolerance):
            sys.exit(f"{name}: the results differ")
        ratios.append((stock / cold, stock / warm))
        table.add(name, str(programs), f"{stock:.1f}", *(f"{each:.2f}" for each in ratios[-1]))
    table.add_averages("scripts", ratios)
    if options.write:
        table.write("scripts")


if __name__ == "__main__":
    main()
