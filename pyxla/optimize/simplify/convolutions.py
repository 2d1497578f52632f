"""Makes convolutions plain: no padding, no reversal and no dilation of the image, so that their loops test nothing.

    convolution(x, w), pad=1_1     =>     convolution(pad(x, 0, 1_1), w)

A large one also gets its features as its last dimension.
"""

from __future__ import annotations

from dataclasses import replace

from pyxla.analysis.patterns import term_count
from pyxla.ir import Builder, Instruction, ops
from pyxla.optimize.simplify.transposed_convolutions import by_phases, has_phases

_LARGE = 1 << 18  # products
_MANY_FEATURES = 8


def simplify_convolution(build: Builder, convolution: Instruction) -> Instruction | None:
    op = convolution.op
    if not isinstance(op, ops.Convolution):
        return None
    return _features_last(build, convolution, op) or _plain(build, convolution, op)


def _features_last(build: Builder, convolution: Instruction, op: ops.Convolution) -> Instruction | None:
    """Vectors run along the last dimension of the result, and terms along that of the image. The transposes fuse."""
    image, kernel = convolution.operands
    d, rank = op.dimensions, convolution.shape.rank
    features = convolution.shape.dimensions[d.output_feature] // (op.feature_group_count * op.batch_group_count)
    if features < _MANY_FEATURES or not _is_large(convolution) or has_phases(op):
        return None
    spatial = tuple(range(1, rank - 1))
    if d.output_feature != rank - 1:
        labels = replace(d, output_batch=0, output_spatial=spatial, output_feature=rank - 1)
        result = build.emit(replace(op, dimensions=labels), image, kernel, shape=convolution.shape)
        return _in_output_order(build, result, d)
    has_short_runs = rank - 1 in d.input_spatial and op.window[d.input_spatial.index(rank - 1)].size < _MANY_FEATURES
    if has_short_runs and image.shape.dimensions[d.input_feature] >= _MANY_FEATURES:
        image = build.transpose(image, [d.input_batch, *d.input_spatial, d.input_feature])
        labels = replace(d, input_batch=0, input_spatial=spatial, input_feature=rank - 1)
        return build.emit(replace(op, dimensions=labels), image, kernel, shape=convolution.shape)
    return None


def _plain(build: Builder, convolution: Instruction, op: ops.Convolution) -> Instruction | None:
    plain = tuple(ops.WindowDimension(w.size, w.stride, window_dilation=w.window_dilation) for w in op.window)
    if plain == op.window:
        return None
    (image, kernel), d = convolution.operands, op.dimensions
    kernel = build.reverse(kernel, [axis for axis, w in zip(d.kernel_spatial, op.window, strict=True) if w.reversal])
    if has_phases(op) and _is_large(convolution):
        return _in_output_order(build, by_phases(build, convolution, op, kernel), d)
    padding = [(0, 0, 0)] * image.shape.rank
    for axis, w in zip(d.input_spatial, op.window, strict=True):
        padding[axis] = w.padding_low, w.padding_high, w.base_dilation - 1
    return build.emit(replace(op, window=plain), build.pad(image, 0, padding), kernel, shape=convolution.shape)


def _is_large(convolution: Instruction) -> bool:
    return convolution.shape.size * term_count(convolution) >= _LARGE


def _in_output_order(build: Builder, x: Instruction, labels: ops.ConvolutionDimensions) -> Instruction:
    """From [batch, places..., feature]."""
    order = [labels.output_batch, *labels.output_spatial, labels.output_feature]
    return build.transpose(x, [order.index(axis) for axis in range(len(order))])
