"""Passes: functions from module to module, one idea a file. `pipeline` runs them in order."""

from pyxla.passes.pipeline import optimize

__all__ = ["optimize"]
