"""The compiler's parts, for a backend that wants more than `pyxla.plugin` gives.

Provisional: these names are outside the compatibility promise, and any release may change them.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from pyxla import forks, native, registry, system
from pyxla.analysis.cost import instruction_count, own_count
from pyxla.analysis.patterns import SMALL_CONSTANT, is_reduction, plain_function, results_of, structure, uniform_value
from pyxla.arguments import Signature
from pyxla.collector import paused_collector
from pyxla.expand import expand
from pyxla.expand.flatten_tuples import leaves, nest
from pyxla.formats import from_proto
from pyxla.formats.unwrapping import clean, decode
from pyxla.frontend.lowering import attach_callbacks
from pyxla.interpreter import HOST_CALLBACK, Value, evaluate_instruction
from pyxla.interpreter.host import call_on_host, host_function
from pyxla.interpreter.runnable import HARMLESS_ATTRIBUTES
from pyxla.ir import Alias, Variable, map_computations, rewrite
from pyxla.ir.builder import Several
from pyxla.ir.irregular import regularize
from pyxla.ir.limits import MAX_DEVICES
from pyxla.ir.op import Ints
from pyxla.ir.ops.control import ALLOCATE_BUFFER
from pyxla.loops import arithmetic
from pyxla.loops.index import (
    Atom,
    Clamped,
    Computed,
    Division,
    Index,
    Lane,
    Quotient,
    Var,
    extents,
    flatten,
    unflatten,
    volume,
)
from pyxla.loops.nest import Nest, Share, nests
from pyxla.loops.printer import to_text
from pyxla.loops.rules import Factor, Reduction
from pyxla.loops.scalar import (
    PRED,
    Apply,
    Array,
    Const,
    Hole,
    Indexed,
    Load,
    Local,
    Number,
    Scalar,
    Shuffle,
    Substitution,
    Within,
    at_lane,
    computed_scalars,
    operands_first,
    select,
    storage_type,
    walk,
    within,
)
from pyxla.loops.sparse import SPARSE_FUSION, sparse_kernel
from pyxla.loops.statements import (
    Assign,
    Body,
    Call,
    Copy,
    For,
    Hint,
    Region,
    Routine,
    Statement,
    Store,
    Switch,
    Verbatim,
    While,
    Write,
    flattened,
)
from pyxla.lower import Pass, Watch, lower
from pyxla.machine import CORE_TYPES, DotProduct, Machine
from pyxla.memory import Plan, Space
from pyxla.memory.dataflow import control_flow
from pyxla.memory.sharing import read_pointwise
from pyxla.optimize.packed_weights import has_small_weights
from pyxla.optimize.while_loops.state import counter_of
from pyxla.progress import progress
from pyxla.routines.common import common_routines
