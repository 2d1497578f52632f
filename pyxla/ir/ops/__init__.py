"""Every operation, by family, and their traits. Use them as `ops.Transpose`."""

# ruff: noqa: F403

from pyxla.ir.instruction import Parameter as Parameter
from pyxla.ir.ops.collectives import *
from pyxla.ir.ops.compound import *
from pyxla.ir.ops.contractions import *
from pyxla.ir.ops.control import *
from pyxla.ir.ops.elementwise import *
from pyxla.ir.ops.indexing import *
from pyxla.ir.ops.movement import *
from pyxla.ir.ops.numerical import *
from pyxla.ir.ops.reductions import *
from pyxla.ir.traits import *
