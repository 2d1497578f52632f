"""Jobs that people run with JAX on a CPU, in three classes: one module a class.

A workload is a function of a seed that returns `(fn, args)`. `fn` is the same for every seed, and
all data reaches it through `args`, a tuple of pytrees of NumPy arrays.

Tolerance: every float result must satisfy `|got - want| <= tolerance * (|want| + mean |want|)`,
the mean taken over its array; integer results must be equal. That leaves room for fused
multiply-adds, reordered sums and vector math good to a few ulps, and none for a narrower float.
No workload is chaotic, and none lets rounding decide a branch.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

CLASSES = ("loops", "arrays", "networks")
FURTHER_CLASSES = ("further_loops", "further_arrays", "further_networks")
LIBRARY_CLASSES = (
    "bayes",
    "odes",
    "solvers",
    "robotics",
    "physics",
    "estimation",
    "learning",
)  # see ../requirements.txt

Tree = Any
Case = tuple[Callable[..., Tree], tuple[Tree, ...]]
Build = Callable[[int], Case]


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    build: Build
    x64: bool  # `fn` must be traced with jax_enable_x64 on

    @property
    def tolerance(self) -> float:
        return 1e-9 if self.x64 else 1e-4


_registry: dict[str, Workload] = {}


def workload(*, x64: bool = False) -> Callable[[Build], Build]:
    """Register a workload under its function's name, in its module's class."""

    def register(build: Build) -> Build:
        kind = build.__module__.rpartition(".")[2]
        _registry[build.__name__] = Workload(build.__name__, kind, build, x64)
        return build

    return register


def load(classes: tuple[str, ...] = CLASSES) -> dict[str, Workload]:
    """Every workload of these classes by name."""
    for kind in classes:
        importlib.import_module(f".{kind}", __name__)
    return {name: each for kind in classes for name, each in _registry.items() if each.kind == kind}


class Data:
    """Seeded arrays of one float type, the same under every NumPy version."""

    def __init__(self, seed: int, dtype: type = np.float32) -> None:
        self.rng = np.random.RandomState(seed)
        self.dtype = dtype

    def array(self, values: Any) -> np.ndarray:
        return np.array(values, self.dtype, order="C")

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return self.array(self.rng.normal(0.0, scale, shape))

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        return self.array(self.rng.uniform(low, high, shape))

    def integers(self, *shape: int, below: int) -> np.ndarray:
        return self.rng.randint(0, below, shape, np.int32)

    def key(self) -> np.ndarray:
        """A raw key for `jax.random`."""
        return self.rng.randint(0, 2**32, 2, np.uint32)

    def weights(self, *shape: int) -> np.ndarray:
        """Weights that keep unit variance; the last axis is the output."""
        return self.normal(*shape, scale=float(np.prod(shape[:-1])) ** -0.5)

    def layer(self, *shape: int) -> dict[str, np.ndarray]:
        return {"w": self.weights(*shape), "b": self.normal(shape[-1], scale=0.1)}

    def norm(self, width: int) -> dict[str, np.ndarray]:
        return {
            "scale": self.uniform(width, low=0.5, high=1.5),
            "shift": self.normal(width, scale=0.1),
        }

    def on_grid(self, values: np.ndarray, bits: int) -> np.ndarray:
        """Round to multiples of `2**-bits`, so that short sums are exact in any order."""
        return self.array(np.round(values * 2**bits) / 2**bits)


def raw_key(rng: np.random.RandomState) -> np.ndarray:
    """An untyped key for `jax.random`."""
    return rng.randint(0, 2**32, 2, np.uint32)


def normal32(rng: np.random.RandomState, *shape: int, scale: float = 1.0) -> np.ndarray:
    return rng.normal(0.0, scale, shape).astype(np.float32)


def weights_like(rng: np.random.RandomState, leaves: list) -> list[np.ndarray]:
    """Seeded float32 weights in the shapes of a library's own parameters."""
    return [normal32(rng, *leaf.shape, scale=max(*leaf.shape, 100) ** -0.5) for leaf in leaves]
