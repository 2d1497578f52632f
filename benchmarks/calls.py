"""What one call of a trivial program costs under stock JAX and with the switch on, as a table in Markdown."""

import argparse
import functools
import operator

import jax
import jax.numpy as jnp

import pyxla
from benchmarks.table import Table
from benchmarks.timing import race
from pyxla_jax import private

CALLS = 100


def repeated(function, *arguments):
    def run():
        for _ in range(CALLS):
            result = function(*arguments)
        result.block_until_ready()

    run()
    return run


def programs(size):
    x = jnp.ones(size)
    return {
        "`jax.jit(lambda x: x * 2 + 1)`": repeated(jax.jit(lambda x: x * 2 + 1), x),
        "`jax.jit(lambda x: jnp.sin(x))`": repeated(jax.jit(lambda x: jnp.sin(x)), x),
        "eager `x + x`": repeated(functools.partial(operator.add, x, x)),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calls", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args()
    # Both sides must live in one process, and `disable` would forget ours. Another size is another program to JAX.
    pyxla.enable(strict=True)
    ours = programs(8)
    private.uninstall()
    table = Table("call", f"jax {jax.__version__}, µs", "with the switch, µs", "ratio")
    for name, stock in programs(7).items():
        theirs, own = (seconds / CALLS * 1e6 for seconds in race(stock, ours[name]))
        table.add(name, f"{theirs:.1f}", f"{own:.1f}", f"{own / theirs:.2f}")
    if options.write:
        table.write("calls")


if __name__ == "__main__":
    main()
