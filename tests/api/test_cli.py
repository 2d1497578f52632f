import io
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pyxla
from pyxla.cli import main
from pyxla.progress import progress

MODEL = """HloModule difference
ENTRY main {
  a = f32[3] parameter(0)
  b = f32[3] parameter(1)
  d = f32[3] subtract(a, b)
  half = bf16[3] convert(d)
  ROOT both = (f32[3], bf16[3]) tuple(d, half)
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.hlo").write_text(MODEL)
    Path("model.py").write_text("def step(x, y):\n    return {'z': x @ y}\n")
    np.save("a.npy", np.float32([5, 6, 7]))
    np.save("b.npy", np.float32([1, 2, 4]))
    np.save("wide.npy", np.float64([1, 2, 4]))
    np.savez("named.npz", b=np.load("b.npy"), a=np.load("a.npy"))


@pytest.mark.parametrize("inputs", ["a.npy b.npy", "b=b.npy a.npy", "named.npz", "a.npy --input b.npy"])
def test_run_saves_the_leaves(inputs, backend):
    assert main(f"run model.hlo --backend {backend} --input {inputs} --output out".split()) == 0
    with np.load("out") as saved:
        assert saved["arr_0"].tolist() == saved["arr_1"].view(ml_dtypes.bfloat16).tolist() == [4, 4, 3]


def test_run_takes_a_jax_function_and_narrows_as_jax_does(capsys):
    assert main(["run", "model.py:step", "--input", "a.npy", "wide.npy"]) == 0
    assert capsys.readouterr().out == "arr_0 (result['z']): f32[] =\n45.\n"


def test_run_shows_stages_and_a_profile(capsys):
    assert main(["run", "model.py:step", "--shapes", "f32[8,4]", "f32[4]", "--stages", "stages", "--profile"]) == 0
    assert {".c", ".hlo"} <= {path.suffix for path in Path("stages").iterdir()}
    assert "model.py:2" in capsys.readouterr().out


def test_a_profile_needs_no_input(capsys):
    assert main(["run", "model.hlo", "--profile"]) == 0
    assert "in all" in capsys.readouterr().out


def test_the_arrays_settle_the_open_dimensions_of_a_graph(capsys):
    Path("graph.pbtxt").write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: -1 } } } } }
        node { name: "y" op: "Neg" input: "x" }""")
    assert main(["run", "graph.pbtxt", "--input", "x=a.npy", "--max-iterations", "5", "--backend", "interpreter"]) == 0
    assert "[-5. -6. -7.]" in capsys.readouterr().out


def test_a_terminal_shows_that_a_slow_step_is_alive(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    with progress("compiling"):
        while "compiling" not in screen.getvalue():
            time.sleep(0.05)
    assert screen.getvalue().endswith("\r\x1b[K")


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"pyxla {pyxla.__version__}\n"


def test_export_writes_a_header():
    assert main(["export", "model.hlo", "out", "--name", "difference", "--donate", "0"]) == 0
    assert "difference_call" in Path("out/difference.h").read_text()


def test_memory_explains_a_function_too_large_to_run(capsys):
    shapes = ["f32[100000,100000]", "f32[100000]"]
    assert main(["memory", "model.py:step", "--shapes", *shapes, "--json", "r.json", "--html", "r.html"]) == 0
    assert json.loads(Path("r.json").read_text())["at_peak"][0]["bytes"] == 4 * 10**10
    assert "<html" in Path("r.html").read_text()


def test_convert_goes_to_protobuf_and_back(capsys):
    assert main(["convert", "model.hlo", "model.pb"]) == main(["convert", "model.pb", "-"]) == 0
    run = pyxla.compile(pyxla.parse(capsys.readouterr().out), backend="interpreter")
    assert run(np.load("a.npy"), np.load("b.npy"))[0].tolist() == [4, 4, 3]
    assert b"ENTRY" not in Path("model.pb").read_bytes()


def test_info_lists_inputs_and_outputs(capsys):
    assert main(["info", "model.hlo"]) == 0
    assert "inputs:\n  a: f32[3]\n  b: f32[3]\noutputs:\n  arr_0: f32[3]\n  arr_1: bf16[3]\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run missing.hlo", "missing.hlo"),
        ("run model.hlo", "--input or --random"),
        ("run model.hlo --input a.npy wide.npy --output kept", "must be f32[3], not f64[3]"),
        ("run model.hlo --input a.npy model.hlo", "not a whole .npy"),
        ("run model.hlo --input a.npy c=b.npy", "no argument named 'c'"),
        ("run model.hlo --input a=a.npy a=b.npy", "each once"),
        ("run model.hlo --random --output nowhere/out.npz", "no folder nowhere"),
        ("run model.hlo --random --backend gpu", "no backend named 'gpu'"),
        ("run model.py", "model.py:step"),
        ("run model.py:absent", "no function named 'absent'"),
        ("memory model.py:step", "--shapes"),
        ("memory model.py:step --shapes f32[2] f32[3]", "model.py:2: TypeError"),
        ("memory model.py:step --shapes f32[2", "column 6"),
        ("convert a.npy kept", "a.npy"),
    ],
)
def test_a_mistake_prints_one_message_and_loses_nothing(command, message, capsys):
    Path("kept").write_text("precious")
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert Path("kept").read_text() == "precious"


def test_ctrl_c_stops_a_program_that_never_ends():
    Path("forever.hlo").write_text("""HloModule forever
        test { s = f32[] parameter(0) \n zero = f32[] constant(0) \n ROOT t = pred[] compare(s, zero), direction=GE }
        body { s = f32[] parameter(0) \n ROOT n = f32[] sqrt(s) }
        ENTRY main { s = f32[] parameter(0) \n ROOT w = f32[] while(s), condition=test, body=body }""")
    # A background job ignores SIGINT, and its children would inherit that.
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import runpy; "
    start += "runpy.run_module('pyxla', run_name='__main__')"
    command = [sys.executable, "-c", start, "run", "forever.hlo", "--random", "--stages", "stages"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not Path("stages").exists():
                time.sleep(0.05)
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode in (-signal.SIGINT, 130)
