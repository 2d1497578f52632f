"""Export: the `cpu` backend's folder, with entry points that take an MPI_Comm."""

from __future__ import annotations

import hashlib
import textwrap
from pathlib import Path
from typing import Any

from pyxla import ArgumentError, Module
from pyxla.provisional import MAX_DEVICES
from pyxla_cpu.build.fingerprint import meaning
from pyxla_cpu.export import Context, export_module
from pyxla_mpi.calls import RUNTIME
from pyxla_mpi.combining import combine_all_reduces
from pyxla_mpi.grid import Groups
from pyxla_mpi.lowering import Lowered, lower_collectives


def export_for_mpi(module: Module, directory: Path, ranks: int | None, *, name: str, **options: Any) -> None:
    """`options` are those of the `cpu` backend."""
    if ranks is not None and not (isinstance(ranks, int) and 1 <= ranks <= MAX_DEVICES):
        raise ArgumentError(f"ranks must be an integer from 1 to {MAX_DEVICES}, or None, not {ranks!r}")
    lowered = lower_collectives(module, ranks)
    context = Context(
        type="MPI_Comm",
        name="comm",
        description=(
            f"{lowered.size} rank(s), which all make this call, each with its own arena and arrays, and one call at a "
            "time. The first call on it makes the communicators that the program needs; they are the only thing "
            "allocated, and last until it is freed."
        ),
        include="<mpi.h>",
        enter=_constants(lowered, name) + (RUNTIME / "enter.h").read_text(encoding="utf-8"),
        statuses=(
            ("other_program", "Some rank called another program. All ranks return this."),
            ("wrong_size", f"`comm` does not have {lowered.size} rank(s). All ranks return this."),
            ("failed", "MPI failed. After any status but 0 and the two above, others may be waiting: call MPI_Abort."),
        ),
        example_value="MPI_COMM_WORLD",
        example_start="MPI_Init(NULL, NULL);",
        example_end="if (status == 0) MPI_Finalize(); /* a rank that exits without it ends the whole job */",
        compiler="mpicc",
        cmake_package="MPI",
        cmake_target="MPI::MPI_C",
    )
    passes = {"combine_all_reduces": combine_all_reduces}
    export_module(lowered.module, directory, name=name, context=context, passes=passes, **options)


def _constants(lowered: Lowered, name: str) -> str:
    """What runtime/enter.h needs to know of the program."""
    key = hashlib.sha256(repr((meaning(lowered.module), lowered.groupings)).encode()).hexdigest()[:14]
    lines = [
        f"#define PYXLA_MPI_KEY INT64_C(0x{key})",
        *(f"#define PYXLA_MPI_{word} {name.upper()}_{word}" for word in ("OTHER_PROGRAM", "WRONG_SIZE", "FAILED")),
        f"enum {{ PYXLA_MPI_RANKS = {lowered.size}, PYXLA_MPI_GROUPINGS = {len(lowered.groupings)} }};",
        "",
        "/* For each way of grouping the ranks: each rank's group, and its place in it. */",
        "static const int pyxla_mpi_seats[PYXLA_MPI_GROUPINGS][PYXLA_MPI_RANKS][2] = {",
        *(
            textwrap.fill(_seats(each), 120, initial_indent=" " * 4, subsequent_indent=" " * 5)
            for each in lowered.groupings
        ),
        "};",
    ]
    return "\n".join(lines) + "\n\n"


def _seats(groups: Groups) -> str:
    seats = {rank: f"{{{number},{place}}}" for number, group in enumerate(groups) for place, rank in enumerate(group)}
    return f"{{{', '.join(seats[rank] for rank in sorted(seats))}}},"
