"""The compile cache: one file an entry, each with a checksum. It is disposable, so no fault in it is an error.

The checksum covers pyxla's own files too, so that editing one makes every entry stale, and a miss looks at none.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
import sys
import time
from pathlib import Path

_MOST_BYTES = 1 << 30
_MOST_ENTRIES = 4096
_ABANDONED_SECONDS = 3600
_OURS = re.compile(r"[0-9a-f]{64}\.pyxla(\.[0-9a-f]+\.new)?")
_CHECKSUM_BYTES = 32


def directory() -> Path:
    if named := os.environ.get("PYXLA_CACHE_DIR"):
        return Path(named)
    import platformdirs

    return platformdirs.user_cache_path("pyxla")


def read(key: str) -> bytes | None:
    path = directory() / f"{key}.pyxla"
    try:
        with open(path, "rb", opener=_without_waiting) as file:
            status = os.fstat(file.fileno())
            # An entry is code that will run, so it counts only if nobody else can have written it.
            if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return None
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if not content or checksum != _checksum(key, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content


def write(key: str, content: bytes) -> None:
    folder = directory()
    new = folder / f"{key}.pyxla.{os.urandom(8).hex()}.new"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines([_checksum(key, content), content])
        new.replace(folder / f"{key}.pyxla")
        # Looking at every entry takes a while, so only one write in sixteen does, and every large one.
        if key.startswith("0") or len(content) > _MOST_BYTES // 1024:
            trim(folder)
    except OSError:
        with contextlib.suppress(OSError):
            new.unlink()


def trim(folder: Path, most_bytes: int = _MOST_BYTES, most_entries: int = _MOST_ENTRIES) -> None:
    """Delete the entries that were used longest ago, and what a killed process left half-written."""
    entries = [each for each in os.scandir(folder) if _OURS.fullmatch(each.name)]
    total = 0
    for count, entry in enumerate(sorted(entries, key=lambda each: -each.stat().st_mtime), 1):
        status = entry.stat()
        total += status.st_size
        abandoned = entry.name.endswith(".new") and status.st_mtime < time.time() - _ABANDONED_SECONDS
        if abandoned or total > most_bytes or count > most_entries:
            Path(entry).unlink(missing_ok=True)


@functools.cache
def file_versions(*packages: str) -> bytes:
    """A digest of the names, sizes and times of these packages' files."""
    found = []
    folders = [folder for package in packages for folder in sys.modules[package].__path__]
    for folder in folders:  # which grows on the way
        for entry in os.scandir(folder):
            if entry.name.endswith((".py", ".h", ".c")):
                status = entry.stat()
                found.append(f"{entry.name} {status.st_size} {status.st_mtime_ns}")
            elif entry.name != "__pycache__" and entry.is_dir():
                folders.append(entry.path)
    return hashlib.sha256(os.fsencode("/".join(sorted(found)))).digest()


def own_versions() -> bytes:
    return file_versions("pyxla", "pyxla_cpu")


def _without_waiting(path: str, flags: int) -> int:
    """A named pipe in the place of an entry would wait for a writer."""
    return os.open(path, flags | os.O_NONBLOCK)


def _checksum(key: str, content: bytes) -> bytes:
    digest = hashlib.sha256(own_versions() + key.encode())
    digest.update(content)
    return digest.digest()
