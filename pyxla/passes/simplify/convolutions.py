"""Makes convolutions plain: no padding, no reversal and no dilation of the image, so that their loops test nothing.

A large one also gets its features as its last dimension.
"""

from __future__ import annotations

import math
from dataclasses import replace

from pyxla.ir import Builder, Instruction, ops
from pyxla.ir.patterns import term_count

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
    if features < _MANY_FEATURES or not _is_large(convolution) or _has_phases(op):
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
    if _has_phases(op) and _is_large(convolution):
        return _by_phases(build, convolution, op, kernel)
    padding = [(0, 0, 0)] * image.shape.rank
    for axis, w in zip(d.input_spatial, op.window, strict=True):
        padding[axis] = w.padding_low, w.padding_high, w.base_dilation - 1
    return build.emit(replace(op, window=plain), build.pad(image, 0, padding), kernel, shape=convolution.shape)


def _is_large(convolution: Instruction) -> bool:
    return convolution.shape.size * term_count(convolution) >= _LARGE


def _has_phases(op: ops.Convolution) -> bool:
    dilated = [w for w in op.window if w.base_dilation > 1]
    is_dense = all(w.stride == w.window_dilation == 1 for w in op.window)
    return bool(dilated) and is_dense and op.feature_group_count == op.batch_group_count == 1


def _by_phases(build: Builder, convolution: Instruction, op: ops.Convolution, kernel: Instruction) -> Instruction:
    """A transposed convolution, without multiplying by the zeros between the elements of its image.

    With a dilation of s, every s-th output meets the image at the same taps. Those s phases become s times as many
    features of a convolution of the image as it is, and are then dealt out along the axis again.

    If s does not divide the kernel's size, some phases get a tap of zero, which makes NaN of an infinity in the image.
    """
    d, image, axes = op.dimensions, convolution.operands[0], range(len(op.window))
    steps = [w.base_dilation for w in op.window]
    taps = [-(-w.size // w.base_dilation) for w in op.window]
    outputs = kernel.shape.dimensions[d.kernel_output_feature]
    kernel = _kernel_of_phases(build, op, kernel, taps)

    # Output o is phase u % s of the window that ends at element u // s of the image, where u = o + size - 1 - padding.
    window, ranges = [], []
    for a, w in enumerate(op.window):
        first, count = w.size - 1 - w.padding_low, convolution.shape.dimensions[d.output_spatial[a]]
        beyond = (first + count - 1) // steps[a] + 1 - image.shape.dimensions[d.input_spatial[a]]
        window.append(ops.WindowDimension(taps[a], padding_low=taps[a] - 1 - first // steps[a], padding_high=beyond))
        ranges.append((first % steps[a], first % steps[a] + count))
    rank = len(axes)
    labels = replace(d, kernel_spatial=tuple(axes), kernel_input_feature=rank, kernel_output_feature=rank + 1)
    labels = replace(labels, output_batch=0, output_spatial=tuple(a + 1 for a in axes), output_feature=rank + 1)
    phases = build.emit(ops.Convolution(labels, tuple(window)), image, kernel, shape=convolution.shape)

    batch, *places, _ = phases.shape.dimensions
    phases = build.reshape(phases, [batch, *places, *steps, outputs])
    dealt = build.transpose(phases, [0, *(x for a in axes for x in (1 + a, 1 + rank + a)), 1 + 2 * rank])
    dealt = build.reshape(dealt, [batch, *(places[a] * steps[a] for a in axes), outputs])
    result = build.slice(dealt, [(0, batch), *ranges, (0, outputs)])
    return _in_output_order(build, result, d)


def _kernel_of_phases(build: Builder, op: ops.Convolution, kernel: Instruction, taps: list[int]) -> Instruction:
    """The kernel as [taps..., input feature, phase and output feature]. Zeros fill it up to whole taps."""
    d, axes, steps = op.dimensions, range(len(op.window)), [w.base_dilation for w in op.window]
    kernel = build.transpose(kernel, (*d.kernel_spatial, d.kernel_input_feature, d.kernel_output_feature))
    *_, inputs, outputs = kernel.shape.dimensions
    filling = [(taps[a] * steps[a] - op.window[a].size, 0) for a in axes]
    kernel = build.pad(kernel, 0, [*filling, (0, 0), (0, 0)])
    kernel = build.reshape(kernel, [*(x for pair in zip(taps, steps, strict=True) for x in pair), inputs, outputs])
    tap_axes, phase_axes, last = [2 * a for a in axes], [2 * a + 1 for a in axes], 2 * len(axes)
    kernel = build.transpose(build.reverse(kernel, phase_axes), [*tap_axes, last, *phase_axes, last + 1])
    return build.reshape(kernel, [*taps, inputs, math.prod(steps) * outputs])


def _in_output_order(build: Builder, x: Instruction, labels: ops.ConvolutionDimensions) -> Instruction:
    """From [batch, places..., feature]."""
    order = [labels.output_batch, *labels.output_spatial, labels.output_feature]
    return build.transpose(x, [order.index(axis) for axis in range(len(order))])
