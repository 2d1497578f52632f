"""The conformance test for backends: small programs, with the interpreter as the oracle.

For example:

    @pytest.mark.parametrize("case", pyxla.testing.CASES)
    def test_conformance(case):
        pyxla.testing.check_backend("mine", case)
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from pyxla import api, formats
from pyxla.arguments import Array
from pyxla.errors import ArgumentError
from pyxla.executable import Executable, leaves_of, nest
from pyxla.ir import ElementType, Module, Shape

__all__ = ["CASES", "check_backend"]

_TEXT = Path(__file__).with_name("programs.hlo").read_text(encoding="utf-8")
_PROGRAMS = {found[1]: found[0] for found in re.finditer(r"(?ms)^HloModule (\w+).*?(?=^HloModule |\Z)", _TEXT)}
_EXTREME_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, 300.5, 5e9, -5e9)
_TOLERANCES = {ElementType.F64: 1e-12, ElementType.F32: 2e-5, ElementType.F16: 2e-3}
_COARSEST_TOLERANCE = 2e-2

CASES: tuple[str, ...] = tuple(_PROGRAMS)
"""The names of the programs. Later versions may add to them."""


def check_backend(backend: str, case: str, **backend_options: Any) -> None:
    """Raise an AssertionError if the backend runs one of `CASES` wrongly, or breaks a rule on arguments and results.

    A backend that refuses the program with an `UnsupportedError` is within the rules; that error reaches the caller.
    """
    if case not in _PROGRAMS:
        raise ArgumentError(f"there is no case named {case!r}; pyxla.testing.CASES lists them")
    module = formats.parse(_PROGRAMS[case])
    oracle = api.compile(module, backend="interpreter")
    rounds = [_arguments(module, seed) for seed in range(4)]
    expected = [_call(oracle, module, arguments) for arguments in rounds]
    run = api.compile(module, backend=backend, **backend_options)

    given = [[each.copy() for each in arguments] for arguments in rounds]
    results = [_call(run, module, arguments) for arguments in given]
    for found, wanted in zip(results, expected, strict=True):  # after all the calls, which must not touch them
        _compare(case, "plain arguments", found, wanted)
    for before, after in zip(itertools.chain(*rounds), itertools.chain(*given), strict=True):
        _require(before.tobytes() == after.tobytes(), f"{case}: an argument that was not donated has changed")
    for first, second in itertools.combinations([*given[0], *results[0], *results[1]], 2):
        _require(not np.shares_memory(first, second), f"{case}: a result shares memory with another array")

    _compare(case, "strided, read-only arguments", _call(run, module, list(map(_strided, rounds[0]))), expected[0])
    with ThreadPoolExecutor(len(rounds)) as pool:
        for found, wanted in zip(pool.map(lambda each: _call(run, module, each), rounds), expected, strict=True):
            _compare(case, "calls from several threads", found, wanted)

    everything = range(len(module.entry.parameters))
    donating = api.compile(module, donate_argnums=everything, backend=backend, **backend_options)
    _compare(case, "donated arguments", _call(donating, module, given[0]), expected[0])


def _call(run: Executable, module: Module, leaves: Sequence[Array]) -> list[Array]:
    remaining = iter(leaves)
    return list(leaves_of(run(*[nest(each.shape, remaining) for each in module.entry.parameters])))


def _arguments(module: Module, seed: int) -> list[Array]:
    random, is_extreme = np.random.default_rng(seed), module.name.startswith("extreme_")
    shapes = [leaf for each in module.entry.parameters for _, leaf in each.shape.leaves()]
    return [_array(shape, random, is_extreme) for shape in shapes]


def _array(shape: Shape, random: np.random.Generator, is_extreme: bool) -> Array:
    kind, size = shape.element_type, shape.dimensions
    values: Any
    if kind is ElementType.PRED:
        values = random.random(size) < 0.5
    elif kind.is_integer and is_extreme:
        limits = np.iinfo(kind.dtype)
        values = random.choice([limits.min, limits.max, -1, 0, 1, 7, kind.bits - 1, kind.bits, 100], size)
    elif kind.is_integer:
        values = random.integers(-3, 9, size)  # As indices, some of these are out of bounds.
    elif is_extreme:
        values = random.choice(_EXTREME_FLOATS, size)
    else:
        values = random.normal(size=size) + (1j * random.normal(size=size) if kind.is_complex else 0)
    return np.asarray(values).astype(kind.dtype)


def _strided(array: Array) -> Array:
    view = np.stack([np.zeros_like(array), array], axis=-1)[..., 1]
    view.flags.writeable = False
    return view


def _compare(case: str, situation: str, results: Sequence[Array], expected: Sequence[Array]) -> None:
    for number, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        what = f"{case}, with {situation}: result {number}"
        _require(isinstance(found, np.ndarray), f"{what} is a {type(found).__name__}, not a NumPy array")
        _require(
            (found.dtype, found.shape) == (wanted.dtype, wanted.shape),
            f"{what} is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}",
        )
        kind = ElementType.of(wanted.dtype)
        if not (kind.is_float or kind.is_complex):
            np.testing.assert_array_equal(found, wanted, err_msg=what)
            continue
        tolerance = _TOLERANCES.get(kind.real_type, _COARSEST_TOLERANCE)
        found, wanted = (each.astype(np.complex128 if kind.is_complex else np.float64) for each in (found, wanted))
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=what)
        if case.startswith("extreme_"):
            zeros = wanted == 0
            _require(np.array_equal(np.signbit(found[zeros]), np.signbit(wanted[zeros])), f"{what} has a wrong zero")


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)
