"""Reductions, cumulative reductions and orderings."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyxla import ElementType, VerifyError
from pyxla.plugin import ops
from pyxla_onnx.site import Site, rule
from pyxla_tensors.indexing import gather, running
from pyxla_tensors.tensor import Tensor

Axes = Sequence[int]


def _real(x: Tensor) -> Tensor:
    return x.astype(ElementType.F64) if x.dtype.is_integer else x.widened()


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    top = x.reduce("maximum", axes, keep=True)
    shift = top.apply("is-finite").where(top, 0)
    return (x - shift).exp().sum(axes, keep=True).log() + shift


# Each keeps the reduced dimensions.
_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "ReduceSum": lambda x, axes: x.sum(axes, keep=True),
    "ReduceProd": lambda x, axes: x.reduce("multiply", axes, keep=True),
    "ReduceMax": lambda x, axes: x.reduce("maximum", axes, keep=True),
    "ReduceMin": lambda x, axes: x.reduce("minimum", axes, keep=True),
    "ReduceMean": lambda x, axes: x.mean(axes, keep=True),
    "ReduceSumSquare": lambda x, axes: (x.widened() * x.widened()).sum(axes, keep=True),
    "ReduceL1": lambda x, axes: abs(x).sum(axes, keep=True),
    "ReduceL2": lambda x, axes: (_real(x) * _real(x)).sum(axes, keep=True).sqrt(),
    "ReduceLogSum": lambda x, axes: _real(x).sum(axes, keep=True).log(),
    "ReduceLogSumExp": lambda x, axes: _log_sum_exp(_real(x), axes),
}


def _kept(site: Site, x: Tensor, axes: Axes) -> Tensor:
    return x if site.get("keepdims") else x.reshape(size for d, size in enumerate(x.shape) if d not in axes)


@rule(" ".join(_REDUCTIONS))
def _reduce(site: Site, x: Tensor, given: Tensor | None = None) -> Tensor:
    axes: Axes = [x.axis(each) for each in site.ints(given, "axes") or ()]
    if not axes and not site.get("noop_with_empty_axes", False):
        axes = range(x.rank)
    return _kept(site, _REDUCTIONS[site.op](x, axes).astype(x.dtype), axes)


def position_of_best(x: Tensor, function: str, axis: int, takes_last: bool = False) -> Tensor:
    """Where the "maximum" or "minimum" is, with the rank of x. As in NumPy, a NaN wins."""
    if not x.shape[axis]:
        raise VerifyError(f"the axis {axis} of {x.instruction.shape} is empty")
    is_best = x.equals(x.reduce(function, [axis], keep=True)) | x.differs(x)
    positions = is_best.where(x.iota(x.shape, axis), -1 if takes_last else x.shape[axis])
    return positions.reduce("maximum" if takes_last else "minimum", [axis], keep=True)


@rule("ArgMax ArgMin")
def _arg_best(site: Site, x: Tensor) -> Tensor:
    axis, function = x.axis(site.get("axis")), "maximum" if site.op == "ArgMax" else "minimum"
    best = position_of_best(x, function, axis, site.get("select_last_index", False))
    return _kept(site, best, [axis]).astype(ElementType.S64)


@rule("CumSum CumProd")
def _cumulative(site: Site, x: Tensor, axis: Tensor) -> Tensor:
    function = "add" if site.op == "CumSum" else "multiply"
    return running(x, function, x.axis(int(axis)), site.get("reverse"), site.get("exclusive"))


@rule("LogCumSumExp")
def _cumulative_log_sum_exp(site: Site, x: Tensor) -> Tensor:
    return running(x, "log_add_exp", x.axis(site.get("axis")))


@rule("TopK")
def _top(site: Site, x: Tensor, count: Tensor | None = None) -> list[Tensor]:
    axis, last = site.get("axis"), x.rank - 1
    x = x.moveaxis(axis, last)
    keys = x.equals(0).where(0, x) if x.dtype.is_float else x  # HLO puts -0 before +0, but here they are a tie.
    op = ops.TopK(site.get("k") if count is None else int(count), bool(site.get("largest", True)))
    _, indices = x.emit(op, keys).parts()
    return [each.moveaxis(last, axis) for each in (gather(x, indices, last, last), indices.astype(ElementType.S64))]
