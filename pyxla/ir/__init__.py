"""The intermediate representation: XLA's HLO as immutable Python data.

In reading order:

    element_type, layout, shape, literal       values and their types; shape_text and shape_proto read and write them
    op, traits, ops/, instruction, module      programs
    require, verifier, builder, rewrite        checking, making and changing them
    irregular, asynchronous                    what dumps hold beyond the rules, in regular instructions
    graphs, limits                             walks without recursion; how large a program may be
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from pyxla.ir import ops
from pyxla.ir.builder import Builder, Operand, Rule
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation, Extra, Instruction, Metadata
from pyxla.ir.layout import Layout, Tile
from pyxla.ir.literal import Literal
from pyxla.ir.module import Alias, Module, Variable
from pyxla.ir.op import Ints, Op
from pyxla.ir.rewrite import Copier, map_computations, replace_instructions, rewrite, rewrite_computation
from pyxla.ir.shape import Shape
from pyxla.ir.verifier import verify
