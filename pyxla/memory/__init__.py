"""The memory plan: schedule, values, buffers, copies, offsets, constants and the report.

`plan.plan_memory` shows the stages in order. `dataflow` and `liveness` find the values and their lives, `schedule`
orders the instructions, `copies` makes working in place safe, and `assignment` gives out addresses.
"""

# mypy: implicit-reexport
# ruff: noqa: F401

from pyxla.memory.alias_analysis import AliasAnalysis
from pyxla.memory.assignment import Space
from pyxla.memory.constant_pool import ConstantPool
from pyxla.memory.plan import MemoryAnalysis, Plan, plan_memory
from pyxla.memory.report import MemoryReport
