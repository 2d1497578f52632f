"""Variables: from call to call, through files, and when a call fails."""

import numpy as np
import pytest
from graph_text import constant, load, node, placeholder, variable
from recording import Recording

import pyxla
from pyxla.cli import main

ONES = np.ones((3, 2), np.float32)


@pytest.fixture
def counter(tmp_path):
    """`add` sums the rows of `amounts` into `total`, which starts as [1, 2], and counts its `calls`."""
    return Recording("counter", tmp_path)


def state(run):
    return {name: value.tolist() for name, value in run.variables.items()}


def test_a_call_that_fails_leaves_the_variables(counter, backend):
    run = pyxla.compile(counter.load(), backend=backend)
    run(amounts=ONES)
    with pytest.raises(pyxla.ExecutionError, match="an amount is negative"):
        run(amounts=-ONES)
    assert state(run) == {"total": [4, 5], "calls": 1}


def test_saved_variables_start_any_signature(counter, tmp_path):
    run = pyxla.compile(counter.load(), backend="interpreter")
    run(amounts=ONES)
    np.savez(tmp_path / "state.npz", **run.variables)
    with np.load(tmp_path / "state.npz") as saved:
        peek = counter.load(signature="peek", inputs={}, variables=saved)
    assert pyxla.compile(peek, backend="interpreter")()[0].tolist() == [4, 5]


@pytest.mark.parametrize("write", [pyxla.Module.to_text, pyxla.Module.to_proto])
def test_hlo_keeps_the_variables_and_the_checks(counter, write):
    run = pyxla.compile(pyxla.parse(write(counter.load())), backend="interpreter")
    run(amounts=ONES)
    with pytest.raises(pyxla.ExecutionError, match="an amount is negative"):
        run(amounts=-ONES)
    assert state(run) == {"total": [4, 5], "calls": 1}


def test_the_commands_take_a_saved_model(counter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("ones.npy", ONES)
    model = [str(counter.path), "--shapes", "amounts=3,2"]
    run = ["run", "--backend", "interpreter"]
    assert not main([*run, *model, "--input", "amounts=ones.npy", "--save-variables", "state.npz"])
    assert not main(["convert", str(counter.path), "peek.hlo", "--signature", "peek", "--variables", "state.npz"])
    assert not main([*run, "peek.hlo", "--output", "out.npz"])
    assert np.load("out.npz")["arr_0"].tolist() == [4, 5]
    assert not main(["memory", *model, "--outputs", "total", "--json", "report.json"])
    assert not main(["export", model[0], "exported", *model[1:], "--name", "counter"])
    assert "counter_init" in (tmp_path / "exported" / "counter.h").read_text()


def test_a_variable_is_updated_in_place(tmp_path):
    nodes = variable("w", 1000), placeholder("x", 1000), node("add", "AssignAddVariableOp", "w", "x")
    module = load(tmp_path, *nodes, targets=["add"], variables={"w": np.zeros(1000, np.float32)})
    analysis = pyxla.compile(module).memory_analysis()
    assert (analysis.alias_size_in_bytes, analysis.temp_size_in_bytes) == (4000, 0)


def test_a_variable_may_be_initialized_by_one_call_and_read_by_a_later_one(tmp_path, backend):
    nodes = [
        *(variable("w"), placeholder("sets", dtype="DT_BOOL"), constant("five", np.float32(5))),
        *(node("switch", "Switch", "five", "sets"), node("set", "AssignVariableOp", "w", "switch:1")),
        *(node("after", "Identity", "switch:1", "^set"), node("either", "Merge", "switch", "after")),
        node("y", "ReadVariableOp", "w", "^either"),
    ]
    run = pyxla.compile(load(tmp_path, *nodes, outputs=["y"]), backend=backend)
    with pytest.raises(pyxla.ExecutionError, match="'w' is read before it has a value"):
        run(sets=np.False_)
    restarted = load(tmp_path, *nodes, outputs=["y"], variables=run.variables)
    with pytest.raises(pyxla.ExecutionError, match="'w' is read before it has a value"):
        pyxla.compile(restarted, backend="interpreter")(sets=np.False_)
    assert run(sets=np.True_) == run(sets=np.False_) == (5,)


def test_an_index_out_of_range_fails_the_call(tmp_path, backend):
    nodes = variable("table", 3), placeholder("i", 2, dtype="DT_INT32"), node("rows", "ResourceGather", "table", "i")
    run = pyxla.compile(load(tmp_path, *nodes, outputs=["rows"], variables={"table": [5, 6, 7]}), backend=backend)
    assert run(i=np.int32([2, 0]))[0].tolist() == [7, 5]
    for index in (3, -1):
        with pytest.raises(pyxla.ExecutionError, match=r"'rows' \(ResourceGather\): an index is not in \[0, 3\)"):
            run(i=np.int32([0, index]))
