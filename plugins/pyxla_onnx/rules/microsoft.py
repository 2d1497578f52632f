"""ONNX Runtime's own quantized operators, which its quantizer writes among the standard's.

Each but MatMulNBits dequantizes its inputs, applies a standard operator, and quantizes the result.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyxla import ElementType, UnsupportedError
from pyxla_onnx.rules.quantization import dequantize, quantize
from pyxla_onnx.site import RULES, Site, rule
from pyxla_onnx.weights import stored
from pyxla_tensors.tensor import Array, Tensor

_F32 = ElementType.F32
# The standard operators that have a QLinear twin, with the defaults that no schema gives here.
_TWINS: dict[str, dict[str, Any]] = {
    "Add": {},
    "Mul": {},
    "Sigmoid": {},
    "LeakyRelu": {"alpha": 0.01},
    "GlobalAveragePool": {},
    "AveragePool": {"count_include_pad": 0},
    "Softmax": {"axis": -1},
}

RULES["com.microsoft.QuantizeLinear"], RULES["com.microsoft.DequantizeLinear"] = quantize, dequantize


def _standard(site: Site, op: str, defaults: dict[str, Any], *inputs: Tensor | None) -> Tensor:
    if site.get("channels_last", False):
        raise UnsupportedError("channels_last is for a model that ONNX Runtime has optimized; give the original")
    attributes = defaults | dict(site.attributes)
    y: Tensor = RULES[op](replace(site, op=op, opset=site.get("opset", site.opset), attributes=attributes), *inputs)
    return y


def _floats(site: Site, inputs: tuple[Any, ...]) -> list[Tensor]:
    """From integers, their scale and their zero point, for each in turn."""
    return [dequantize(site, *inputs[start : start + 3]) for start in range(0, len(inputs), 3)]


@rule(" ".join(f"com.microsoft.QLinear{op}" for op in _TWINS))
def _twin(site: Site, *inputs: Any) -> Tensor:
    op = site.op.removeprefix("com.microsoft.QLinear")
    count = 6 if op in ("Add", "Mul") else 3
    scale, zero = inputs[count], (*inputs, None)[count + 1]
    y = _standard(site, op, _TWINS[op], *_floats(site, inputs[:count]))
    return quantize(site, y, scale, zero or inputs[0].like(0))


@rule("com.microsoft.QLinearConcat")
def _concatenate(site: Site, scale: Tensor, zero: Tensor, *parts: Tensor) -> Tensor:
    return quantize(site, _standard(site, "Concat", {}, *_floats(site, parts)), scale, zero)


@rule("com.microsoft.QLinearWhere")
def _where(site: Site, condition: Tensor, *inputs: Tensor) -> Tensor:
    return quantize(site, condition.where(*_floats(site, inputs[:6])), *inputs[6:])


@rule("com.microsoft.QGemm")
def _gemm(site: Site, *inputs: Any) -> Tensor:
    """The bias is in the units of the integer sums, and with no scale for the result, that stays in floats."""
    bias, scale, zero = (*inputs[6:], None, None, None)[:3]
    a, b = _floats(replace(site, attributes={"axis": 0 if site.get("transB", 0) else 1}), inputs[:6])
    bias = bias and bias.astype(_F32) * inputs[1] * inputs[4]
    y = _standard(site, "Gemm", {"alpha": 1.0, "beta": site.get("alpha", 1.0), "transA": 0, "transB": 0}, a, b, bias)
    return y if scale is None else quantize(site, y, scale, zero)


def _unpacked(packed: Tensor, rows: int, bits: int) -> Array:
    """The fields in each row of constant bytes, from the low bits up."""
    if (value := stored(packed)) is None:
        raise UnsupportedError("its packed weights and zero points must be constants")
    fields = value.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
    fields &= np.uint8(2**bits - 1)
    return fields.reshape(rows, -1)


@rule("com.microsoft.MatMulNBits")
def _matmul_blocks(site: Site, x: Tensor, packed: Tensor, scales: Tensor, *optional: Tensor | None) -> Tensor:
    """The weights stay narrow in memory. x is not rounded, whatever `accuracy_level` allows."""
    zeros, groups, bias = (*optional, None, None, None)[:3]
    rows, depth, block, bits = site.get("N"), site.get("K"), site.get("block_size"), site.get("bits", 4)
    if bits not in (2, 4, 8) or groups is not None or site.get("weight_prepacked", 0):
        raise UnsupportedError("pyxla supports weights of 2, 4 and 8 bits, with no g_idx and not prepacked")
    count, middle = -(-depth // block), np.uint8(2 ** (bits - 1))
    signed = (_unpacked(packed, rows, bits) - middle).view(np.int8).reshape(rows, count, block)
    w = site.constant(signed).astype(_F32)
    if zeros is not None:
        zeros = site.constant(_unpacked(zeros, rows, bits)[:, :count]) if zeros.dtype is ElementType.U8 else zeros
        w -= zeros.astype(_F32).reshape((rows, count, 1)) - int(middle)
    w = (w * scales.astype(_F32).reshape((rows, count, 1))).reshape((rows, count * block)).slice(1, 0, depth)
    y = x.astype(_F32).dot(w, ([x.rank - 1], [1]))
    return (y if bias is None else y + bias.astype(_F32)).astype(x.dtype)
