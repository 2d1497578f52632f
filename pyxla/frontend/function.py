"""`pyxla.jit`: a JAX function that is compiled once for each signature that it is called with."""

from __future__ import annotations

import functools
import sys
import types
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from pyxla import api, forks
from pyxla.collector import paused_collector
from pyxla.donation import donate
from pyxla.errors import ArgumentError, ExecutionError, OutOfMemoryError
from pyxla.executable import Executable, TryCall
from pyxla.frontend.axes import Axes, declare, find_axes, require_processes
from pyxla.frontend.lowering import to_module
from pyxla.frontend.selection import Selection, positional_names, select
from pyxla.ir import Module
from pyxla.plugin import Program

if TYPE_CHECKING:
    from pyxla.frontend.jax_bridge import Lowered

Function = Callable[..., Any]
Positional = tuple[Any, ...]
Keywords = dict[str, Any]
Conversions = Sequence[tuple[int, Callable[[Any], Any]]]
"""The leaves that are not plain arrays of the program's dtype: each one's position, and what converts it."""

_MOST_SIGNATURES = 4096


@dataclass(frozen=True, slots=True)
class _Compiled:
    """The program for one abstract signature, and how its flat results become the function's."""

    settings: Hashable
    executable: Executable
    result_names: Sequence[str]
    program: Program
    try_call: TryCall
    conversions: Conversions
    unflatten: Callable[[Sequence[Any]], Any]


class JitFunction:
    """What `pyxla.jit` gives: call it as you would the `jax.jit` function, and get NumPy arrays back."""

    def __init__(self, fn: Function, static: Selection, donated: Selection, options: Keywords, axes: Axes) -> None:
        from pyxla.frontend import jax_bridge

        functools.update_wrapper(self, fn, updated=())
        self._jax = jax_bridge
        self._recipe = fn, static, donated, options, axes
        self._static, self._donated, self._options = static or None, donated, options
        traceable = functools.partial(
            jax_bridge.jit, static_argnums=tuple(static.numbers), static_argnames=tuple(static.names), keep_unused=True
        )
        # Under another trace, the function takes its axes from that one.
        self._traceable, self._axes = traceable(fn), axes
        self._outermost = traceable(jax_bridge.on_each_process(fn, axes)) if axes else self._traceable
        # A call looks up its leaves as they are, which is fast. A float64 array and a float32 one are then different
        # calls, though JAX may see one signature, and so they share a program through the second table.
        self._calls: dict[Hashable, tuple[Conversions, _Compiled]] = {}
        self._programs: dict[Hashable, _Compiled] = {}
        self._latest: tuple[Hashable, _Compiled | None] = None, None
        self._lock = forks.new_lock()

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        # This is the hot path: it calls no function written in Python but the program.
        jax = self._jax
        if keywords or self._static is not None:
            leaves, structure = self._flatten(positional, keywords)
        else:
            leaves, structure = jax.flatten(positional)
        latest_structure, latest = self._latest
        is_checked = jax.debug_nans.value or jax.debug_infs.value
        if latest and structure == latest_structure and latest.settings == jax.settings() and not is_checked:
            try:
                if (results := latest.try_call(tuple(leaves))) is not None:
                    return latest.unflatten(results)
            except MemoryError as error:
                raise OutOfMemoryError(f"{self!r} needs more memory than there is: {error}") from None
        describers = jax.describers
        call: Hashable
        try:
            call = (structure, *[describers[type(leaf)](leaf) for leaf in leaves])
            found = self._calls.get(call)
        except TypeError:
            call = found = None
        if found is None or found[1].settings != jax.settings():
            if jax.is_tracing():
                return self._traceable(*positional, **keywords)
            if jax.disable_jit.value:
                return jax.to_numpy(self._traceable(*positional, **keywords))
            if jax.no_execution.value:
                raise ExecutionError(f"{self!r} was called, and JAX's setting no_execution forbids that")
            found = self._prepare(positional, keywords)
            _remember(self._calls, call, found)
        conversions, compiled = found
        self._latest = (None, None) if conversions or compiled.conversions else (structure, compiled)
        try:
            for position, convert in conversions:
                leaves[position] = convert(leaves[position])
            results = compiled.program(*leaves)
        except OverflowError as error:
            raise ArgumentError(f"an argument of {self!r} does not fit its type: {error}") from None
        except MemoryError as error:
            raise OutOfMemoryError(f"{self!r} needs more memory than there is: {error}") from None
        if is_checked:
            self._check(results, compiled.result_names)
        if compiled.conversions:
            results = list(results)
            for position, convert in compiled.conversions:
                results[position] = convert(results[position])
        return compiled.unflatten(results)

    def lower(self, /, *positional: Any, **keywords: Any) -> Module:
        """The module whose parameters are the arguments' leaves. These may be `jax.ShapeDtypeStruct`s."""
        self._abstract_values(positional, keywords)
        return self._lower(self._outermost.trace(*positional, **keywords), positional, keywords)[0]

    def profile(self, /, *positional: Any, **keywords: Any) -> Any:
        """Time each kernel on these arguments, which are spared; `str` of the result is a table."""
        conversions, compiled = self._prepare(positional, keywords)
        leaves = self._flatten(positional, keywords)[0]
        for position, convert in conversions:
            leaves[position] = convert(leaves[position])
        return compiled.executable.profile(*leaves)

    def clear_cache(self) -> None:
        """Forget the compiled programs, so that the next call traces the function again."""
        with self._lock:
            self._traceable.clear_cache()
            self._outermost.clear_cache()
            self._latest = None, None
            self._calls.clear()
            self._programs.clear()

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorator leaves this object under the function's name, where pickle would not find the function.
        name = getattr(self, "__qualname__", "")
        return name if getattr(sys.modules.get(self.__module__), name, None) is self else (JitFunction, self._recipe)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"pyxla.jit({getattr(self, '__name__', 'function')})"

    def _flatten(self, positional: Positional, keywords: Keywords) -> tuple[list[Any], Hashable]:
        """The leaves of the arguments that are not static, and everything else about the call."""
        if (static := self._static) is None:
            leaves, tree = self._jax.flatten((positional, keywords))
            return leaves, (tree,)
        # A static argument leaves None in its place, which has no leaves. Its type counts, since 1 == 1.0 == True.
        values: list[Any] = []
        dynamic, count = list(positional), len(positional)
        for number in static.numbers:
            if -count <= number < count:
                values.append((number, type(positional[number]), positional[number]))
                dynamic[number] = None
        named: list[Any] = [(name, type(keywords[name]), keywords[name]) for name in static.names if name in keywords]
        if named:
            keywords = {name: value for name, value in keywords.items() if name not in static.names}
        leaves, tree = self._jax.flatten((dynamic, keywords))
        return leaves, (tree, *values, *named)

    def _abstract_values(self, positional: Positional, keywords: Keywords) -> tuple[list[Any], Hashable, list[Any]]:
        """As `_flatten`, and also each leaf's type to JAX; an ArgumentError for what JAX cannot take."""
        leaves, structure = self._flatten(positional, keywords)
        try:
            hash(structure)
        except TypeError as error:
            raise ArgumentError(f"the static arguments of {self!r} must be hashable: {error}") from None
        values = []
        for position, leaf in enumerate(leaves):
            try:
                values.append(self._jax.abstract_value(leaf))
            except OverflowError as error:
                raise ArgumentError(f"an argument of {self!r} does not fit its type: {error}") from None
            except (TypeError, ValueError):
                what = f"an array of {leaf.dtype.str}" if isinstance(leaf, np.ndarray) else f"a {type(leaf).__name__}"
                name = self._leaf_names(positional, keywords)[position]
                raise ArgumentError(
                    f"{name} of {self!r} is {what}, which JAX cannot trace; "
                    "pass an array or a number, or name the argument in static_argnums or static_argnames"
                ) from None
        return leaves, structure, values

    def _prepare(self, positional: Positional, keywords: Keywords) -> tuple[Conversions, _Compiled]:
        leaves, structure, values = self._abstract_values(positional, keywords)
        conversions = []
        for position, (leaf, value) in enumerate(zip(leaves, values, strict=True)):
            if type(leaf).__name__ == "ShapeDtypeStruct":
                raise ArgumentError(f"{self!r} cannot run on {leaf!r}, which has no data; `lower` takes those")
            if type(leaf) is not np.ndarray or leaf.dtype != value.dtype or not leaf.itemsize:
                conversions.append((position, self._jax.to_array(value.dtype)))
        signature = (structure, *[(each.shape, each.dtype, each.weak_type) for each in values], self._jax.settings())
        with self._lock:
            compiled = self._programs.get(signature) or self._compile(positional, keywords)
            _remember(self._programs, signature, compiled)
        return conversions, compiled

    def _compile(self, positional: Positional, keywords: Keywords) -> _Compiled:
        require_processes(self._axes, self._options["backend"])
        traced, options = self._outermost.trace(*positional, **keywords), self._options
        if options["backend"] == "cpu" and not self._jax.flushes_subnormals():
            options = {"flush_subnormals": False, **options}
        with paused_collector():  # not while the user's own code is traced
            module, lowered = self._lower(traced, positional, keywords)
            if unused := [alias.parameter for alias in module.aliases if alias.output is None]:
                names = ", ".join(map(self._leaf_names(positional, keywords).__getitem__, unused))
                message = f"Some donated buffers were not usable: no result of {self!r} can take {names}"
                warnings.warn(message, stacklevel=4)
            run = api.compile(module, donate_argnums=[alias.parameter for alias in module.aliases], **options)
        converters = enumerate(map(self._jax.from_array, lowered.result_dtypes))
        conversions = [(position, convert) for position, convert in converters if convert]
        settings, unflatten = self._jax.settings(), lowered.result_tree.unflatten
        return _Compiled(settings, run, module.result_names, run.call_flat, run.try_call, conversions, unflatten)

    def _check(self, results: Sequence[Any], names: Sequence[str]) -> None:
        """Raise as JAX does under `jax_debug_nans` and `jax_debug_infs`."""
        tests = [("nan", np.isnan, self._jax.debug_nans), ("inf", np.isinf, self._jax.debug_infs)]
        for number, result in enumerate(results):
            for value, test, setting in tests:
                if setting.value and test(result).any():
                    name = names[number] if names else f"result {number}"
                    raise FloatingPointError(
                        f"invalid value ({value}) encountered in {name} of {self!r}; "
                        "under jax.disable_jit(), JAX names the operation that made it"
                    )

    @paused_collector()
    def _lower(self, traced: Any, positional: Positional, keywords: Keywords) -> tuple[Module, Lowered]:
        lowered = self._jax.lower(traced)
        with forks.postponed():
            module = declare(to_module(lowered), self._axes)
        # JAX is told of no donation: it would drop those that it cannot use, and the report must explain them.
        return donate(module, self._donated_leaves(positional, keywords)), lowered

    def _dynamic_arguments(self, positional: Positional, keywords: Keywords) -> dict[int | str, Any]:
        """Those that are not static, by position or by name, in the order of their leaves."""
        static, count = self._static or Selection(frozenset(), frozenset()), len(positional)
        arguments: dict[int | str, Any] = {n: each for n, each in enumerate(positional) if not static.has(n, count)}
        return arguments | {name: keywords[name] for name in sorted(keywords.keys() - static.names)}

    def _donated_leaves(self, positional: Positional, keywords: Keywords) -> list[int]:
        if not (donated := self._donated):
            return []
        flags = [
            key in donated.names if isinstance(key, str) else donated.has(key, len(positional))
            for key, argument in self._dynamic_arguments(positional, keywords).items()
            for _ in self._jax.flatten(argument)[0]
        ]
        return [position for position, flag in enumerate(flags) if flag]

    def _leaf_names(self, positional: Positional, keywords: Keywords) -> list[str]:
        """Each leaf's pytree path, such as `model['bias']`."""
        names = positional_names(self._recipe[0])
        return [
            f"{key if isinstance(key, str) else names[key] if key < len(names) else f'args[{key}]'}{path}"
            for key, argument in self._dynamic_arguments(positional, keywords).items()
            for path in self._jax.leaf_paths(argument)
        ]


def _remember(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    if len(table) >= _MOST_SIGNATURES:
        table.clear()
    if key is not None:
        table[key] = value


@overload
def jit(fn: Function, **options: Any) -> JitFunction: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Function], JitFunction]: ...
def jit(
    fn: Function | None = None,
    *,
    static_argnums: int | Iterable[int] | None = (),
    static_argnames: str | Iterable[str] | None = (),
    donate_argnums: int | Iterable[int] | None = (),
    donate_argnames: str | Iterable[str] | None = (),
    axis_name: str | Mapping[str, int] | None = None,
    backend: str = "cpu",
    **backend_options: Any,
) -> JitFunction | Callable[[Function], JitFunction]:
    """Compile a JAX function, as `jax.jit` does, to run on a pyxla backend. With no `fn`, this gives a decorator."""

    def wrap(fn: Function) -> JitFunction:
        if not callable(fn):
            raise ArgumentError(f"pyxla.jit takes a function, not a {type(fn).__name__}")
        static = select(fn, "static", static_argnums, static_argnames)
        donated = select(fn, "donate", donate_argnums, donate_argnames)
        if both := static.numbers & donated.numbers or static.names & donated.names:
            raise ArgumentError(f"argument {next(iter(both))!r} cannot be both static and donated")
        axes = find_axes(axis_name, backend, backend_options)
        return JitFunction(fn, static, donated, {"backend": backend, **backend_options}, axes)

    return wrap if fn is None else wrap(fn)
