"""64-bit Arm."""

from __future__ import annotations

from pyxla import ElementType
from pyxla.provisional import DotProduct
from pyxla_cpu.targets.target import Target

_S8, _U8, _S32, _BF16, _F32 = (ElementType[each] for each in ("S8", "U8", "S32", "BF16", "F32"))

NEON = Target(
    "neon",
    registers=32,
    native_types=(ElementType.F16,),
    extensions=("asimdhp", "asimddp", "i8mm", "bf16"),
    dot_products=(
        DotProduct("asimddp", _S8, _S8, _S32, 4, "sdot"),
        DotProduct("i8mm", _U8, _S8, _S32, 4, "usdot"),
        DotProduct("bf16", _BF16, _BF16, _F32, 2, "bfdot"),
    ),
    architectures=("aarch64", "arm64"),
)
