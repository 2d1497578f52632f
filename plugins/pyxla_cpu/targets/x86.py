"""x86-64: SSE2, AVX2 and AVX-512."""

from __future__ import annotations

from pyxla import ElementType
from pyxla.provisional import CORE_TYPES, DotProduct
from pyxla_cpu.targets.target import Conversions, Target

_S8, _U8, _S16, _S32 = (ElementType[each] for each in ("S8", "U8", "S16", "S32"))
_X86 = ("x86_64", "amd64")
_HASWELL = ("avx2", "fma", "bmi1", "bmi2", "f16c", "movbe", "abm")


def _resizes(vector_bytes: int) -> Conversions:
    """gcc takes many instructions to change the size of a vector's integers, where one will do."""
    found, letters = {}, {8: "b", 16: "w", 32: "d", 64: "q"}
    integers = [each for each in CORE_TYPES if each.is_integer]
    for old, new, lanes in ((old, new, lanes) for old in integers for new in integers for lanes in (4, 8, 16, 32)):
        narrow, wide = sorted([old.byte_width * lanes, new.byte_width * lanes])
        extension = "" if new.bits < old.bits else "sx" if old.is_signed else "zx"
        macro, needed_bytes = ("EXTEND_AVX2", 32) if extension and wide == 32 else ("RESIZE_AVX512", 64)
        if 8 <= narrow < wide and wide in (32, 64) and needed_bytes <= vector_bytes:
            instruction = f"vpmov{extension}{letters[old.bits]}{letters[new.bits]}"
            found[old, new, lanes] = f'{macro}({{V}}, "{instruction}", {{x}}, {{portably}})'
    # Four bytes, as the mask of four f64 is stored, reach a vector register only in the guise of a float.
    for old, new in ((old, new) for old in integers for new in integers if old.bits == 8 and new.bits >= 32):
        instruction = f"vpmov{'sx' if old.is_signed else 'zx'}b{letters[new.bits]}"
        found[old, new, 4] = f'RESIZE_AVX2({{V}}, "{instruction}", BITCAST(f32, {old}x4, {{x}}), {{portably}})'
    if vector_bytes == 32:
        for old, new in ((old, new) for old in integers for new in integers if (old.bits, new.bits) == (32, 8)):
            found[old, new, 8] = "LOW_BYTES_AVX2({V}, {x}, {portably})"
    for old, instruction in (ElementType.S32, "vcvtdq2pd"), (ElementType.F32, "vcvtps2pd"):
        for lanes, macro in [(4, "RESIZE_AVX2"), (8, "RESIZE_AVX512")][: vector_bytes // 32]:
            found[old, ElementType.F64, lanes] = f'{macro}({{V}}, "{instruction}", {{x}}, {{portably}})'
    return found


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
    conversions=_resizes(32),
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
    ),
    flags=("-march=skylake-avx512", "-mprefer-vector-width=512"),
    architectures=_X86,
    conversions=_resizes(64),
    wide_vector_gain=1.35,  # Intel's lower their clock by a quarter for milliseconds after any 512-bit instruction
)

WIDE_VECTOR_GAINS = {"AuthenticAMD": 1.1}
"""AMD's keep their clock, and only pay for the masks that short rows need in wide vectors."""
