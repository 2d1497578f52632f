"""pyxla compiles XLA programs to C, runs them, exports them, and explains where their memory goes."""

from pyxla.api import compile, export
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
from pyxla.executable import Executable
from pyxla.formats import load, parse
from pyxla.frontend import disable, enable, jit
from pyxla.ir import Builder, ElementType, Layout, Literal, Module, Shape, Tile
from pyxla.memory import AliasAnalysis, ConstantPool
from pyxla.planning import plan
from pyxla.registry import resource_ops

__version__ = "0.1.0"

__all__ = [
    "AliasAnalysis",
    "ArgumentError",
    "Builder",
    "CompileError",
    "ConstantPool",
    "ElementType",
    "Error",
    "Executable",
    "ExecutionError",
    "Layout",
    "Literal",
    "Module",
    "OutOfMemoryError",
    "ParseError",
    "PluginError",
    "Shape",
    "Tile",
    "UnsupportedError",
    "VerifyError",
    "compile",
    "disable",
    "enable",
    "export",
    "jit",
    "load",
    "parse",
    "plan",
    "resource_ops",
]
