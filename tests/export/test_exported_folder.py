"""An export writes all of its folder or nothing, the same bytes each time, and spares what is not its own."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import run

import pyxla

X = np.arange(500, dtype=np.float32)


@pytest.fixture(scope="module")
def plain():
    return pyxla.jit(jnp.negative).lower(X)


@pytest.fixture(scope="module")
def weighted():
    return pyxla.jit(lambda x: x * X).lower(X)


def contents(folder):
    return {str(each.relative_to(folder)): each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def test_the_same_module_gives_the_same_bytes_in_any_process(tmp_path):
    def loss(params, x):
        def cell(state, row):
            hidden, count = state
            return (jnp.tanh(hidden @ params["w"] + row), count + (row > 0)), jax.nn.softmax(hidden)

        (hidden, count), rows = jax.lax.scan(cell, (params["b"], jnp.zeros(24, int)), x)
        return (jnp.sort(rows @ params["w"]) * X[:24]).var() + (hidden * count).sum()

    params = {"w": np.ones((24, 24), np.float32), "b": X[:24]}
    module = pyxla.jit(jax.value_and_grad(loss)).lower(params, np.ones((300, 24), np.float32))
    (tmp_path / "model.pb").write_bytes(module.to_proto())
    for seed in "01":
        command = [sys.executable, "-m", "pyxla", "export", "model.pb", f"out{seed}", "--threads", "2", "--donate", "0"]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, cwd=tmp_path, check=True)
    assert contents(tmp_path / "out0") == contents(tmp_path / "out1")


def test_a_second_export_removes_its_own_stale_files_and_no_others(plain, weighted, tmp_path):
    pyxla.export(plain, tmp_path / "fresh")
    pyxla.export(weighted, tmp_path / "used")
    assert (tmp_path / "used/model_weights.c").exists()
    (tmp_path / "used/model_notes.c").write_text("mine")
    pyxla.export(plain, tmp_path / "used")
    assert contents(tmp_path / "used") == contents(tmp_path / "fresh") | {"model_notes.c": b"mine"}


def test_a_model_that_the_user_removed_leaves_the_build_files(plain, tmp_path):
    pyxla.export(plain, tmp_path, name="gone")
    for each in tmp_path.glob("gone*"):
        each.unlink()
    pyxla.export(plain, tmp_path, name="kept")
    assert "gone" not in (tmp_path / "Makefile").read_text() + (tmp_path / "CMakeLists.txt").read_text()


def test_a_folder_from_the_first_release_takes_another_model_and_a_new_export(plain, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("first_release.zip"), tmp_path)
    pyxla.export(plain, tmp_path, name="new")
    run("make", "-C", tmp_path, "all", "example")
    assert (run(tmp_path / "old_example"), run(tmp_path / "new_example")) == (b"result[0] = 1\n", b"result[0] = -0\n")
    pyxla.export(plain, tmp_path, name="old")
    assert not (tmp_path / "old_weights.c").exists()


def test_a_stale_file_that_was_edited_stays(plain, weighted, tmp_path):
    pyxla.export(weighted, tmp_path)
    (tmp_path / "model_weights.c").write_text("mine")
    pyxla.export(plain, tmp_path)
    assert (tmp_path / "model_weights.c").read_text() == "mine"


@pytest.mark.parametrize("exported_before", [False, True])
@pytest.mark.parametrize("file", ["Makefile", "model.h", "example/model_main.c"])
def test_a_file_that_the_user_wrote_or_edited_is_never_overwritten(file, exported_before, plain, weighted, tmp_path):
    if exported_before:
        pyxla.export(plain, tmp_path)
    (tmp_path / "example").mkdir(exist_ok=True)
    (tmp_path / file).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(pyxla.ArgumentError, match=f"would overwrite {file}"):
        pyxla.export(weighted, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("directory", ["used", "new/deeper"])
def test_a_failure_at_any_step_leaves_everything_as_it_was(directory, plain, weighted, tmp_path, monkeypatch):
    pyxla.export(weighted, tmp_path / "used")
    before, rename = contents(tmp_path), Path.rename
    for failing in itertools.count():
        calls = itertools.count()

        def rename_or_fail(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", rename_or_fail)
        try:
            pyxla.export(plain, tmp_path / directory)
            break
        except pyxla.ArgumentError as error:
            assert "No space left" in str(error)
            assert contents(tmp_path) == before
    assert failing > 5


def test_a_manifest_cannot_name_a_file_outside_its_folder(plain, tmp_path):
    pyxla.export(plain, tmp_path / "out")
    (tmp_path / "copy.h").write_bytes((tmp_path / "out/model.h").read_bytes())
    path = tmp_path / "out/.pyxla-export.json"
    manifest = json.loads(path.read_text())
    manifest["sha256"]["model"]["../copy.h"] = manifest["sha256"]["model"]["model.h"]
    path.write_text(json.dumps(manifest))
    pyxla.export(plain, tmp_path / "out")
    assert (tmp_path / "copy.h").exists()


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ("[]", "damaged"), ('{"format_version": 99}', "another version")]
)
def test_a_manifest_that_cannot_be_read_is_named(text, message, plain, tmp_path):
    (tmp_path / ".pyxla-export.json").write_text(text)
    with pytest.raises(pyxla.ArgumentError, match=message):
        pyxla.export(plain, tmp_path)


@pytest.mark.parametrize("directory", ["file", "file/inside"])
def test_a_file_is_no_folder(directory, plain, tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(pyxla.ArgumentError, match="file is not a folder"):
        pyxla.export(plain, tmp_path / directory)


@pytest.mark.parametrize(
    "options",
    [{"name": each} for each in ("", "2x", "my-model", "../up", "a b", "a__b", "x\n", "é", "math", "pyxla", None)]
    + [{"target": "avx9"}, {"threads": 0}, {"donate_argnums": 3}, {"colour": "red"}]
    + [{"weights": "elsewhere"}, {"target": "wasm", "threads": 2}, {"donate_argnums": {"main": 0}}],
    ids=repr,
)
def test_a_bad_option_is_refused_before_anything_is_written(options, plain, tmp_path):
    with pytest.raises(pyxla.ArgumentError):
        pyxla.export(plain, tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())
