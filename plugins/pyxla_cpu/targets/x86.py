"""x86-64: SSE2, AVX2 and AVX-512."""

from __future__ import annotations

from functools import partial

from pyxla import ElementType
from pyxla.provisional import DotProduct
from pyxla_cpu.targets.target import Target

_S8, _U8, _S16, _S32, _BF16, _F32 = (ElementType[each] for each in ("S8", "U8", "S16", "S32", "BF16", "F32"))
_X86 = ("x86_64", "amd64")
_HASWELL = ("avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm")
_LETTERS = {8: "b", 16: "w", 32: "d", 64: "q"}
_TO_DOUBLE = {_S32: "vcvtdq2pd", _F32: "vcvtps2pd"}


def _resize(old: ElementType, new: ElementType, lanes: int, vector_bytes: int) -> str | None:
    """gcc takes many instructions to change the size of a vector's elements, where one will do."""

    def spelled(macro: str, instruction: str, operand: str = "{x}") -> str:
        return f'{macro}({{V}}, "{instruction}", {operand}, {{portably}})'

    narrow, wide = sorted([old.byte_width * lanes, new.byte_width * lanes])
    if new is ElementType.F64 and old in _TO_DOUBLE and 32 <= wide <= vector_bytes:
        return spelled("RESIZE_AVX2" if wide == 32 else "RESIZE_AVX512", _TO_DOUBLE[old])
    if not (old.is_integer and new.is_integer) or narrow == wide:
        return None
    extension = "" if new.bits < old.bits else "sx" if old.is_signed else "zx"
    instruction = f"vpmov{extension}{_LETTERS[old.bits]}{_LETTERS[new.bits]}"
    # Four bytes, as the mask of four f64 is stored, reach a vector register only in the guise of a float.
    if (old.bits, lanes) == (8, 4) and new.bits >= 32:
        return spelled("RESIZE_AVX2", instruction, f"BITCAST(f32, {old}x4, {{x}})")
    if (old.bits, new.bits, lanes, vector_bytes) == (32, 8, 8, 32):
        return "LOW_BYTES_AVX2({V}, {x}, {portably})"
    if narrow < 8 or lanes < 4 or wide not in (32, 64):
        return None
    if extension and wide == 32:
        return spelled("EXTEND_AVX2", instruction)
    return spelled("RESIZE_AVX512", instruction) if vector_bytes == 64 else None


_PMADDWD = DotProduct("sse2", _S16, _S16, _S32, 2, "pmaddwd", registers=1)
_VPMADDUBSW = DotProduct("avx2", _U8, _S8, _S32, 4, "vpmaddubsw", registers=2, needs_small_rhs=True)

SSE = Target("sse", features=("sse2",), dot_products=(_PMADDWD,), flags=("-msse2", "-mfpmath=sse"), architectures=_X86)

AVX2 = Target(
    "avx2",
    vector_bytes=32,
    l2_bytes=512 << 10,
    features=_HASWELL,
    native_types=(ElementType.F16,),
    extensions=("avx_vnni",),
    dot_products=(
        DotProduct("avx_vnni", _U8, _S8, _S32, 4, "vex_vpdpbusd"),
        DotProduct("avx_vnni", _S16, _S16, _S32, 2, "vex_vpdpwssd"),
        _VPMADDUBSW,
        _PMADDWD._replace(feature="avx2"),
    ),
    flags=("-march=haswell",),
    architectures=_X86,
    conversion=partial(_resize, vector_bytes=32),
)

AVX512 = Target(
    "avx512",
    vector_bytes=64,
    registers=32,
    l2_bytes=1 << 20,
    features=(*_HASWELL, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"),
    native_types=(ElementType.F16,),
    extensions=("avx512_vnni", "avx512_bf16", "avx512_fp16", "amx_tile", "amx_int8", "amx_bf16"),
    dot_products=(
        DotProduct("avx512_vnni", _U8, _S8, _S32, 4, "vpdpbusd"),
        DotProduct("avx512_vnni", _S16, _S16, _S32, 2, "vpdpwssd"),
        _VPMADDUBSW,
        _PMADDWD._replace(feature="avx512bw"),
        DotProduct("avx512_bf16", _BF16, _BF16, _F32, 2, "vdpbf16ps"),
    ),
    flags=("-march=skylake-avx512", "-mprefer-vector-width=512"),
    architectures=_X86,
    conversion=partial(_resize, vector_bytes=64),
    wide_vector_gain=1.35,  # Intel's lower their clock by a quarter for milliseconds after any 512-bit instruction
)

WIDE_VECTOR_GAINS = {"AuthenticAMD": 1.1}
"""AMD's keep their clock, and only pay for the masks that short rows need in wide vectors."""

SLOW_EXTENSIONS = {"GenuineIntel": ("avx512_bf16",)}
"""Intel's take at least as long for a pair of bf16 products as for two f32 multiply-adds."""
