"""Keeps images with their channels last, where vectors can run along them. ONNX has them second.

A convolution gives the transpose of a channels-last array. Each operation that does not care about the order is then
done on that array, and hands the transpose on, until the next convolution cancels it:

    conv(relu(transpose(y)))   becomes   conv(transpose(relu(y)))   and then   transpose(conv(relu(y)))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pyxla import Shape
from pyxla.plugin import Instruction, Tracer, ops
from pyxla_onnx.weights import rearranged
from pyxla_tensors.tensor import Tensor

_FEWEST_CHANNELS = 8  # With fewer, vectors do better along the rows.
_UNDECLARED = Shape.tuple(())
_Item = TypeVar("_Item")


def _last(items: Sequence[_Item]) -> tuple[_Item, ...]:
    """What each dimension has, with that of the channels moved to the end."""
    return (items[0], *items[2:], items[1])


def _second(rank: int) -> tuple[int, ...]:
    """The permutation that moves the channels back. It is also where each dimension is, while they are last."""
    return (0, rank - 1, *range(1, rank - 1))


class ChannelsLastTracer(Tracer):
    """The shapes that rules see are ONNX's. Its convolutions must have ONNX's order of dimensions."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._images: dict[Instruction, Instruction] = {}  # for each of those transposes, its operand
        self._kernels: dict[Instruction, Instruction] = {}

    def emit(self, op: Any, *operands: Instruction, shape: Shape = _UNDECLARED, name: str = "") -> Instruction:
        plain = super().emit(op, *operands, shape=shape, name=name)  # Its errors have the shapes that the user knows.
        if isinstance(op, ops.Convolution):
            return self._convolve(op, plain)
        if not any(each in self._images for each in operands):
            return plain
        x, place = operands[0], _second(max(each.shape.rank for each in operands))
        match op:
            case ops.Transpose(order):
                return self.transpose(self._images[x], [place[d] for d in order])
            case ops.Reduce(axes) if len(operands) == 2:
                moved = replace(op, dimensions=tuple(sorted(place[d] for d in axes)))
                kept = [d for d in _last(range(x.shape.rank)) if d not in axes]
                folded = super().emit(moved, self._images[x], operands[1])
                return self.transpose(folded, [kept.index(d) for d in sorted(kept)])
            case ops.Concatenate(axis):
                op = ops.Concatenate(place[axis])
            case ops.Pad(padding):
                op = ops.Pad(_last(padding))
            case ops.Slice(ranges):
                op = ops.Slice(_last(ranges))
            case ops.ReduceWindow() if len(operands) == 2:
                op = replace(op, window=_last(op.window))
            case ops.Elementwise() | ops.Compare() | ops.Select() | ops.Convert():
                pass
            case _:
                return plain
        return self._as_image(super().emit(op, *map(self._channels_last, operands), shape=shape))

    def _convolve(self, op: ops.Convolution, plain: Instruction) -> Instruction:
        (image, kernel), labels, count = plain.operands, op.dimensions, len(op.window)
        if not count:
            return plain
        space = tuple(range(1, 1 + count))
        if image in self._images or image.shape.dimensions[1] >= _FEWEST_CHANNELS:
            image, labels = self._channels_last(image), replace(labels, input_spatial=space, input_feature=count + 1)
        if is_wide := plain.shape.dimensions[1] >= _FEWEST_CHANNELS:
            kernel = self.transpose(kernel, [*range(2, 2 + count), 1, 0])
            labels = replace(labels, kernel_spatial=tuple(range(count)), kernel_input_feature=count)
            labels = replace(labels, kernel_output_feature=count + 1, output_spatial=space, output_feature=count + 1)
        if kernel not in self._kernels:
            self._kernels[kernel] = rearranged(Tensor(self, kernel)).instruction
        y = super().emit(replace(op, dimensions=labels), image, self._kernels[kernel], shape=plain.shape)
        return self._as_image(y) if is_wide else y

    def _as_image(self, x: Instruction) -> Instruction:
        image = super().emit(ops.Transpose(_second(x.shape.rank)), x)
        self._images[image] = x
        return image

    def _channels_last(self, x: Instruction) -> Instruction:
        if x in self._images or not x.shape.rank:
            return self._images.get(x, x)
        if isinstance(x.op, ops.Broadcast):
            placement = [_second(x.shape.rank)[d] for d in x.op.dimensions]
            source = self.transpose(x.operands[0], sorted(range(len(placement)), key=placement.__getitem__))
            return self.broadcast(source, _last(x.shape.dimensions), sorted(placement))
        return self.transpose(x, _last(range(x.shape.rank)))
