"""Targets that are only exported to: WebAssembly and microcontrollers."""

from __future__ import annotations

from pyxla_cpu.targets.target import Target

WASM = Target("wasm", features=("simd128",), flags=("-msimd128",))

NONE = Target("none", vector_bytes=0, l2_bytes=16 << 10)  # it may have no cache, and little memory for packed panels
