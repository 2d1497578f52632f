"""Passes: functions from module to module, one idea a file. `pipeline` runs them in order.

`expansions` leaves only the core set of `supported`, `simplify` and `while_loops` improve on that, and `fusion` makes
kernels of it. The files beside them are passes of their own.
"""

from pyxla.passes.pipeline import optimize

__all__ = ["optimize"]
