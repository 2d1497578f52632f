"""64-bit Arm."""

from __future__ import annotations

from pyxla import ElementType
from pyxla.provisional import DotProduct
from pyxla_cpu.targets.target import Target

_S8, _U8, _S32 = ElementType.S8, ElementType.U8, ElementType.S32

NEON = Target(
    "neon",
    registers=32,
    native_types=(ElementType.F16,),
    extensions=("asimdhp", "asimddp", "i8mm", "bf16"),
    dot_products=(
        DotProduct("asimddp", _S8, _S8, _S32, 4, "sdot"),
        DotProduct("asimddp", _U8, _U8, _S32, 4, "udot"),
        DotProduct("i8mm", _U8, _S8, _S32, 4, "usdot"),
    ),
    architectures=("aarch64", "arm64"),
)
