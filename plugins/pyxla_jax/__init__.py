"""The switch: what JAX compiles for a CPU runs on pyxla. XLA is left with a stub, which is one call into our runtime.

switch.py      turning it on and off, with the choices in options.py
compiler.py    compiling a program, or handing it back
boundary.py    the arguments and results of a program that JAX has lowered, on one device or mapped over several
reading.py     from that program to a module that takes its arrays as XLA stores them
stub.py        the executable that JAX gets; handler.c is what it calls
report.py      the log, and the summary at exit
private.py     the private parts of JAX that all this needs

JAX imports this file in every process that has pyxla installed, so it imports nothing more until it is asked to.
"""

import os


def initialize() -> None:
    """JAX calls this as it starts its backends."""
    if (setting := os.environ.get("PYXLA_JAX", "")) not in ("", "0"):
        from pyxla_jax.switch import follow_environment

        follow_environment(setting)
