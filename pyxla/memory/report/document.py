"""The report as plain data, for JSON. Keys may be added; any other change must raise the version."""

from __future__ import annotations

from typing import Any

from pyxla.memory.report.census import Array, Census, Usage
from pyxla.memory.report.notes import notes

FORMAT_VERSION = 1


def as_document(census: Census) -> dict[str, Any]:
    default, *others = census.usages
    return {
        "format_version": FORMAT_VERSION,
        "module": census.name,
        "optimized": census.optimized,
        **({"notes": found} if (found := list(notes(census))) else {}),
        **_usage(census, default),
        "other_memory_spaces": [_usage(census, usage) for usage in others],
        "donations": donations(census),
    }


def donations(census: Census) -> list[dict[str, Any]]:
    return [each._asdict() | {"shape": str(each.shape), "bytes": each.shape.byte_size} for each in census.donations]


def totals(usage: Usage) -> dict[str, int]:
    return {
        "memory_space": usage.memory_space,
        "argument_bytes": usage.argument_bytes,
        "output_bytes": usage.result_bytes,
        "alias_bytes": usage.alias_bytes,
        "temp_bytes": usage.arena.size,
        "temp_lower_bound_bytes": usage.arena.lower_bound,
        "scratch_bytes": usage.scratch_bytes,
        "total_bytes": usage.total_bytes,
        "constant_bytes": usage.constant_bytes,
        "peak_bytes": usage.peak_bytes,
    }


def _usage(census: Census, usage: Usage) -> dict[str, Any]:
    return {
        **totals(usage),
        "peak_instruction": census.points[usage.peak_point]._asdict() if usage.peak_point else None,
        "by_source": [share._asdict() for share in usage.by_origin],
        "at_peak": [_array(array) for array in usage.at_peak],
    }


def _array(array: Array) -> dict[str, Any]:
    return {
        "name": array.name,
        "shape": str(array.shape),
        "bytes": array.bytes,
        "padding_bytes": array.padding_bytes,
        "kind": array.kind,
        "source": array.source,
        "operation": array.operation or None,
        "argument": array.argument,
        **({"intermediate": True} if array.is_intermediate else {}),
    }
