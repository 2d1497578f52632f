"""The way in from JAX, which traces and lowers a function and computes nothing. It is imported on first use."""

from pyxla.frontend.function import JitFunction, jit

__all__ = ["JitFunction", "jit"]
