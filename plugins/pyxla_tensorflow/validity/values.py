"""What the attributes and inputs of each operation must be, beyond the patterns of `shapes.py`.

A check yields conditions, each with the complaint for when it is false. One that is a tensor is tested while running.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pyxla_tensorflow.rules.convolution import output_extents
from pyxla_tensorflow.rules.indexing import batch_rank, scatter
from pyxla_tensorflow.site import Rule, Site, rule
from pyxla_tensors.tensor import Tensor, common_shape

Conditions = Iterator[tuple[Any, str]]

_CHECKS: dict[str, Rule] = {}
_check = functools.partial(rule, table=_CHECKS)

_CHOICES = {
    "data_format": ("NHWC", "NCHW", "NDHWC", "NCDHW"),
    "bad_indices_policy": ("", "DEFAULT", "ERROR", "IGNORE"),
    "mode": ("REFLECT", "SYMMETRIC"),
    "align": ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"),
    "interpolation": ("NEAREST", "BILINEAR"),
    "fill_mode": ("CONSTANT", "REFLECT", "WRAP", "NEAREST"),
}
_SCATTERS = ("Add", "Max", "Min", "Sub", "Update")


def conditions(op: str, site: Site, inputs: Sequence[Tensor | None]) -> Conditions:
    for key, choices in _CHOICES.items():
        if key in site.attributes:
            yield site.get(key) in choices, f"{key} must be one of {', '.join(choices)}, not {site.get(key)!r}"
    if op in _CHECKS and None not in inputs:
        yield from _CHECKS[op](site, *inputs)


def _known(x: Tensor) -> Any:
    """Its value; or no elements, so that all of them pass, if it is found while running and checked by the rule."""
    return np.zeros(0, int) if x.value is None else x.value


# Arithmetic and reductions


@_check("AddN AccumulateNV2")
def _terms(site: Site, *terms: Tensor) -> Conditions:
    yield len({each.shape for each in terms}) == 1, "the terms must have one shape"


@_check("Select")
def _select(site: Site, condition: Tensor, x: Tensor, y: Tensor) -> Conditions:
    yield condition.shape in ((), x.shape[:1], x.shape), "the condition must be a scalar, or one a row or an element"


@_check("Pow")
def _power(site: Site, x: Tensor, y: Tensor) -> Conditions:
    if x.dtype.is_signed and x.size:
        yield y >= 0, "an integer has no negative power"


@_check("Bucketize")
def _buckets(site: Site, x: Tensor) -> Conditions:
    yield sorted(site.get("boundaries")) == list(site.get("boundaries")), "the boundaries must be sorted"


@_check("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _grid(site: Site, *inputs: Tensor) -> Conditions:
    yield 2 <= site.get("num_bits", 8) <= 16, "num_bits must be from 2 to 16"
    yield site.get("min", -6) < site.get("max", 6), "min must be below max"


@_check("All Any EuclideanNorm Max Mean Min Prod Sum")
def _axes(site: Site, x: Tensor, axes: Tensor) -> Conditions:
    yield len(set(map(x.axis, axes.ints()))) == axes.size, "an axis is named twice"


@_check("SegmentMax SegmentMean SegmentMin SegmentProd SegmentProdV2 SegmentSum SegmentSumV2")
def _sorted_segments(site: Site, x: Tensor, segments: Tensor, *count: Tensor) -> Conditions:
    if segments.size:
        yield segments >= segments.pad([(1, -1)]), "the segments must be sorted, and not negative"


@_check("DenseBincount")
def _weights(site: Site, bins: Tensor, count: Tensor, weights: Tensor) -> Conditions:
    yield not weights.size or weights.shape == bins.shape, "there must be a weight for each value, or none"


# Layers


@_check("SoftmaxCrossEntropyWithLogits")
def _logits(site: Site, logits: Tensor, labels: Tensor) -> Conditions:
    yield len(common_shape(logits.shape, labels.shape)) == 2, "the logits and labels must broadcast to a matrix"


@_check("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(site: Site, x: Tensor, scale: Tensor, offset: Tensor, *moving: Tensor) -> Conditions:
    are_read = not site.get("is_training", True) or site.get("exponential_avg_factor", 1.0) != 1
    sizes = {each.size for each in (scale, *(moving if are_read else ()))}
    yield sizes == {x.shape[site.channel_axis(x.rank)]}, "the scale and statistics need one element for each channel"


@_check("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_norm_gradient(site: Site, dy: Tensor, x: Tensor, scale: Tensor, *saved: Tensor) -> Conditions:
    yield x.rank in (4, 5), "the input must have 4 or 5 dimensions"
    yield scale.size == x.shape[site.channel_axis(x.rank)], "the scale needs one element for each channel"


def _window(site: Site, **settings: Sequence[int]) -> Conditions:
    """A window slides only along the spatial dimensions."""
    for key in ("strides", "dilations", "rates", "ksizes", "ksize"):
        if values := settings.get(key) or site.get(key, ()):
            channels = site.channel_axis(len(values))
            yield min(values) > 0 and values[0] == 1, f"{key} must be positive, and 1 for the batch"
            # The exception is a maximum over groups of channels, and over nothing else.
            pools_channels = site.op in ("MaxPool", "MaxPoolV2") and np.prod(values) == values[channels]
            yield values[channels] == 1 or pools_channels, f"{key} must be 1 for the channels"
    paddings = site.get("explicit_paddings", ())
    yield bool(paddings) == (site.get("padding") == "EXPLICIT"), "explicit_paddings go with the padding EXPLICIT"
    if paddings:
        channels = 2 * site.channel_axis(len(paddings) // 2)
        yield len(paddings) == 8 and min(paddings) >= 0, "explicit_paddings must be 8 sizes"
        yield not any(paddings[:2] + paddings[channels : channels + 2]), "the batch and channels cannot be padded"


@_check("AvgPool AvgPool3D Dilation2D ExtractImagePatches MaxPool MaxPool3D MaxPool3DGrad MaxPoolGrad")
@_check("AvgPool3DGrad AvgPoolGrad")
def _sliding(site: Site, *inputs: Tensor) -> Conditions:
    yield from _window(site)
    if site.op.startswith("Avg") and site.op.endswith("Grad"):
        wanted = output_extents(site, inputs[0].ints(), site.get("ksize"))
        yield list(inputs[1].shape) == wanted, f"the gradient must have the shape {wanted}"


@_check("MaxPoolGradV2 MaxPoolV2")
def _sliding_by_inputs(site: Site, *inputs: Tensor) -> Conditions:
    return _window(site, ksize=inputs[-2].ints(), strides=inputs[-1].ints())


@_check("Conv2D Conv3D DepthwiseConv2dNative")
def _convolution(site: Site, image: Tensor, kernel: Tensor) -> Conditions:
    return _convolving(site, image.shape, kernel.shape)


@_check("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def _input_gradient(site: Site, image_shape: Tensor, kernel: Tensor, dy: Tensor) -> Conditions:
    return _convolving(site, image_shape.ints(), kernel.shape, dy) if image_shape.size == dy.rank else _window(site)


@_check("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def _kernel_gradient(site: Site, image: Tensor, kernel_shape: Tensor, dy: Tensor) -> Conditions:
    return _convolving(site, image.shape, kernel_shape.ints(), dy)


def _convolving(site: Site, image: Sequence[int], kernel: Sequence[int], dy: Tensor | None = None) -> Conditions:
    yield from _window(site)
    (*sizes, inputs, outputs), channels = kernel, site.channel_axis(len(image))
    if is_depthwise := site.op.startswith("Depthwise"):
        yield inputs == image[channels], f"the kernel is for {inputs} channels, and the image has {image[channels]}"
    elif dy is None:
        yield 0 not in kernel[:-1], "the kernel is empty"
    if dy is not None:
        sizes.insert(channels - 1, 1)
        wanted = output_extents(site, image, [1, *sizes])
        wanted[channels] = outputs * inputs if is_depthwise else outputs
        yield list(dy.shape) == wanted, f"the gradient must have the shape {wanted}"


@_check("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate")
@_check("ResizeBicubicGrad ResizeBilinearGrad ResizeNearestNeighborGrad ScaleAndTranslateGrad")
def _resize(site: Site, image: Tensor, size: Tensor, *scales_and_shifts: Tensor) -> Conditions:
    is_both = site.get("align_corners", False) and site.get("half_pixel_centers", False)
    yield not is_both, "align_corners and half_pixel_centers exclude each other"
    yield all(np.all(_known(each) > 0) for each in scales_and_shifts[:1]), "the scales must be positive"


# Linear algebra


@_check("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _inner_dimensions(site: Site, a: Tensor, b: Tensor) -> Conditions:
    left, right = a.shape[-2 if site.get("adj_x", False) else -1], b.shape[-1 if site.get("adj_y", False) else -2]
    yield left == right, f"the inner dimensions, {left} and {right}, must be equal"


@_check("Einsum")
def _labels(site: Site, *operands: Tensor) -> Conditions:
    """Only the dimensions of an ellipsis broadcast."""
    sizes: dict[str, int] = {}
    for term, x in zip(site.get("equation").replace(" ", "").partition("->")[0].split(","), operands, strict=False):
        before, _, after = term.partition("...")
        for label, size in (*zip(before, x.shape, strict=False), *zip(after[::-1], x.shape[::-1], strict=False)):
            yield sizes.setdefault(label, size) == size, f"{label} stands for both {sizes[label]} and {size}"


@_check("MatrixBandPart")
def _band(site: Site, x: Tensor, below: Tensor, above: Tensor) -> Conditions:
    if x.size:
        yield (below <= x.shape[-2]) & (above <= x.shape[-1]), "the band is wider than the matrix"


def _diagonal(rows: int, columns: int, which: Sequence[Tensor], diagonal: Tensor | None = None) -> Conditions:
    if len(numbers := set(which[0].ints()) if which else {0}) == 1:
        (k,) = numbers
        yield k == 0 or -rows < k < columns, f"a matrix of {rows} by {columns} has no diagonal {k}"
        length = min(rows + min(k, 0), columns - max(k, 0))
        yield diagonal is None or diagonal.shape[-1] == length, f"the diagonal must have {length} elements"


@_check("MatrixDiagPartV2 MatrixDiagPartV3")
def _read_diagonal(site: Site, x: Tensor, *options: Tensor) -> Conditions:
    return _diagonal(x.shape[-2], x.shape[-1], options)


@_check("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(site: Site, x: Tensor, diagonal: Tensor, *which: Tensor) -> Conditions:
    yield diagonal.rank < x.rank or any(len(set(each.ints())) > 1 for each in which), "there are several diagonals"
    yield from _diagonal(x.shape[-2], x.shape[-1], which, diagonal)


@_check("MatrixDiagV2 MatrixDiagV3")
def _from_diagonal(
    site: Site, diagonal: Tensor, which: Tensor, rows: Tensor, columns: Tensor, fill: Tensor
) -> Conditions:
    yield min(int(rows), int(columns)) >= -1, "the number of rows or columns is negative"
    k, length = which.ints()[0], diagonal.shape[-1]
    spare = [int(given) - least for given, least in ((rows, length - min(k, 0)), (columns, length + max(k, 0)))]
    given = [each for each, size in zip(spare, (rows, columns), strict=True) if int(size) >= 0]
    yield min(given, default=0) >= 0 and (len(given) < 2 or 0 in given), "the diagonal does not fit the matrix"


@_check("IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D")
def _real_transform(site: Site, x: Tensor, lengths: Tensor) -> Conditions:
    needed = lengths.ints()
    yield min(needed) >= 0, "a length is negative"
    needed[-1] = needed[-1] // 2 + 1 if site.op.startswith("I") else needed[-1]
    is_enough = all(size == 0 or size >= each for size, each in zip(x.shape[-len(needed) :], needed, strict=True))
    yield is_enough, f"the input must end in dimensions of at least {needed}"


# Making and moving elements


@_check("Range")
def _range(site: Site, *bounds: Tensor) -> Conditions:
    start, limit, step = (each.known().item() for each in bounds)
    yield (
        (step > 0 and start <= limit) or (step < 0 and start >= limit),
        f"steps of {step} do not lead from {start} to {limit}",
    )


@_check("LinSpace")
def _count(site: Site, start: Tensor, stop: Tensor, count: Tensor) -> Conditions:
    yield int(count) > 0, "the count must be positive"


@_check("MirrorPadGrad")
def _mirror_gradient(site: Site, dy: Tensor, paddings: Tensor) -> Conditions:
    yield from _padding(site, dy, paddings)
    sizes, skip = paddings.known(), site.get("mode") == "REFLECT"
    yield np.all(np.array(dy.shape) - sizes.sum(1) - skip >= sizes.T), "a padding is larger than what it mirrors"


@_check("ConcatOffset")
def _offsets(site: Site, axis: Tensor, *shapes: Tensor) -> Conditions:
    along = site.zeros(axis.dtype, [1] * shapes[0].size).axis(int(axis))
    others = {(each.shape, *np.delete(each.ints(), along)) for each in shapes}
    yield len(others) == 1, "the shapes may differ only along the axis"


@_check("MirrorPad Pad PadV2")
def _padding(site: Site, x: Tensor, paddings: Tensor, *value: Tensor) -> Conditions:
    yield np.all(_known(paddings) >= 0), "a padding is negative"


@_check("BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatch SpaceToBatchND SpaceToDepth")
def _blocks(site: Site, x: Tensor, *sizes: Tensor) -> Conditions:
    yield site.get("block_size", 2) >= 2, "block_size must be at least 2"
    yield all(np.all(_known(each) >= 0) for each in sizes), "a block, padding or crop is negative"


@_check("SplitV")
def _split(site: Site, x: Tensor, sizes: Tensor, axis: Tensor) -> Conditions:
    yield [each for each in sizes.ints() if each < 0] in ([], [-1]), "one size may be -1, and no other negative"
    yield sizes.size == site.get("num_split", sizes.size), "there must be num_split sizes"


@_check("Slice")
def _slice(site: Site, x: Tensor, begin: Tensor, sizes: Tensor) -> Conditions:
    yield np.all(_known(sizes) >= -1), "a size is below -1"


@_check("ResourceStridedSliceAssign StridedSlice StridedSliceGrad TensorStridedSliceUpdate")
def _strided_slice(site: Site, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, *value: Tensor) -> Conditions:
    ellipses, added, dropped = (site.get(f"{each}_mask", 0) for each in ("ellipsis", "new_axis", "shrink_axis"))
    yield not ellipses & (ellipses - 1), "there is more than one ellipsis"
    for index, step in enumerate(strides.ints()):
        if not (ellipses | added) >> index & 1:
            yield step > 0 if dropped >> index & 1 else step != 0, f"the stride {index} cannot be {step}"


@_check("Roll")
def _roll(site: Site, x: Tensor, shifts: Tensor, axes: Tensor) -> Conditions:
    yield shifts.shape == axes.shape, "there must be one shift for each axis"


@_check("ReverseSequence")
def _sequences(site: Site, x: Tensor, lengths: Tensor) -> Conditions:
    along, batch = site.get("seq_dim"), site.get("batch_dim", 0)
    yield along != batch and min(along, batch) >= 0, "seq_dim and batch_dim must be two dimensions"
    yield lengths.size == x.shape[x.axis(batch)], "there must be one length for each sequence"


# Gathers and scatters


@_check("GatherV2 ResourceGather")
def _gather(site: Site, x: Tensor, indices: Tensor, *axis: Tensor) -> Conditions:
    count = batch_rank(site, indices)
    yield 0 <= count <= indices.rank and x.shape[:count] == indices.shape[:count], "the batch dimensions differ"


@_check(" ".join(f"{kind}{each}" for kind in ("TensorScatter", "ResourceScatterNd") for each in _SCATTERS))
def _scatter(site: Site, x: Tensor, indices: Tensor, updates: Tensor) -> Conditions:
    return _updates(x.shape, indices, updates)


@_check("ScatterNd")
def _scatter_into_zeros(site: Site, indices: Tensor, updates: Tensor, shape: Tensor) -> Conditions:
    return _updates(shape.ints(), indices, updates)


def _updates(shape: Sequence[int], indices: Tensor, updates: Tensor) -> Conditions:
    *outer, depth = indices.shape if indices.rank > 1 else (*indices.shape, 1)
    wanted = [*outer, *shape[depth:]]
    is_idle = not indices.size and not updates.size
    yield is_idle or (bool(outer) and list(updates.shape) == wanted), f"the updates must have the shape {wanted}"


@_check("DynamicStitch ParallelDynamicStitch")
def _stitch(site: Site, *inputs: Tensor) -> Conditions:
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    row = parts[0].shape[indices[0].rank :]
    for each, part in zip(indices, parts, strict=True):
        yield part.shape == (*each.shape, *row), f"there must be one row of {list(row)} for each index"
        yield np.all(_known(each) >= 0), "an index is negative"


@_check("InvertPermutation")
def _permutation(site: Site, x: Tensor) -> Conditions:
    yield scatter(x.full(0), x.expand_dims(-1), x.full(1), "Add").equals(1), "it is not a permutation"


@_check("SparseToDense")
def _sparse(site: Site, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Conditions:
    indices = indices if indices.rank == 2 else indices.reshape([-1, 1])
    yield indices.shape[1] == shape.size, "an index needs one entry for each dimension"
    yield values.shape in ((), indices.shape[:1]), "there must be one value, or one for each index"
    if site.get("validate_indices", True) and indices.shape[0] > 1:
        steps = list(itertools.accumulate(shape.ints()[:0:-1], lambda a, b: a * b, initial=1))[::-1]
        flat = (indices * indices.like(np.array(steps))).sum([1])
        yield flat > flat.pad([(1, -1)], -1), "the indices must be sorted and distinct"


# Optimizers


@_check("ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2")
def _ftrl(site: Site, *inputs: Tensor) -> Conditions:
    rate, *strengths, power = inputs[5:]
    yield from _regularization(rate, strengths, site.get("multiply_linear_by_lr", False))
    yield power <= 0, "the power of the learning rate is positive"


@_check("ResourceApplyProximalAdagrad ResourceSparseApplyProximalAdagrad")
def _proximal_adagrad(site: Site, var: Tensor, squares: Tensor, rate: Tensor, *rest: Tensor) -> Conditions:
    return _regularization(rate, rest[:2], False)


def _regularization(rate: Tensor, strengths: Sequence[Tensor], may_stand_still: bool) -> Conditions:
    yield rate >= 0 if may_stand_still else rate > 0, "the learning rate must be positive"
    for each in strengths:
        yield each >= 0, "a regularization strength is negative"
