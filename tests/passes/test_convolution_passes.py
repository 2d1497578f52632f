"""Convolutions are made plain, and large ones rearranged. Every case must keep its results."""

import random

import pytest
from built_programs import built, checked_pass

from pyxla.ir import ops
from pyxla.optimize.simplify import convolutions, simplify


def random_convolution(rng):
    rank, is_transposed = rng.randint(3, 4), rng.random() < 0.7
    extents, window = [rng.randint(1, 5) for _ in range(rank - 2)], []
    for extent in extents:
        stride, dilation = (1, 1) if is_transposed else (rng.randint(1, 2), rng.randint(1, 2))
        edges = rng.randint(-2, 5), rng.randint(-2, 5)
        tried = ops.WindowDimension(rng.randint(1, 5), stride, *edges, dilation, rng.randint(1, 3), rng.random() < 0.3)
        window.append(tried if tried.positions(extent) else ops.WindowDimension(1))
    image, kernel, output = (rng.sample(range(rank), rank) for _ in range(3))
    labels = ops.ConvolutionDimensions(*(x for a, b, *rest in (image, kernel, output) for x in (a, b, tuple(rest))))
    inputs, outputs = rng.choice([1, 9]), rng.choice([2, 9])
    sizes = [(image, [2, inputs, *extents]), (kernel, [inputs, outputs, *(each.size for each in window)])]
    shapes = [f"s32[{','.join(str(wanted[order.index(d)]) for d in range(rank))}]" for order, wanted in sizes]
    op = ops.Convolution(labels, tuple(window))
    return built(lambda build, x, w: build.emit(op, x, w, shape=x.shape), " ".join(shapes))


@pytest.mark.parametrize("counts_as_large", [False, True])
def test_no_padding_reversal_or_dilated_image_remains(counts_as_large, monkeypatch):
    if counts_as_large:
        monkeypatch.setattr(convolutions, "_LARGE", 0)
    for seed in range(150):
        entry = checked_pass(simplify, random_convolution(random.Random(seed))).entry
        for each in (w for x in entry.instructions if isinstance(x.op, ops.Convolution) for w in x.op.window):
            assert each == ops.WindowDimension(each.size, each.stride, window_dilation=each.window_dilation)
