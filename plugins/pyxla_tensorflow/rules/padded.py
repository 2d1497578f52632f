"""Sparse updates, whose number of rows depends on the data.

An optimizer updates an embedding by finding the distinct rows of a batch with Unique, adding up the gradients of each,
and scattering those. The batch bounds their number, so they are padded to that bound. Only the operations here, which
cannot let the padding show, take such a tensor.
"""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, replace
from typing import Any

from pyxla import Builder, ElementType, Shape, UnsupportedError
from pyxla.plugin import Instruction, ops
from pyxla_tensorflow.rules.indexing import ROW_COUNT, gather, scatter
from pyxla_tensorflow.site import Rule, Site, rule
from pyxla_tensors.indexing import running
from pyxla_tensors.tensor import Tensor

_ROW_BY_ROW = "Abs AddV2 Cast Identity Maximum Minimum Mul Neg RealDiv Rsqrt Sign Sqrt Square Sub".split()  # noqa: SIM905
_SCATTERS = ("ResourceScatter", "Scatter", "ResourceSparseApply", "SparseApply")


@dataclass(frozen=True)
class Padded:
    """A tensor of which only the first `count` rows are there; with `is_size`, the bound that stands for `count`."""

    tensor: Tensor
    count: Tensor
    is_size: bool = False


def _is_before(build: Builder, a: Instruction, b: Instruction, *_: Instruction) -> Instruction:
    """NaNs go last, or they could come between equal numbers."""
    is_less = build.compare(a, "LT", b)
    if not a.shape.element_type.is_float:
        return is_less
    return build.or_(is_less, build.and_(build.compare(a, "EQ", a), build.compare(b, "NE", b)))


def _sorted_runs(x: Tensor) -> tuple[Tensor, Tensor]:
    """For each place in the sorted vector: where its element came from, and where its run of equal ones starts."""
    positions = x.iota(x.shape, 0)
    scalars = [Shape(x.dtype)] * 2 + [Shape(ElementType.S32)] * 2
    less = x.build.computation("less", scalars, _is_before)
    ordered, origins = x.emit(ops.Sort(0, less, is_stable=True), x, positions).parts()
    return origins, running(ordered.differs(ordered.pad([(1, -1)])).where(positions, 0), "maximum", axis=0)


def earlier_equals(x: Tensor) -> Tensor:
    """How often each element of a vector has appeared before it: [0, 0, 1] for [7, 5, 7]."""
    positions, (origins, run_starts) = x.iota(x.shape, 0), _sorted_runs(x)
    return scatter(positions, origins.expand_dims(1), positions - run_starts, "Update")


def distinct(x: Tensor) -> tuple[Padded, Tensor]:
    """The distinct elements of a vector in the order that they appear, padded with the first; and where each went.

    For [7, 5, 7], `firsts` is [0, 1, 0], where each element first appears, and `counts` is [1, 2, 2], the distinct
    elements so far. That gives [7, 5, 7] with a count of 2, and [0, 1, 0].
    """
    positions, (origins, run_starts) = x.iota(x.shape, 0), _sorted_runs(x)
    firsts = scatter(positions, origins.expand_dims(1), gather(origins, run_starts, 0), "Update")
    counts = running(firsts.equals(positions).astype(ElementType.S32), "add", axis=0)
    numbers = gather(counts, firsts, 0) - 1
    return Padded(scatter(x.full(x.take(0)), numbers.expand_dims(1), x, "Update"), counts.take(x.size - 1)), numbers


@rule("Unique")
def _unique(site: Site, x: Tensor) -> list[Any]:
    dtype = site.get("out_idx", ElementType.S32)
    if not x.size:
        return [x, x.astype(dtype)]
    values, numbers = distinct(x)
    if values.count.value is not None:
        return [values.tensor.slice(0, 0, int(values.count)), numbers.astype(dtype)]
    return [values, numbers.astype(dtype)]


def apply(meaning: Rule, site: Site, *inputs: Any) -> Any:
    """Run a rule on inputs of which some are padded."""
    padded = [each for each in inputs if isinstance(each, Padded)]
    count, kinds = padded[0].count, "".join(map(_kind, inputs))
    plain = [each.tensor if isinstance(each, Padded) else each for each in inputs]

    def padded_result() -> Tensor:
        (output,) = site.unwrap(meaning(site, *plain))
        return Tensor(site.build, output)

    if all(each.count.instruction is count.instruction for each in padded):
        if site.op.startswith(_SCATTERS) and "Nd" not in site.op and kinds.replace("-", "") in ("r", "rr"):
            attributes = ChainMap[str, Any]({ROW_COUNT: count}, site.attributes)  # type: ignore[arg-type]
            return meaning(replace(site, attributes=attributes), *plain)
        if (site.op, kinds) in (("Shape", "r"), ("StridedSlice", "s---")) and padded[0].tensor.rank == 1:
            return Padded(padded_result(), count, is_size=True)
        if (site.op, kinds) in (("UnsortedSegmentSum", "--s"), ("ResourceGather", "-r")):
            return Padded(padded_result(), count)
        if site.op in _ROW_BY_ROW and "s" not in kinds:
            result = padded_result()
            if all(each.tensor.rank == result.rank for each in padded):  # The rows are still the first dimension.
                return Padded(result, count)
    raise UnsupportedError("the size of an input depends on the data, which pyxla supports only in sparse updates")


def _kind(value: Any) -> str:
    """A letter for an input: "r" for padded rows, "s" for their number, and "-" for anything else."""
    if not isinstance(value, Padded):
        return "-"
    return "s" if value.is_size else "r"
