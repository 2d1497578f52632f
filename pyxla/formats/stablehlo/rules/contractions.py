"""Dots and convolutions."""

from __future__ import annotations

import re

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.formats.stablehlo.rules.folds import window
from pyxla.formats.stablehlo.site import Results, Site, constant_ints, rule
from pyxla.ir import ops, require
from pyxla.ir.op import Ints


def _dot_numbers(site: Site) -> tuple[Ints, Ints, Ints, Ints]:
    contracting = site.ints("lhs_contracting_dimensions", ()), site.ints("rhs_contracting_dimensions", ())
    return *contracting, site.ints("lhs_batching_dimensions", ()), site.ints("rhs_batching_dimensions", ())


@rule("dot_general")
def _dot_general(site: Site) -> Results:
    return site.emit(ops.Dot(*_dot_numbers(site)))


@rule("dot")
def _dot(site: Site) -> Results:
    return site.emit(ops.Dot((site.arrays(2)[0].shape.rank - 1,), (0,)))


@rule("einsum", "unary_einsum")
def _einsum(site: Site) -> Results:
    build, config = site.build, site.take("einsum_config", str).replace(" ", "")
    inputs, _, output = config.partition("->")
    labels = inputs.split(",")
    if not re.fullmatch(r"\w*+(,\w*+)?->\w*+", config) or any(len(set(x)) != len(x) for x in (*labels, output)):
        raise UnsupportedError("its subscripts must be letters, none twice in one array, with the result after ->")
    arrays = site.arrays(len(labels))
    if [each.shape.rank for each in arrays] != [len(each) for each in labels] or not set(output) <= set(inputs):
        raise VerifyError(f"the subscripts {config} do not fit the operands")
    result, names = arrays[0], list(labels[0])
    if len(arrays) == 2:
        shared = [name for name in labels[0] if name in labels[1]]
        summed, batch = [x for x in shared if x not in output], [x for x in shared if x in output]
        numbers = [tuple(map(side.index, group)) for group in (summed, batch) for side in labels]
        result = build.emit(ops.Dot(*numbers), *arrays, shape=site.shape)
        names = batch + [name for name in "".join(labels) if name not in shared]
    if dropped := [d for d, name in enumerate(names) if name not in output]:
        result = build.reduce(result, 0, dropped)
    kept = [name for name in names if name in output]
    return build.transpose(result, [kept.index(name) for name in output])


@rule("chlo.ragged_dot")
def _ragged_dot(site: Site) -> Results:
    ragged, group = site.ints("lhs_ragged_dimensions"), site.ints("rhs_group_dimensions", ())
    return site.emit(ops.RaggedDot(*_dot_numbers(site), ragged, group))


@rule("convolution", "dynamic_conv")
def _convolution(site: Site) -> Results:
    dynamic = site.operation.name.endswith("dynamic_conv")
    image, kernel, *rest = site.arrays(3 if dynamic else 2)
    if dynamic:
        padding = constant_ints(rest[0], "the padding")
        site.unread["padding"] = list(zip(padding[::2], padding[1::2], strict=False))
    dimensions = ops.ConvolutionDimensions(
        site.integer("input_batch_dimension", 0),
        site.integer("input_feature_dimension", 0),
        site.ints("input_spatial_dimensions", ()),
        site.integer("kernel_input_feature_dimension", 0),
        site.integer("kernel_output_feature_dimension", 0),
        site.ints("kernel_spatial_dimensions", ()),
        site.integer("output_batch_dimension", 0),
        site.integer("output_feature_dimension", 0),
        site.ints("output_spatial_dimensions", ()),
    )
    require.axes("the kernel's spatial dimensions", dimensions.kernel_spatial, kernel.shape)
    sizes = tuple(kernel.shape.dimensions[d] for d in dimensions.kernel_spatial)
    groups = site.integer("feature_group_count"), site.integer("batch_group_count")
    op = ops.Convolution(dimensions, window(site, sizes, "lhs_dilation", "rhs_dilation"), *groups)
    return site.emit(op, [image, kernel])
