"""Running a module over flat leaves on a backend or on XLA, and comparing the results."""

import ctypes
import mmap

import numpy as np

import pyxla
from pyxla.executable import leaves_of, nest
from pyxla_cpu.targets import runnable_targets

SMALL = 8
"""No argument, nor part of a complex one, is larger in magnitude."""


def random_array(shape, rng):
    kind = shape.element_type
    values = rng.integers(0 if kind.is_unsigned else -SMALL, SMALL, shape.dimensions)
    if kind.is_complex:
        values = values + 1j * rng.integers(-SMALL, SMALL, shape.dimensions)
    return np.array(values >= 0 if kind.dtype == bool else values).astype(kind.dtype)


def with_fractions(arguments, seed):
    """The arguments with floats that make sums and products round."""
    rng = np.random.default_rng(seed)
    return [np.array(x + rng.random(x.shape), x.dtype) if x.dtype.kind == "f" else x for x in arguments]


def random_arguments(module, seed):
    """Small whole numbers for each leaf of the parameters."""
    rng = np.random.default_rng(seed)
    return [random_array(leaf, rng) for each in module.entry.parameters for _, leaf in each.shape.leaves()]


def fenced(array):
    """A copy that ends where a page without access begins, so that a read past its end is a crash."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = np.ndarray(array.shape, array.dtype, pages[:size], size - array.nbytes)
    copy[...] = array
    return copy


def run_on(backend, module, arguments, copy=np.copy, **options):
    """The result's leaves. What the module lists in its aliases is donated, and nothing else may change."""
    donated = sorted({alias.parameter for alias in module.aliases})
    run = pyxla.compile(module, backend=backend, donate_argnums=donated, **options)
    copies = [copy(each) for each in arguments]
    remaining = iter(copies)
    results = list(leaves_of(run(*[nest(each.shape, remaining) for each in module.entry.parameters])))
    owners = [number for number, each in enumerate(module.entry.parameters) for _ in each.shape.leaves()]
    for number, before, after in zip(owners, arguments, copies, strict=True):
        assert number in donated or before.tobytes() == after.tobytes(), f"argument {number} was overwritten"
    return results


def random_options(seed):
    """A target and a thread count. The machine's own target, which most people run, comes up most often."""
    rng = np.random.default_rng(seed)
    targets = ["native"] * 3 + [each.name for each in runnable_targets()]
    return {"target": str(rng.choice(targets)), "threads": int(rng.choice([1, 2, 2, 3, 7]))}


def run_on_xla(module, arguments):
    """What XLA makes of the module's printed text. Its parameters must be arrays."""
    import jax
    from jax.extend.backend import get_backend
    from jaxlib import _hlo, _jax, xla_client

    proto = _hlo.hlo_module_from_text(module.to_text()).as_serialized_hlo_module_proto()
    program = _jax.mlir.hlo_to_stablehlo(proto)
    backend = get_backend("cpu")
    with jax.enable_x64():
        executable = backend.compile_and_load(program, backend.devices()[:1], xla_client.CompileOptions())
        return [np.asarray(each) for each in executable.execute([jax.device_put(each) for each in arguments])]


def assert_same(found, expected, tolerance=0.0):
    assert len(found) == len(expected), f"{len(found)} results, not {len(expected)}"
    for number, (got, want) in enumerate(zip(found, expected, strict=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"result {number} is {got.dtype}{got.shape}"
        if tolerance and want.dtype.kind in "fc":
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=f"result {number}")
            continue
        both_nan = (got != got) & (want != want)
        wrong = np.argwhere(np.atleast_1d((got != want) & ~both_nan))
        if wrong.size:
            first = tuple(wrong[0].tolist())[: want.ndim]
            raise AssertionError(
                f"result {number} differs in {len(wrong)} of {want.size} elements; "
                f"at {first} it is {got[first]}, not {want[first]}"
            )
