"""Asks for the memory of large arrays early, where the processor would not foresee it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyxla.provisional import Array, Index, Load, Machine, Nest, Var, extents, flatten, volume
from pyxla_cpu.schedule.costs import arithmetic_cost


def fetch_next_task(nests: Sequence[Nest], task: Var, machine: Machine) -> list[Nest]:
    """The nests, of which those with the most to compute now also fetch the next task's rows of large arrays.

    Left alone, a task first waits for its rows, then computes in cache, and then waits for the places of its results.
    """
    result = list(nests)
    # How much computing each nest has, to hide a fetch behind, for the memory that it waits for itself.
    spare = {
        number: (arithmetic_cost(nest.outer, machine) + 1) / (1 + 3 * len(_streams([nest], task, machine)))
        for number, nest in enumerate(nests)
        if not nest.reduction
    }
    for array in _streams(nests, task, machine):
        run = array.size // task.extent
        if hosts := [number for number in spare if volume(nests[number].variables) == run]:
            host = max(hosts, key=lambda number: spare[number] / (len(result[number].ahead) + 1))
            variables = nests[host].variables
            point = flatten([*map(Index.of, variables)], extents(variables))
            ahead = Load(array, point + (Index.of(task) + 1) * run)
            result[host] = replace(result[host], ahead=(*result[host].ahead, ahead))
    return result


def _streams(nests: Sequence[Nest], task: Var, machine: Machine) -> list[Array]:
    """The arrays that are probably not in cache, of which each task reads or writes a run that would stay there."""
    places = [(store.array, store.offset) for nest in nests for store in nest.stores]
    places += [(each.array, each.index) for nest in nests for each in nest.outer + nest.inner if isinstance(each, Load)]
    runs = dict.fromkeys(array for array, offset in places if offset.stride(task) == array.size / task.extent)
    return [x for x in runs if machine.resident_bytes <= x.byte_size <= 2 * machine.l1_bytes * task.extent]
