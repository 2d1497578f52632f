"""The types that an array's elements can have."""

from __future__ import annotations

import enum
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from pyxla.errors import UnsupportedError


class ElementType(enum.Enum):
    """An XLA primitive type. `str` gives its HLO spelling.

    `proto` is its number in protobuf, `bits` its own width, and `byte_width` the bytes that one element takes as
    NumPy holds it: one whole byte for the sub-byte types, and none for the types that are not arrays.
    """

    PRED = 1, "pred", 8, np.bool_
    S1 = 30, "signed", 1, getattr(ml_dtypes, "int1", np.int8)
    S2 = 26, "signed", 2, ml_dtypes.int2
    S4 = 21, "signed", 4, ml_dtypes.int4
    S8 = 2, "signed", 8, np.int8
    S16 = 3, "signed", 16, np.int16
    S32 = 4, "signed", 32, np.int32
    S64 = 5, "signed", 64, np.int64
    U1 = 31, "unsigned", 1, getattr(ml_dtypes, "uint1", np.uint8)
    U2 = 27, "unsigned", 2, ml_dtypes.uint2
    U4 = 22, "unsigned", 4, ml_dtypes.uint4
    U8 = 6, "unsigned", 8, np.uint8
    U16 = 7, "unsigned", 16, np.uint16
    U32 = 8, "unsigned", 32, np.uint32
    U64 = 9, "unsigned", 64, np.uint64
    F4E2M1FN = 32, "float", 4, ml_dtypes.float4_e2m1fn
    F6E2M3FN = 36, "float", 6, ml_dtypes.float6_e2m3fn
    F6E3M2FN = 35, "float", 6, ml_dtypes.float6_e3m2fn
    F8E3M4 = 29, "float", 8, ml_dtypes.float8_e3m4
    F8E4M3 = 28, "float", 8, ml_dtypes.float8_e4m3
    F8E4M3FN = 20, "float", 8, ml_dtypes.float8_e4m3fn
    F8E4M3FNUZ = 25, "float", 8, ml_dtypes.float8_e4m3fnuz
    F8E4M3B11FNUZ = 23, "float", 8, ml_dtypes.float8_e4m3b11fnuz
    F8E5M2 = 19, "float", 8, ml_dtypes.float8_e5m2
    F8E5M2FNUZ = 24, "float", 8, ml_dtypes.float8_e5m2fnuz
    F8E8M0FNU = 33, "float", 8, ml_dtypes.float8_e8m0fnu
    F16 = 10, "float", 16, np.float16
    BF16 = 16, "float", 16, ml_dtypes.bfloat16
    F32 = 11, "float", 32, np.float32
    F64 = 12, "float", 64, np.float64
    C64 = 15, "complex", 64, np.complex64
    C128 = 18, "complex", 128, np.complex128
    TOKEN = 17, "none", 0, np.bool_
    TUPLE = 13, "none", 0, np.bool_
    OPAQUE = 14, "none", 0, np.bool_

    def __init__(self, proto: int, kind: str, bits: int, scalar_type: Any) -> None:
        self.proto = proto
        self.bits = bits
        self.byte_width = (bits + 7) // 8
        self.dtype: np.dtype[Any] = np.dtype(scalar_type)
        self.is_array = kind != "none"
        self.is_float = kind == "float"
        self.is_complex = kind == "complex"
        self.is_signed = kind == "signed"
        self.is_unsigned = kind == "unsigned"
        self.is_integer = self.is_signed or self.is_unsigned
        self._spelling = self._name_.lower()

    # Every shape hashes its type, and Enum's own hash runs in Python.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self._spelling

    def __format__(self, spec: str) -> str:
        return format(self._spelling, spec)

    def __repr__(self) -> str:
        return f"ElementType.{self.name}"

    @property
    def real_type(self) -> ElementType:
        """The type of a complex number's parts; any other type is its own."""
        if not self.is_complex:
            return self
        return ElementType.F32 if self is ElementType.C64 else ElementType.F64

    @property
    def complex_type(self) -> ElementType:
        """The narrowest complex type that holds this type's floats."""
        return ElementType.C128 if self.real_type is ElementType.F64 else ElementType.C64

    @staticmethod
    def of(dtype: npt.DTypeLike) -> ElementType:
        """The type that NumPy holds as `dtype`, in either byte order."""
        wanted = np.dtype(dtype)
        found = _BY_DTYPE.get(wanted if wanted.isnative else wanted.newbyteorder("="))
        if found is None:
            raise UnsupportedError(f"XLA has no element type for NumPy's {wanted}")
        return found

    @staticmethod
    def integer(bits: int, signed: bool) -> ElementType:
        """The integer type of that width."""
        found = BY_SPELLING.get(f"{'s' if signed else 'u'}{bits}")
        if found is None:
            raise UnsupportedError(f"XLA has no integer type of {bits} bits")
        return found


def integer_range(dtype: ElementType) -> tuple[int, int]:
    """The least and the greatest value of an integer type. NumPy's `iinfo` does not know the sub-byte ones."""
    low = -(2 ** (dtype.bits - 1)) if dtype.is_signed else 0
    return low, low + 2**dtype.bits - 1


BY_SPELLING = {str(element_type): element_type for element_type in ElementType}
BY_PROTO = {element_type.proto: element_type for element_type in ElementType}
# Where ml_dtypes lacks the 1-bit integers they borrow the 8-bit dtypes, which come later and so win here.
_BY_DTYPE = {element_type.dtype: element_type for element_type in ElementType if element_type.is_array}
