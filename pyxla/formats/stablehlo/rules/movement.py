"""Operations that make or move elements. A `dynamic_` one becomes its static twin, since every shape is known."""

from __future__ import annotations

from dataclasses import replace

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.formats.stablehlo.constants import Dense
from pyxla.formats.stablehlo.site import Results, Site, constant_ints, constant_list, from_the_front, one_each, rule
from pyxla.ir import Builder, ElementType, Instruction, Literal, Shape, ops, require
from pyxla.ir.op import Ints, span


@rule("constant", "arith.constant", "chlo.constant", "sdy.constant")
def _constant(site: Site) -> Results:
    dense = site.take("value", Dense)
    if dense.values is None:
        return site.build.emit(ops.Constant(None), shape=dense.shape)
    constant = site.build.constant(Literal.of(dense.values, dense.shape.element_type))
    return constant if constant.shape.rank else site.build.broadcast(constant, dense.shape.dimensions)


@rule("chlo.constant_like")
def _constant_like(site: Site) -> Results:
    (like,), value = site.arrays(1), site.take("value", object)
    kind = like.shape.element_type
    if not isinstance(value, int | float):
        raise UnsupportedError("its value must be a real number")
    if isinstance(value, int) and kind.is_float:  # MLIR writes infinities and NaN as their bits
        bits = site.build.constant(value, ElementType.integer(kind.bits, signed=False))
        return site.build.full_like(like, site.build.bitcast_convert(bits, kind))
    return site.build.full_like(like, value)


def _static_twin(site: Site, count: int) -> Site:
    """The site without its last operand, the sizes of the result, which leaves `count`."""
    *operands, sizes = site.arrays(count + 1)
    if constant_list(sizes) not in (None, list(site.shape.dimensions)):
        raise VerifyError(f"the result has the shape {site.shape}, but the sizes {constant_list(sizes)}")
    return replace(site, operands=operands)


def broadcast_in_dim(build: Builder, x: Instruction, shape: Shape, placement: Ints) -> Instruction:
    """HLO's broadcast neither stretches a dimension of length 1 nor reorders dimensions, but StableHLO's does both."""
    require.one_each("broadcast_dimensions", placement, x.shape)
    require.axes("broadcast_dimensions", placement, shape)
    sizes = x.shape.dimensions
    kept = [d for d, size in enumerate(sizes) if size != 1 or shape.dimensions[placement[d]] == 1]
    targets = [placement[d] for d in kept]
    x = build.reshape(x, [sizes[d] for d in kept])
    x = build.transpose(x, sorted(range(len(kept)), key=targets.__getitem__))
    return build.broadcast(x, shape.dimensions, sorted(targets))


@rule("broadcast_in_dim")
def _broadcast_in_dim(site: Site) -> Results:
    return broadcast_in_dim(site.build, site.arrays(1)[0], site.shape, site.ints("broadcast_dimensions"))


@rule("dynamic_broadcast_in_dim")
def _dynamic_broadcast_in_dim(site: Site) -> Results:
    return _broadcast_in_dim(_static_twin(site, 1))


@rule("broadcast")
def _broadcast(site: Site) -> Results:
    (x,), leading = site.arrays(1), site.ints("broadcast_sizes")
    dimensions = leading + x.shape.dimensions
    return site.build.broadcast(x, dimensions, range(len(leading), len(dimensions)))


@rule("iota")
def _iota(site: Site) -> Results:
    return site.emit(ops.Iota(site.integer("iota_dimension")))


@rule("dynamic_iota")
def _dynamic_iota(site: Site) -> Results:
    return _iota(_static_twin(site, 0))


@rule("reshape")
def _reshape(site: Site) -> Results:
    return site.emit(ops.Reshape())


@rule("dynamic_reshape")
def _dynamic_reshape(site: Site) -> Results:
    return _reshape(_static_twin(site, 1))


@rule("transpose")
def _transpose(site: Site) -> Results:
    return site.emit(ops.Transpose(site.ints("permutation")))


@rule("reverse")
def _reverse(site: Site) -> Results:
    return site.emit(ops.Reverse(site.ints("dimensions")))


@rule("concatenate")
def _concatenate(site: Site) -> Results:
    return site.emit(ops.Concatenate(site.integer("dimension")))


@rule("get_dimension_size")
def _get_dimension_size(site: Site) -> Results:
    return site.emit(ops.GetDimensionSize(site.integer("dimension")))


@rule("slice")
def _slice(site: Site) -> Results:
    ranges = one_each(**{key: site.ints(key) for key in ("start_indices", "limit_indices", "strides")})
    return site.build.slice(site.arrays(1)[0], ranges)


@rule("real_dynamic_slice")
def _real_dynamic_slice(site: Site) -> Results:
    build, (x, starts, _, strides) = site.build, site.arrays(4)
    steps = one_each(sizes=site.shape.dimensions, strides=constant_ints(strides, "the strides"))
    spans = [span(size, stride) for size, stride in steps]
    if starts.shape.dimensions != (len(spans),):
        raise VerifyError(f"the starts have the shape {starts.shape}, but must be {len(spans)} numbers")
    origin = [build.reshape(build.slice_along(starts, 0, d, d + 1), ()) for d in range(len(spans))]
    window = build.dynamic_slice(x, origin, spans)
    return build.slice(window, [(0, limit, stride) for limit, (_, stride) in zip(spans, steps, strict=True)])


@rule("dynamic_slice")
def _dynamic_slice(site: Site) -> Results:
    return site.emit(ops.DynamicSlice(site.ints("slice_sizes")))


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site) -> Results:
    return site.emit(ops.DynamicUpdateSlice())


@rule("pad")
def _pad(site: Site) -> Results:
    padding = one_each(**{key: site.ints(key) for key in ("edge_padding_low", "edge_padding_high", "interior_padding")})
    return site.emit(ops.Pad(tuple(ops.Padding(*each) for each in padding)))


@rule("dynamic_pad")
def _dynamic_pad(site: Site) -> Results:
    low, high, interior = (constant_ints(each, "the padding") for each in site.arrays(5)[2:])
    padding = one_each(low=low, high=high, interior=interior)
    return site.emit(ops.Pad(tuple(ops.Padding(*each) for each in padding)), site.operands[:2])


@rule("gather", "dynamic_gather")
def _gather(site: Site) -> Results:
    dynamic = site.operation.name.endswith("dynamic_gather")
    op = ops.Gather(
        offset_dims=site.ints("offset_dims", ()),
        collapsed_slice_dims=site.ints("collapsed_slice_dims", ()),
        start_index_map=site.ints("start_index_map", ()),
        index_vector_dim=site.integer("index_vector_dim", 0),
        slice_sizes=constant_ints(site.arrays(3)[2], "slice_sizes") if dynamic else site.ints("slice_sizes"),
        operand_batching_dims=site.ints("operand_batching_dims", ()),
        indices_batching_dims=site.ints("start_indices_batching_dims", ()),
        indices_are_sorted=site.flag("indices_are_sorted"),
    )
    return site.emit(op, site.arrays(3 if dynamic else 2)[:2])


@rule("torch_index_select")
def _torch_index_select(site: Site) -> Results:
    (x, index), axis, batch = site.arrays(2), site.integer("dim"), site.integer("batch_dims")
    require.arrays([site.shape])
    axis, batch = from_the_front(axis, x), from_the_front(batch, index)
    if not 0 <= batch <= axis < x.shape.rank:
        raise VerifyError(f"dim and batch_dims do not fit {x.shape}")
    offsets = (*range(batch, axis), *range(axis + index.shape.rank - batch, site.shape.rank))
    sizes = tuple(min(size, 1) if d < batch or d == axis else size for d, size in enumerate(x.shape.dimensions))
    batching = tuple(range(batch))
    return site.emit(ops.Gather(offsets, (axis,), (axis,), index.shape.rank, sizes, batching, batching))
