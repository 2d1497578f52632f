"""A transposed convolution, without multiplying by the zeros between the elements of its image.

With a dilation of s, every s-th output meets the image at the same taps of the kernel. Those s *phases* become s times
as many features of a convolution of the image as it is, and are then dealt out along the axis again.

A kernel (a, b, c) with s = 2 has the phases (a, c) and (b). Phases with fewer taps get a convolution of their own,
since a tap of zero would cost as much as any other, and would make NaN of an infinity in the image.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pyxla.ir import Builder, Instruction, Shape, ops


class _Phases(NamedTuple):
    """The phases `start <= phase < stop` of one axis, which use the taps from `first_tap` on."""

    first_tap: int
    start: int
    stop: int


def has_phases(op: ops.Convolution) -> bool:
    is_dilated = any(w.base_dilation > 1 for w in op.window)
    is_dense = all(w.stride == w.window_dilation == 1 for w in op.window)
    return is_dilated and is_dense and op.feature_group_count == op.batch_group_count == 1


def by_phases(build: Builder, convolution: Instruction, op: ops.Convolution, kernel: Instruction) -> Instruction:
    """The result as [batch, places..., feature], for a kernel that needs no reversal."""
    d, image, rank = op.dimensions, convolution.operands[0], len(op.window)
    # Output o is phase u % s of the window that ends at element u // s of the image, where u = o + size - 1 - padding.
    padding, wanted = [(0, 0)] * image.shape.rank, []
    for w, source, result in zip(op.window, d.input_spatial, d.output_spatial, strict=True):
        first, count, s = w.size - 1 - w.padding_low, convolution.shape.dimensions[result], w.base_dilation
        padding[source] = _taps(w) - 1 - first // s, (first + count - 1) // s + 1 - image.shape.dimensions[source]
        wanted.append((first % s, first % s + count))
    image, kernel = build.pad(image, 0, padding), _kernel_of_phases(build, op, kernel)

    def phases(chosen: list[_Phases]) -> Instruction:
        if (axis := len(chosen)) == rank:
            return _convolve(build, op, image, kernel, chosen, convolution.shape)
        return build.concatenate([phases([*chosen, each]) for each in _groups(op.window[axis])], 1 + rank + axis)

    batch, *sizes, features = (together := phases([])).shape.dimensions
    dealt = build.transpose(together, [0, *(x for a in range(rank) for x in (1 + a, 1 + rank + a)), 1 + 2 * rank])
    dealt = build.reshape(dealt, [batch, *(sizes[a] * sizes[rank + a] for a in range(rank)), features])
    return build.slice(dealt, [(0, batch), *wanted, (0, features)])


def _taps(window: ops.WindowDimension) -> int:
    """Of the phases that have the most."""
    return -(-window.size // window.base_dilation)


def _groups(window: ops.WindowDimension) -> list[_Phases]:
    count = window.base_dilation
    longer = window.size % count
    return [_Phases(0, 0, longer), _Phases(1, longer, count)] if longer else [_Phases(0, 0, count)]


def _kernel_of_phases(build: Builder, op: ops.Convolution, kernel: Instruction) -> Instruction:
    """The kernel as [taps..., input feature, phases..., output feature]. A tap that a phase lacks is its first."""
    d, rank = op.dimensions, len(op.window)
    kernel = build.transpose(kernel, (*d.kernel_spatial, d.kernel_input_feature, d.kernel_output_feature))
    kernel = build.pad(kernel, 0, [*((-w.size % w.base_dilation, 0) for w in op.window), (0, 0), (0, 0)])
    sizes = [size for w in op.window for size in (_taps(w), w.base_dilation)]
    kernel = build.reshape(kernel, [*sizes, *kernel.shape.dimensions[rank:]])
    tap_axes, phase_axes = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    return build.transpose(build.reverse(kernel, phase_axes), [*tap_axes, 2 * rank, *phase_axes, 2 * rank + 1])


def _convolve(
    build: Builder, op: ops.Convolution, image: Instruction, kernel: Instruction, group: Sequence[_Phases], like: Shape
) -> Instruction:
    """One group of phases on each axis, as [batch, places..., phases..., feature]."""
    d, rank = op.dimensions, len(op.window)
    places = [image.shape.dimensions[axis] - _taps(w) + 1 for axis, w in zip(d.input_spatial, op.window, strict=True)]
    taps = [_taps(w) - each.first_tap for w, each in zip(op.window, group, strict=True)]
    inputs, outputs = kernel.shape.dimensions[rank], kernel.shape.dimensions[-1]
    features = [*(each.stop - each.start for each in group), outputs]
    dimensions = [image.shape.dimensions[d.input_batch], *places, *features]
    if 0 in taps:
        return build.full(Shape(like.element_type, tuple(dimensions)), 0)

    for axis, (source, each) in enumerate(zip(d.input_spatial, group, strict=True)):
        image = build.slice_along(image, source, each.first_tap, image.shape.dimensions[source])
        kernel = build.slice_along(kernel, axis, each.first_tap, each.first_tap + taps[axis])
        kernel = build.slice_along(kernel, rank + 1 + axis, each.start, each.stop)
    kernel = build.reshape(kernel, [*taps, inputs, math.prod(features)])
    labels = replace(d, kernel_spatial=tuple(range(rank)), kernel_input_feature=rank, kernel_output_feature=rank + 1)
    labels = replace(labels, output_batch=0, output_spatial=tuple(range(1, rank + 1)), output_feature=rank + 1)
    plain = ops.Convolution(labels, tuple(map(ops.WindowDimension, taps)))
    return build.reshape(build.emit(plain, image, kernel, shape=like), dimensions)
