"""pyxla compiles XLA programs to C, runs them, exports them, and explains where their memory goes."""

from pyxla.errors import (
    ArgumentError,
    CompileError,
    Error,
    ExecutionError,
    OutOfMemoryError,
    ParseError,
    PluginError,
    UnsupportedError,
    VerifyError,
)
from pyxla.ir.element_type import ElementType
from pyxla.ir.layout import Layout, Tile
from pyxla.ir.literal import Literal
from pyxla.ir.shape import Shape

__version__ = "0.1.0"

from pyxla.ir import Builder, Module  # noqa: E402

# TEMPORARY, while modules are landing: these become plain imports.
_LATER = {
    "ConstantPool": "memory.constant_pool",
    "load": "formats",
    "parse": "formats",
    "compile": "api",
    "export": "api",
    "plan": "planning",
    "jit": "frontend",
    "resource_ops": "registry",
    "AliasAnalysis": "memory",
    "Executable": "executable",
}


def __getattr__(name):
    import importlib

    if name not in _LATER:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"pyxla.{_LATER[name]}"), name)
