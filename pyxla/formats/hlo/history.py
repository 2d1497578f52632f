"""What XLA has renamed or added over the years, and pyxla's one way to say each."""

from __future__ import annotations

from typing import Any

from pyxla.ir import Builder, Computation, Instruction, Shape, ops

OPCODES: dict[str, tuple[str, dict[str, Any]]] = {
    "equal-to": ("compare", {"direction": "EQ"}),
    "not-equal-to": ("compare", {"direction": "NE"}),
    "less-than": ("compare", {"direction": "LT"}),
    "less-than-or-equal-to": ("compare", {"direction": "LE"}),
    "greater-than": ("compare", {"direction": "GT"}),
    "greater-than-or-equal-to": ("compare", {"direction": "GE"}),
    "cross-replica-sum": ("all-reduce", {}),
    "dot-general": ("dot", {}),
    "generate-token": ("after-all", {}),
    "logical-and": ("and", {}),
    "logical-or": ("or", {}),
    "logical-not": ("not", {}),
}
"""For an opcode of another time, pyxla's own and the fields that the other implied."""

KEYS = {
    ("gather", "output_window_dims"): "offset_dims",
    ("gather", "elided_window_dims"): "collapsed_slice_dims",
    ("gather", "gather_dims_to_operand_dims"): "start_index_map",
    ("gather", "window_bounds"): "slice_sizes",
    ("all-reduce", "all_reduce_id"): "channel_id",
    ("compare", "order"): "type",
}
"""For an opcode and an attribute's key of another time, pyxla's own key."""


def compare_kind(word: str, operands: tuple[Instruction, ...]) -> str:
    """`ops.Compare.kind` for any of XLA's words. All but the total order of floats follow from the element type."""
    is_total = word in ("TOTALORDER", "TOTAL") and any(each.shape.element_type.is_float for each in operands)
    return "TOTALORDER" if is_total else ""


def complete(opcode: str, fields: dict[str, Any], operands: tuple[Instruction, ...], shape: Shape | None) -> None:
    """Settle the fields that depend on shapes. Until 2019, an iota had no dimension and a sort no comparator."""
    if opcode == "compare":
        fields["kind"] = compare_kind(fields.get("kind", ""), operands)
    elif opcode == "iota" and shape is not None and shape.rank == 1:
        fields.setdefault("dimension", 0)
    elif opcode == "sort" and "less" not in fields and operands and all(each.shape.is_array for each in operands):
        fields["less"] = _by_first_operand(operands)


def _by_first_operand(operands: tuple[Instruction, ...]) -> Computation:
    build = Builder("by_first_operand")
    left, right, *_ = [build.parameter(Shape(each.shape.element_type)) for each in operands for _ in range(2)]
    return build.finish(build.emit(ops.Compare("LT", compare_kind("TOTAL", (left,))), left, right))
