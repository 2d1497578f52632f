"""Reductions, running totals and orderings."""

from __future__ import annotations

from pyxla import ElementType
from pyxla.plugin import ops
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.indexing import gather, running
from pyxla_tensors.tensor import Tensor, neutral

_FUNCTIONS = {"Sum": "add", "Prod": "multiply", "Max": "maximum", "Min": "minimum", "All": "and", "Any": "or"}


@rule(" ".join(_FUNCTIONS))
def _reduce(site: Site, x: Tensor, axes: Tensor) -> Tensor:
    return x.reduce(_FUNCTIONS[site.op], axes.ints(), site.get("keep_dims", False))


@rule("Mean")
def _mean(site: Site, x: Tensor, axes: Tensor) -> Tensor:
    wide = x.astype(ElementType.integer(64, x.dtype.is_signed)) if x.dtype.is_integer else x
    return wide.mean(axes.ints(), site.get("keep_dims", False)).astype(x.dtype)


@rule("EuclideanNorm")
def _norm(site: Site, x: Tensor, axes: Tensor) -> Tensor:
    return (x * x.conjugate()).sum(axes.ints(), site.get("keep_dims", False)).sqrt()


@rule("ArgMax ArgMin")
def _position_of_best(site: Site, x: Tensor, axis: Tensor) -> Tensor:
    """The first of equals. A NaN never wins."""
    function, along = _FUNCTIONS[site.op.removeprefix("Arg")], x.axis(int(axis))
    site.require(site.constant(x.shape[along] > 0), "the axis is empty")
    x = x.differs(x).where(neutral(function, x.dtype), x) if x.dtype.is_float else x
    is_best = x.equals(x.reduce(function, [along], keep=True))
    positions = is_best.where(x.iota(x.shape, along), x.shape[along])
    return positions.reduce("minimum", [along]).astype(site.get("output_type", ElementType.S64))


@rule("Cumsum Cumprod CumulativeLogsumexp")
def _cumulative(site: Site, x: Tensor, axis: Tensor) -> Tensor:
    function = {"Cumsum": "add", "Cumprod": "multiply"}.get(site.op, "log_add_exp")
    return running(x, function, x.axis(int(axis)), site.get("reverse", False), site.get("exclusive", False))


@rule("TopK TopKV2")
def _largest(site: Site, x: Tensor, count: Tensor | None = None) -> list[Tensor]:
    # HLO puts -0 before +0, but here they are a tie.
    keys = x.equals(0).where(0, x) if x.dtype.is_float else x
    values, indices = x.emit(ops.TopK(site.get("k") if count is None else int(count)), keys).parts()
    if x.dtype.is_float:
        values = gather(x, indices, axis=x.rank - 1, batch=x.rank - 1)
    return [values, indices.astype(site.get("index_type", ElementType.S32))]


@rule("InTopK InTopKV2")
def _is_among_largest(site: Site, scores: Tensor, targets: Tensor, count: Tensor | None = None) -> Tensor:
    own = gather(scores, targets, axis=1, batch=1)
    better = (scores > own.expand_dims(1)).astype(ElementType.S32).sum([1])
    is_valid = (targets >= 0) & (targets < scores.shape[1]) & scores.apply("is-finite").reduce("and", [1])
    return is_valid & (better < (site.get("k") if count is None else count.astype(ElementType.S32)))


@rule("LowerBound UpperBound")
def _search_sorted(site: Site, ordered: Tensor, values: Tensor) -> Tensor:
    """A binary search, with the answer found one bit at a time."""
    extent = ordered.shape[1]
    position = site.zeros(ElementType.S32, values.shape)
    for bit in reversed(range(extent.bit_length())):
        further = position + (1 << bit)
        probe = gather(ordered, further - 1, axis=1, batch=1)
        is_past = probe < values if site.op == "LowerBound" else ~(values < probe)
        position = (is_past & (further <= extent)).where(further, position)
    return position.astype(site.get("out_type", ElementType.S32))
