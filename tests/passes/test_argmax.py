"""A reduction of values and positions may look like an argmax and be none."""

import numpy as np
import pytest

import pyxla


@pytest.mark.parametrize(
    ("kind", "values", "step", "expected"),
    [
        ("pred", np.array([False, False, True, True]), "v = or(a, b)  p = select(a, i, j)", (True, 2)),
        ("s32", np.int32([1, 2, 4, 0]), "v = or(a, b)  c = compare(i, j), direction=GT  p = select(c, i, j)", (7, 3)),
    ],
)
def test_a_reducer_may_compute_on_its_values(backend, kind, values, step, expected):
    module = pyxla.parse(f"""
        step {{
          a = {kind}[] parameter(0)  i = s32[] parameter(1)  b = {kind}[] parameter(2)  j = s32[] parameter(3)
          {step}
          ROOT both = tuple(v, p)
        }}
        ENTRY main {{
          values = {kind}[4] parameter(0)  positions = s32[4] iota()
          y = reduce(values, positions, {kind}[] constant(0), s32[] constant(0)), dimensions={{0}}, to_apply=step
        }}""")
    assert pyxla.compile(module, backend=backend)(values) == expected
