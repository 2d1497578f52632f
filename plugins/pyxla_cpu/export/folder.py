"""Writes an export into a folder: all of it or nothing, and never over anything that pyxla did not write.

The folder's manifest has the hash of each file written. A file that still has its hash may be replaced or, once it is
no longer needed, removed. Several models may share a folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyxla import ArgumentError
from pyxla_cpu.export.building import Recipe, build_files

Content = str | Sequence[memoryview]

MANIFEST = ".pyxla-export.json"
_FORMAT_VERSION = 1
_SHARED = ""  # the owner of the files that serve all the models
_OWN_FILE = re.compile(r"(example/)?\w[\w.]*")


class Folder:
    """Made before the work of an export, so that an unfit folder is refused at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._recipes: dict[str, Recipe] = {}
        self._hashes: dict[str, dict[str, str]] = {}  # by owner, then by file
        try:
            nearest = next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
            if not nearest.is_dir():
                raise self._refusal(f"{nearest} is not a folder")
            if (path / MANIFEST).exists():
                self._read_manifest()
        except (OSError, ValueError) as error:
            raise self._refusal(getattr(error, "strerror", None) or error) from error

    def _read_manifest(self) -> None:
        content = (self._path / MANIFEST).read_bytes()
        try:
            manifest = json.loads(content)
            if manifest["format_version"] != _FORMAT_VERSION:
                raise self._refusal(f"its {MANIFEST} is of another version of pyxla; choose another folder")
            for name, recipe in manifest["recipes"].items():
                if (self._path / f"{name}.c").exists():  # else the user has removed that model
                    self._recipes[name] = Recipe(name, str(recipe["make"]), str(recipe["cmake"]))
            for owner, hashes in manifest["sha256"].items():
                self._hashes[owner] = {file: each for file, each in hashes.items() if _OWN_FILE.fullmatch(file)}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._refusal(f"its {MANIFEST} is damaged; delete that file, or choose another folder") from None

    def write(self, recipe: Recipe, files: Mapping[str, Content]) -> None:
        recipes = [each for _, each in sorted((self._recipes | {recipe.name: recipe}).items())]
        owned: dict[str, Mapping[str, Content]] = {_SHARED: build_files(recipes), recipe.name: files}
        hashes = {owner: {file: content_hash(each) for file, each in group.items()} for owner, group in owned.items()}
        manifest = {
            "format_version": _FORMAT_VERSION,
            "recipes": {each.name: {"make": each.make, "cmake": each.cmake} for each in recipes},
            "sha256": self._hashes | hashes,
        }
        old = self._hashes.get(_SHARED, {}) | self._hashes.get(recipe.name, {})
        new = hashes[_SHARED] | hashes[recipe.name]
        try:
            present = {file: self._present_hash(file) for file in old | new}
            if taken := [file for file in new if present[file] not in (None, old.get(file), new[file])]:
                raise self._refusal(
                    f"that would overwrite {', '.join(taken)}, which pyxla did not write for this model, or which "
                    "changed since; move what you want to keep and delete the rest, or choose another folder"
                )
            changed = {file: x for group in owned.values() for file, x in group.items() if present[file] != new[file]}
            stale = [file for file in old if file not in new and present[file] == old[file]]
            _replace(self._path, {**changed, MANIFEST: json.dumps(manifest, indent=1, sort_keys=True) + "\n"}, stale)
        except OSError as error:
            raise self._refusal(error.strerror or error) from error

    def _present_hash(self, file: str) -> str | None:
        """None if nothing has that name, and no hash at all if what has it is no plain file."""
        path = self._path / file
        if not os.path.lexists(path):
            return None
        if path.is_symlink() or not path.is_file():
            return ""
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def _refusal(self, cause: object) -> ArgumentError:
        return ArgumentError(f"cannot export to {self._path}: {cause}")


def _chunks(content: Content) -> Sequence[bytes | memoryview]:
    return [content.encode()] if isinstance(content, str) else content


def content_hash(content: Content) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(content):
        digest.update(chunk)
    return digest.hexdigest()


def _replace(folder: Path, files: Mapping[str, Content], stale: Sequence[str]) -> None:
    """Write the files aside, then swap them in. Each step has its undoing, which any failure sets off."""
    with contextlib.ExitStack() as undo:
        _make_folders(folder, undo)
        aside = Path(tempfile.mkdtemp(prefix=".pyxla-", dir=folder))
        undo.callback(shutil.rmtree, aside)
        for number, content in enumerate(files.values()):
            with (aside / f"new{number}").open("wb") as stream:
                stream.writelines(_chunks(content))
        for number, file in enumerate([*files, *stale]):
            path = folder / file
            _make_folders(path.parent, undo)
            if path.exists():
                old = path.rename(aside / f"old{number}")
                undo.callback(old.replace, path)
            if file in files:
                (aside / f"new{number}").rename(path)
                undo.callback(path.unlink)
        undo.pop_all()
    shutil.rmtree(aside)


def _make_folders(folder: Path, undo: contextlib.ExitStack) -> None:
    for each in [*reversed(folder.parents), folder]:
        if not each.is_dir():
            each.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, each)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
