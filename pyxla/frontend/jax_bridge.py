"""All that pyxla needs from JAX. Private parts of JAX are touched here and nowhere else."""

from __future__ import annotations

import functools
import operator
import os
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from pyxla.errors import ArgumentError, UnsupportedError

try:
    import jax
    from jax._src import config, core
    from jax._src.interpreters import mlir
    from jax._src.lib import _jax
except ImportError as error:
    raise UnsupportedError(
        f"pyxla.jit needs JAX: install pyxla with its `jax` extra, or pip install jax ({error})"
    ) from error

flatten = jax.tree_util.default_registry.flatten
jit = jax.jit
ShapeDtypeStruct = jax.ShapeDtypeStruct

settings: Callable[[], Hashable] = config.trace_context
"""The settings that change what a function traces to, such as 64-bit mode."""

debug_nans, debug_infs = config.debug_nans, config.debug_infs
disable_jit, no_execution = config.disable_jit, config.no_execution


def flushes_subnormals() -> bool:
    return bool(getattr(jax.config, "jax_cpu_flush_subnormals", True))  # jax 0.10 has no such setting


def leaf_paths(tree: Any) -> list[str]:
    return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def to_numpy(tree: Any) -> Any:
    """What eager JAX gave, as a compiled function would give it."""
    arrays = jax.tree.map(lambda leaf: leaf if hasattr(leaf, "dtype") else jax.numpy.asarray(leaf), tree)
    return jax.tree.map(lambda leaf: leaf if _is_key(leaf.dtype) else np.array(leaf), arrays)


_lost_pools: list[Any] = []  # freeing one would wait for its threads


def _renew_thread_pool() -> None:
    """JAX verifies what it lowers on a pool of threads, and in a forked child would wait for them for ever."""
    _lost_pools.append(mlir.global_thread_pool)
    mlir.global_thread_pool = type(mlir.global_thread_pool)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_thread_pool)


class _Describers(dict[type, Callable[[Any], Hashable]]):
    """For each type of leaf, the quickest function that tells apart the values which need different programs."""

    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        describe: Callable[[Any], Hashable]
        if kind is np.ndarray:
            describe = operator.attrgetter("dtype", "shape")
        elif kind in (bool, int, float, complex) or issubclass(kind, np.generic | jax.core.Tracer):
            describe = type
        elif kind.__name__ == "ArrayImpl":
            describe = operator.attrgetter("aval")
        elif kind.__name__ == "PRNGKeyArray":
            describe = operator.attrgetter("_impl", "_base_array.shape")
        else:
            describe = _describe_any
        self[kind] = describe
        return describe


def _describe_any(leaf: Any) -> Any:
    return type(leaf), abstract_value(leaf)


describers = _Describers()


def abstract_value(leaf: Any) -> Any:
    """The leaf's shape, dtype and weakness as JAX sees them; a TypeError if it is not an array to JAX."""
    return jax.typeof(leaf)


def enable_64_bits() -> None:
    """Stop JAX from narrowing 64-bit types, for the whole process."""
    jax.config.update("jax_enable_x64", True)


def is_tracing() -> bool:
    """Whether one of JAX's transformations is tracing the caller."""
    return not core.trace_state_clean()


def on_each_process(fn: Callable[..., Any], axes: dict[str, int]) -> Callable[..., Any]:
    """`fn` with these axes bound, taking and giving one process's own arrays. Lowering it needs no devices."""
    kinds = (jax.sharding.AxisType.Auto,) * len(axes)
    mesh = jax.sharding.AbstractMesh(tuple(axes.values()), tuple(axes), axis_types=kinds)

    @functools.wraps(fn, updated=())
    def bound(*positional: Any, **keywords: Any) -> Any:
        # JAX takes all of it for replicated, and so changes no shape. It is told not to check, since that is not so.
        spread = jax.shard_map(mesh=mesh, in_specs=(), out_specs=jax.P(), check_vma=False)
        return spread(lambda: fn(*positional, **keywords))()

    return bound


def _is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) and bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def to_array(dtype: Any) -> Callable[[Any], Any]:
    """The function from a leaf that JAX gives this dtype to the NumPy array that the lowered program takes."""
    if _is_key(dtype):
        return lambda key: np.asarray(key._base_array)
    if dtype == jax.dtypes.float0:
        return lambda tangent: np.zeros(tangent.shape, bool)
    return functools.partial(np.asarray, dtype=dtype)


def from_array(dtype: Any) -> Callable[[Any], Any] | None:
    """The inverse of `to_array`, or None where the array itself is the result."""
    if _is_key(dtype):
        # `wrap_key_data` takes twice as long to get here. The class's module has moved, but its dtype is beside it.
        return functools.partial(sys.modules[type(dtype).__module__].PRNGKeyArray, dtype._impl)
    if dtype == jax.dtypes.float0:
        return lambda array: np.zeros(array.shape, dtype)
    return None


class Lowered(NamedTuple):
    """A function as JAX lowers it.

    The entry in `proto` takes `tokens` tokens, then `constants`, then the arguments' leaves. It returns as many
    tokens, then the result's leaves.
    """

    proto: bytes
    tokens: int
    constants: list[Any]
    callbacks: list[Callable[..., Any]]
    argument_names: tuple[str, ...]
    result_names: tuple[str, ...]
    result_dtypes: list[Any]
    result_tree: Any


def lower(traced: Any) -> Lowered:
    """Lower what a `jax.jit` function's `trace` gave for a CPU, whatever devices the machine has."""
    lowered = traced.lower(lowering_platforms=("cpu",))
    details = lowered._lowering.compile_args
    if details.get("mut") is not None:
        raise UnsupportedError("pyxla.jit cannot take or close over a jax.Ref; pass the array and return its new value")
    jaxpr = traced.jaxpr
    names = getattr(jaxpr, "jaxpr", jaxpr).debug_info
    return Lowered(
        proto=_proto(lowered),
        tokens=len(details["ordered_effects"]),
        constants=[to_array(abstract_value(each).dtype)(each) for each in lowered._lowering.const_args],
        callbacks=list(details["host_callbacks"]),
        argument_names=tuple(names.arg_names or ()),
        result_names=tuple(names.result_paths or ()),
        result_dtypes=[each.dtype for each in jaxpr.out_avals],
        result_tree=lowered.out_tree,
    )


def _proto(lowered: Any) -> bytes:
    """The lowered program as HLO; its text would elide large constants."""
    symbolic = lowered._lowering.compile_args.get("shape_poly_state")
    if symbolic is None or not symbolic.uses_dim_vars:
        return bytes(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
    # It calls a polymorphic export, whose sizes JAX settles only when it compiles.
    try:
        static = mlir.module_to_bytecode(mlir.refine_polymorphic_shapes(lowered.compiler_ir("stablehlo")))
    except ValueError as error:
        raise ArgumentError(str(error.__cause__ or error)) from None
    return bytes(_jax.mlir.mlir_module_to_xla_computation(static, False).as_serialized_hlo_module_proto())
