"""Install the package, then run this with pytest."""

import runpy

import numpy as np
import pytest

import pyxla
import pyxla.testing

NOT_TRANSLATED = {"convolution", "gather", "half_precision", "pooling", "scatter", "sorting"}


@pytest.mark.parametrize("case", pyxla.testing.CASES)
def test_conformance(case):
    if case in NOT_TRANSLATED:
        with pytest.raises(pyxla.UnsupportedError):
            pyxla.testing.check_backend("numpy", case)
    else:
        pyxla.testing.check_backend("numpy", case)


def test_an_exported_module_runs_on_its_own(tmp_path):
    build = pyxla.Builder()
    x = build.parameter(pyxla.Shape.parse("f32[2]"))
    weights = build.constant(np.float32([[1, 2], [3, 4]]))
    pyxla.export(build.module(build.dot(weights, x, ([1], [0]))), tmp_path, name="linear", backend="numpy")
    assert "import pyxla" not in (tmp_path / "linear.py").read_text()
    (result,) = runpy.run_path(tmp_path / "linear.py")["run"](np.float32([10, 1]))
    assert result.tolist() == [12, 34]
