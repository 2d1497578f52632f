"""The arrays of a command line: read from NumPy's files, made up at random, and saved."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyxla import native
from pyxla.arguments import Array, Signature
from pyxla.cli.files import writing
from pyxla.errors import ArgumentError
from pyxla.ir import Shape


class Input(NamedTuple):
    """An array for the argument `name`, or for the next one if that is None."""

    name: str | None
    array: Array


def read_inputs(specifications: Sequence[str]) -> list[Input]:
    """The arrays in files given as `a.npy`, `NAME=a.npy` or `all.npz`."""
    inputs = []
    for text in specifications:
        name, _, path = ("", "", text) if Path(text).exists() else text.rpartition("=")
        contents = _read(Path(path))
        if not isinstance(contents, dict):
            inputs.append(Input(name or None, contents))
        elif name:
            raise ArgumentError(f"{path} is an archive of arrays, so it cannot be the one argument {name}")
        else:
            numbered = sorted((key for key in contents if re.fullmatch(r"arr_\d+", key)), key=lambda key: int(key[4:]))
            inputs += [Input(None, contents.pop(key)) for key in numbered]
            inputs += map(Input._make, contents.items())
    return inputs


def read_archive(path: Path) -> dict[str, Array]:
    """The arrays of a .npz file, by name."""
    contents = _read(path)
    if not isinstance(contents, dict):
        raise ArgumentError(f"{path} must be a .npz file of named arrays")
    return contents


def _read(path: Path) -> Array | dict[str, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {key: np.asarray(loaded[key]) for key in loaded}
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ArgumentError(f"{path} is not a whole .npy or .npz file of numbers") from error


def match(given: Sequence[Input], signature: Signature, *, narrow: bool) -> list[Array]:
    """One array for each leaf of the parameters. With `narrow`, 64-bit arrays are converted as JAX would."""
    named = {each.name: each.array for each in given if each.name is not None}
    unnamed = [each.array for each in given if each.name is None]
    wanted = [
        (name + "".join(f"[{i}]" for i in path), leaf)
        for name, shape in zip(signature.names, signature.shapes, strict=True)
        for path, leaf in shape.leaves()
    ]
    if unknown := sorted(named.keys() - {name for name, _ in wanted}):
        raise ArgumentError(f"{signature} has no argument named {unknown[0]!r}")
    count = sum(leaf.is_array for _, leaf in wanted)
    if len(given) != count or len(named) + len(unnamed) != count:
        raise ArgumentError(f"{signature} takes {count} arrays, each once, not {len(given)}: use --input or --random")
    rest = iter(unnamed)
    return [
        _retyped(named[name] if name in named else next(rest), leaf, narrow) if leaf.is_array else np.zeros(0, bool)
        for name, leaf in wanted
    ]


def _retyped(array: Array, shape: Shape, narrow: bool) -> Array:
    dtype = shape.element_type.dtype
    if array.dtype.kind == "V" and array.dtype.names is None and array.itemsize == dtype.itemsize:
        return array.view(dtype)
    return array.astype(dtype, copy=False) if narrow and array.dtype.kind == dtype.kind else array


def random_leaves(signature: Signature) -> list[Array]:
    """Seeded arrays: floats in [0, 1), and integers that are 0 or 1, so that they serve as indices too."""
    random, leaves = np.random.default_rng(0), []
    for _, leaf in Shape.tuple(signature.shapes).leaves():
        native.require_memory(leaf.byte_size + 4 * leaf.size, f"a random {leaf}")
        values = np.asarray(random.random(leaf.dimensions, np.float32))
        is_continuous = leaf.element_type.is_float or leaf.element_type.is_complex
        leaves.append(np.asarray(values if is_continuous else values < 0.5).astype(leaf.element_type.dtype))
    return leaves


def save(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write a .npz file. A type that the format lacks, such as bf16, is stored as raw bytes of its width."""
    # np.savez takes names as keywords, and a variable may well be called `file`.
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            is_numpy_type = array.dtype.type.__module__ == "numpy"
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array if is_numpy_type else array.view(f"V{array.itemsize}"), allow_pickle=False)
