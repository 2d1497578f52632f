"""Install the package, then run this with pytest."""

from pathlib import Path

import pytest

import pyxla

GRAPH = Path(__file__).with_name("smooth.pbtxt")


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_the_window_lasts_from_call_to_call(backend):
    run = pyxla.compile(pyxla.load(GRAPH, outputs=["mean:0"]), backend=backend)
    assert [run(x=x)[0] for x in (4, 8, 12, 16, 20)] == [1, 3, 6, 10, 14]
    assert run.variables["latest"].tolist() == [8, 12, 16, 20]


def test_its_operations_are_listed():
    info = pyxla.resource_ops()["WindowPush"]
    assert (str(info.access), str(info.resource)) == ("Modify", "Window")


def test_an_operation_on_variables_refuses_a_window(tmp_path):
    path = tmp_path / "wrong.pbtxt"
    path.write_text(GRAPH.read_text().replace("WindowMean", "ReadVariableOp"))
    with pytest.raises(pyxla.VerifyError, match="is a Window"):
        pyxla.load(path, outputs=["mean:0"])
