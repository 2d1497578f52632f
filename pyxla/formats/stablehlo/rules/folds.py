"""Operations with a region that works on single elements: reductions, scatter, sort and map.

HLO's reducers cannot read the values around them. A scalar that such a region captures is therefore passed as one
more array, filled with that scalar, and the extra result is dropped.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.formats.stablehlo.site import Results, Site, from_the_front, one_each, rule
from pyxla.formats.stablehlo.syntax import Region
from pyxla.ir import Computation, Instruction, ops
from pyxla.ir.op import Ints

Captures = dict[str, Instruction]


def window(site: Site, sizes: Ints, base_key: str = "base_dilations", own_key: str = "window_dilations") -> ops.Window:
    """The window that a site's attributes describe. Any list may be left out, or empty."""
    rank = len(sizes)
    padding = site.rows("padding", ()) or [(0, 0)] * rank
    if any(len(each) != 2 for each in padding):
        raise VerifyError("padding must hold a pair of numbers for each dimension")
    lists = {key: site.ints(key, ()) or [1] * rank for key in ("window_strides", base_key, own_key)}
    reversal = site.ints("window_reversal", ()) or [0] * rank
    rows = one_each(dimensions=sizes, padding=padding, window_reversal=reversal, **lists)
    return tuple(
        ops.WindowDimension(size, stride, low, high, base, own, bool(reverse))
        for size, (low, high), reverse, stride, base, own in rows
    )


def _captured_scalars(site: Site) -> Captures:
    captures = site.scope.captures(site.regions(1))
    for name, value in captures.items():
        if value.shape.rank or not value.shape.is_array:
            raise UnsupportedError(f"its region reads %{name} from outside, which must then be a scalar or a constant")
    return captures


def _filled(site: Site, like: Instruction, captures: Captures) -> list[Instruction]:
    return [site.build.broadcast(each, like.shape.dimensions) for each in captures.values()]


def _computation(site: Site, region: Region, slots: Sequence[int | str], captures: Captures, keep: bool) -> Computation:
    """`slots` says what each parameter is: an argument of the region, by number, or a capture, by name.

    With `keep`, the captures are returned too, after the region's own results.
    """
    scope = site.scope.nested(site.operation.name.partition(".")[2])
    arguments = []
    for slot in slots:
        if isinstance(slot, str):
            scope.values[slot] = scope.build.parameter(captures[slot].shape, slot)
        else:
            arguments.append(scope.build.parameter(region.arguments[slot].shape, region.arguments[slot].name))
    kept = [scope.values[name] for name in captures if keep]
    results = scope.run(region, arguments) + kept
    return scope.build.finish(results[0] if len(results) == 1 else scope.build.pack(results))


def closed_computation(site: Site, region: Region) -> Computation:
    """The computation of a region that reads nothing from outside but constants."""
    if captures := site.scope.captures([region]):
        raise UnsupportedError(f"its region reads %{next(iter(captures))} from outside, which must then be a constant")
    return _computation(site, region, range(len(region.arguments)), {}, keep=False)


def _reducer(site: Site, count: int, captures: Captures) -> Computation:
    (region,) = site.regions(1)
    if not count or len(region.arguments) != 2 * count:
        raise VerifyError(f"its region has {len(region.arguments)} arguments, but must have two for each of {count}")
    slots: list[int | str] = [*range(count), *captures, *range(count, 2 * count), *captures]
    return _computation(site, region, slots, captures, keep=True)


def promoted(site: Site, operands: Sequence[Instruction], computation: Computation) -> list[Instruction]:
    """The operands in the types of a reducer's first parameters, which StableHLO allows to be wider."""
    kinds = [each.shape.element_type for each in computation.parameters]
    if len(kinds) < len(operands):
        raise VerifyError(f"its region has too few arguments for {len(operands)} operands")
    return list(map(site.build.convert, operands, kinds))


@rule("reduce", "reduce_window")
def _reduce(site: Site) -> Results:
    count, captures = len(site.operands) // 2, _captured_scalars(site)
    operands, reducer = site.arrays(2 * count), _reducer(site, count, captures)
    arrays = promoted(site, operands[:count], reducer) + _filled(site, operands[0], captures)
    initials = promoted(site, operands[count:], reducer) + list(captures.values())
    op: ops.Reduce | ops.ReduceWindow
    if site.operation.name.endswith("window"):
        op = ops.ReduceWindow(reducer, window(site, site.ints("window_dimensions")))
    else:
        op = ops.Reduce(tuple(sorted(site.ints("dimensions"))), reducer)
    return site.build.unpack(site.build.emit(op, *arrays, *initials))[:count]


@rule("scatter")
def _scatter(site: Site) -> Results:
    count, captures = len(site.operands) // 2, _captured_scalars(site)
    operands, combiner = site.arrays(2 * count + 1), _reducer(site, count, captures)
    arrays = promoted(site, operands[:count], combiner) + _filled(site, operands[0], captures)
    updates = promoted(site, operands[count + 1 :], combiner) + _filled(site, operands[-1], captures)
    op = ops.Scatter(
        combiner,
        update_window_dims=site.ints("update_window_dims", ()),
        inserted_window_dims=site.ints("inserted_window_dims", ()),
        start_index_map=site.ints("scatter_dims_to_operand_dims", ()),
        index_vector_dim=site.integer("index_vector_dim", 0),
        operand_batching_dims=site.ints("input_batching_dims", ()),
        indices_batching_dims=site.ints("scatter_indices_batching_dims", ()),
        indices_are_sorted=site.flag("indices_are_sorted"),
        unique_indices=site.flag("unique_indices"),
    )
    return site.build.unpack(site.build.emit(op, *arrays, operands[count], *updates))[:count]


@rule("select_and_scatter")
def _select_and_scatter(site: Site) -> Results:
    operand, source, initial = site.arrays(3)
    select, scatter = (closed_computation(site, each) for each in site.regions(2))
    op = ops.SelectAndScatter(select, scatter, window(site, site.ints("window_dimensions", [1] * operand.shape.rank)))
    return site.emit(op, [operand, *promoted(site, [source, initial], scatter)])


@rule("sort")
def _sort(site: Site) -> Results:
    (region,), captures, operands = site.regions(1), _captured_scalars(site), site.arrays(len(site.operands) or 1)
    slots: list[int | str] = [*range(len(region.arguments)), *(name for name in captures for _ in range(2))]
    less, axis = _computation(site, region, slots, captures, keep=False), site.integer("dimension", -1)
    op = ops.Sort(from_the_front(axis, operands[0]), less, site.flag("is_stable"))
    return site.build.unpack(site.build.emit(op, *operands, *_filled(site, operands[0], captures)))[: len(operands)]


@rule("map")
def _map(site: Site) -> Results:
    (region,), captures, operands = site.regions(1), _captured_scalars(site), site.arrays(len(site.operands) or 1)
    function = _computation(site, region, [*range(len(region.arguments)), *captures], captures, keep=False)
    return site.emit(ops.Map(function, site.ints("dimensions")), operands + _filled(site, operands[0], captures))


@rule("chlo.top_k", "topk")
def _top_k(site: Site) -> Results:
    return site.emit(ops.TopK(site.integer("k"), site.flag("largest", True)))
