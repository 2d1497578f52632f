"""The intermediate representation: XLA's HLO as immutable Python data.

In reading order:

    element_type, layout, shape, literal       values and their types; shape_text and shape_proto read and write them
    op, traits, ops/, instruction, module      programs
    verifier, builder, rewrite                 checking, making and changing them
    irregular, asynchronous                    what dumps hold beyond the rules, in regular instructions
"""

from pyxla.ir import ops
from pyxla.ir.builder import Builder, Operand, Rule
from pyxla.ir.element_type import ElementType
from pyxla.ir.instruction import Computation, Extra, Instruction, Metadata
from pyxla.ir.layout import Layout, Tile
from pyxla.ir.literal import Literal
from pyxla.ir.module import Alias, Module, Variable
from pyxla.ir.op import Op
from pyxla.ir.rewrite import map_computations, rewrite, rewrite_computation
from pyxla.ir.shape import Shape
from pyxla.ir.verifier import verify

__all__ = [
    "Alias",
    "Builder",
    "Computation",
    "ElementType",
    "Extra",
    "Instruction",
    "Layout",
    "Literal",
    "Metadata",
    "Module",
    "Op",
    "Operand",
    "Rule",
    "Shape",
    "Tile",
    "Variable",
    "map_computations",
    "ops",
    "rewrite",
    "rewrite_computation",
    "verify",
]
