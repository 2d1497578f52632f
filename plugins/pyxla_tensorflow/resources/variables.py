"""Reading and assigning variables, whole or in part."""

from __future__ import annotations

from pyxla import ElementType, VerifyError
from pyxla_tensorflow.resources.lowering import Handle, lowering
from pyxla_tensorflow.rules import indexing, random, slicing
from pyxla_tensorflow.site import Site
from pyxla_tensors.tensor import Tensor


@lowering("ReadVariableOp")
def _read(site: Site, variable: Handle) -> Tensor:
    value: Tensor = variable.state
    if site.get("dtype", value.dtype) is not value.dtype:
        raise VerifyError(f"the variable {variable.resource.name!r} holds {value.dtype}, not {site.get('dtype')}")
    return value


@lowering("VarIsInitializedOp")
def _is_initialized(site: Site, variable: Handle) -> Tensor:
    return Tensor(site.build, site.build.is_initialized(variable.resource))


@lowering("VariableShape")
def _shape(site: Site, variable: Handle) -> Tensor:
    return site.indices(variable.state.shape)


@lowering("AssignVariableOp")
def _assign(site: Site, variable: Handle, value: Tensor) -> None:
    variable.state = value


@lowering("AssignAddVariableOp")
def _assign_add(site: Site, variable: Handle, value: Tensor) -> None:
    variable.state += value


@lowering("AssignSubVariableOp")
def _assign_sub(site: Site, variable: Handle, value: Tensor) -> None:
    variable.state -= value


@lowering("ResourceGather")
def _gather(site: Site, variable: Handle, indices: Tensor) -> Tensor:
    batch = indexing.batch_rank(site, indices)
    return indexing.checked_gather(site, variable.state, indices, batch, batch)


@lowering("ResourceGatherNd")
def _gather_nd(site: Site, variable: Handle, indices: Tensor) -> Tensor:
    return indexing.gather_nd(site, variable.state, indices)


@lowering(" ".join(f"ResourceScatter{each}" for each in indexing.COMBINERS))
def _scatter(site: Site, variable: Handle, indices: Tensor, updates: Tensor) -> None:
    combiner = site.op.removeprefix("ResourceScatter")
    variable.state = indexing.checked_scatter(site, variable.state, indices.expand_dims(-1), updates, combiner)


@lowering(" ".join(f"ResourceScatterNd{each}" for each in indexing.COMBINERS))
def _scatter_nd(site: Site, variable: Handle, indices: Tensor, updates: Tensor) -> None:
    combiner = site.op.removeprefix("ResourceScatterNd")
    variable.state = indexing.checked_scatter(site, variable.state, indices, updates, combiner)


@lowering("ResourceStridedSliceAssign")
def _assign_slice(site: Site, variable: Handle, *operands: Tensor) -> None:
    variable.state = slicing.update_slice(site, variable.state, *operands)


@lowering("RngReadAndSkip")
def _read_and_skip(site: Site, generator: Handle, algorithm: Tensor, count: Tensor) -> Tensor:
    """The state of a `tf.random.Generator`: a counter in two words, then a key."""
    random.require_philox(algorithm)
    old: Tensor = generator.state
    generator.state = random.skipped(old.view(ElementType.U64), count).view(old.dtype)
    return old
