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
from pyxla.memory.constant_pool import ConstantPool

__version__ = "0.1.0"
