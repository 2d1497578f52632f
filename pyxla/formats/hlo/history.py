"""What XLA has renamed over the years, and today's way to say it."""

from __future__ import annotations

from typing import Any

OPCODES: dict[str, tuple[str, dict[str, Any]]] = {
    "equal-to": ("compare", {"direction": "EQ"}),
    "not-equal-to": ("compare", {"direction": "NE"}),
    "less-than": ("compare", {"direction": "LT"}),
    "less-than-or-equal-to": ("compare", {"direction": "LE"}),
    "greater-than": ("compare", {"direction": "GT"}),
    "greater-than-or-equal-to": ("compare", {"direction": "GE"}),
    "cross-replica-sum": ("all-reduce", {}),
    "generate-token": ("after-all", {}),
    "logical-and": ("and", {}),
    "logical-or": ("or", {}),
    "logical-not": ("not", {}),
}
"""For an old opcode, the new one and the fields that the old one implied."""

KEYS = {
    ("gather", "output_window_dims"): "offset_dims",
    ("gather", "elided_window_dims"): "collapsed_slice_dims",
    ("gather", "gather_dims_to_operand_dims"): "start_index_map",
    ("gather", "window_bounds"): "slice_sizes",
    ("all-reduce", "all_reduce_id"): "channel_id",
}
"""For an opcode and an attribute's old key, the new key."""
