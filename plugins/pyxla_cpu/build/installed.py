"""Compiles the common routines for this machine when pyxla is installed, so that no program waits for them.

    python -m pyxla_cpu.build.installed

An object file is named by its source and flags. So one that is stale, or is for another machine, is never found.
"""

from __future__ import annotations

import contextlib
import os
import tempfile

from pyxla.provisional import common_routines, system
from pyxla_cpu.build.sources import routine_source, shared_source
from pyxla_cpu.build.toolchain import INSTALLED_ROUTINES, Build, find_compiler
from pyxla_cpu.codegen.library import slow_paths, standalone
from pyxla_cpu.schedule.matmul.routines import matmul_routines
from pyxla_cpu.schedule.plain import plain_routines
from pyxla_cpu.schedule.width import widths
from pyxla_cpu.targets import native_target


def install() -> None:
    if os.environ.get("CC"):  # its objects, perhaps with a sanitizer, would later pass for the system compiler's
        return
    compiler, targets = find_compiler(), widths(native_target())
    sources = [
        routine_source(name, {text: text for text in texts}, compiler, each)
        for each in targets
        for name, texts in common_routines()
    ]
    for each in targets:
        texts = [routine.text for routine in matmul_routines(each) + plain_routines(each)]
        sources += [shared_source(x, compiler, each) for x in (*texts, *map(standalone, slow_paths(each.vector_bytes)))]
    with contextlib.closing(Build(compiler, system.available_cores())) as build:
        for source in sources:
            build.compile(source)
        objects = {f"{source.digest}.o": content for source, content in zip(sources, build.objects(), strict=True)}
    INSTALLED_ROUTINES.mkdir(exist_ok=True)
    for name, content in objects.items():
        (new := INSTALLED_ROUTINES / f"{os.getpid()}.new").write_bytes(content)
        new.replace(INSTALLED_ROUTINES / name)
    for stale in {*INSTALLED_ROUTINES.glob("*.o")} - {INSTALLED_ROUTINES / name for name in objects}:
        stale.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["PYXLA_CACHE_DIR"]:  # the user's cache needs no copy
        install()
