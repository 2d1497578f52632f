"""What a reader must know before trusting the figures."""

from __future__ import annotations

from collections.abc import Iterator

from pyxla.memory.report.census import Census
from pyxla.memory.report.devices import accelerator, offloaded
from pyxla.memory.report.units import spell_bytes


def notes(census: Census) -> Iterator[str]:
    module = census.original
    if sum(len(each.instructions) for each in module.unused) > sum(
        len(each.instructions) for each in module.computations
    ):
        yield (
            f"These figures are for %{module.entry.name} alone, which leaves out {len(module.unused)} of the file's "
            f"{len(module.unused) + len(module.computations)} computations. If the file is only part of a dump, "
            "they are not the program's."
        )
    device = accelerator(module)
    if device and census.optimized:
        yield (
            f"This module seems to be made for {device}. The figures are what pyxla would need to run it on a CPU, "
            "with its own fusions, layouts and order, and not what XLA allocates on the device. For the device's "
            "arrays, plan the after_optimizations dump as it is written."
        )
    elif device:
        yield (
            f"This module seems to be made for {device}. The figures are for the arrays that it lists, in its order "
            "and layouts, as pyxla would place them. They are not XLA's allocation, and leave out the libraries' "
            "workspace, the runtime's own memory and the device's alignment."
        )
    if on_host := offloaded(census.makers_module):
        usage = census.usages[0]
        moved = sum(array.bytes for array in usage.at_peak if array.maker in on_host)
        share = f"Up to {spell_bytes(moved)} of the peak is in such arrays" if moved else "None is alive at the peak"
        yield f"The program moves arrays to the host, which are counted here as if they stayed on the device. {share}."
