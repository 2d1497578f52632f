"""Speed ratios as a bar chart in SVG, on a logarithmic scale."""

import math
from collections.abc import Mapping
from html import escape

_LEFT, _TOP, _ROW, _OCTAVE = 200, 46, 17, 78
_TICKS = (0.5, 1, 2, 4, 8, 16, 32, 64)
_COLOURS = ("#2f6fb3", "#2c8c6b", "#b8702a")


def chart(classes: Mapping[str, Mapping[str, float]]) -> str:
    """`classes` has, for each class of workloads, the ratio of each."""

    def x(ratio: float) -> int:
        return round(_LEFT + _OCTAVE * math.log2(min(max(ratio, _TICKS[0]), _TICKS[-1]) / _TICKS[0]))

    marks, y = [], _TOP
    for number, (kind, ratios) in enumerate(classes.items()):
        colour = _COLOURS[number % len(_COLOURS)]
        marks.append(f'<text x="8" y="{y + 12}" font-weight="bold" fill="{colour}">{escape(kind)}</text>')
        for name, ratio in sorted(ratios.items(), key=lambda pair: -pair[1]):
            left, right = sorted((x(1), x(ratio)))
            marks.append(f'<text x="{_LEFT - 6}" y="{y + 12}" text-anchor="end">{escape(name)}</text>')
            marks.append(f'<rect x="{left}" y="{y + 2}" width="{max(right - left, 1)}" height="13" fill="{colour}"/>')
            marks.append(f'<text x="{right + 5}" y="{y + 12}">{ratio:.1f}</text>')
            y += _ROW
        y += _ROW // 2
    grid = [f'<text x="{x(1)}" y="16" font-weight="bold">Times as fast as jax.jit</text>']
    for tick in _TICKS:
        grid.append(f'<path d="M{x(tick)} {_TOP - 4}V{y}" stroke="{"#555" if tick == 1 else "#e2e2e2"}"/>')
        grid.append(f'<text x="{x(tick)}" y="{_TOP - 9}" text-anchor="middle">{tick:g}</text>')
    size = f'width="{x(_TICKS[-1]) + 40}" height="{y + 6}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *grid, *marks, "</svg>\n"])
