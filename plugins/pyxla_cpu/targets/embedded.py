"""Targets that are only exported to: WebAssembly and microcontrollers."""

from __future__ import annotations

from pyxla import ElementType
from pyxla.provisional import DotProduct
from pyxla_cpu.targets.target import Target

WASM = Target("wasm", features=("simd128",), flags=("-msimd128",))

_BYTES = ElementType.S8, ElementType.U8

NONE = Target(
    "none",
    vector_bytes=0,
    l2_bytes=16 << 10,  # it may have no cache, and little memory for packed panels
    features=("dsp",),  # runtime/pairs.h does without it where it is missing
    dot_products=tuple(DotProduct("dsp", x, y, ElementType.S32, 2, "smlad") for x in _BYTES for y in _BYTES),
)
