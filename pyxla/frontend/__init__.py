"""The way in from JAX, which traces and lowers a function and computes nothing. It is imported on first use."""

from pyxla.frontend.function import JitFunction, jit
from pyxla.frontend.switch import disable, enable

__all__ = ["JitFunction", "disable", "enable", "jit"]
