"""Builds the wheels of pyxla and of the example plugins, and uses them in an environment that has nothing else.

Nothing is downloaded: the dependencies are links to those of this environment.
"""

import ast
import importlib.metadata
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PLUGINS = sorted(path.parent for path in ROOT.glob("examples/plugins/*/pyproject.toml"))


def call(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST", "PIP_"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needs(distribution):
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield from with_needs(requirement.name)


def with_needs(name):
    distribution = importlib.metadata.distribution(name)
    return [distribution, *needs(distribution)]


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    pytest.importorskip("hatchling")
    pytest.importorskip("pip")
    folder = tmp_path_factory.mktemp("clean")
    for project in ROOT, *PLUGINS:
        call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=project)
    venv.create(folder / "environment", symlinks=True)
    scripts, (packages,) = folder / "environment/bin", folder.glob("environment/lib/*/site-packages")
    install = ["install", "--no-deps", "--no-index", *folder.glob("*.whl")]
    call(sys.executable, "-m", "pip", "--python", scripts / "python", *install, cwd=folder)
    (ours,) = importlib.metadata.distributions(name="pyxla-compiler", path=[str(packages)])
    for distribution in [*needs(ours), *with_needs("pytest")]:
        for entry in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / entry).exists():
                (packages / entry).symlink_to(distribution.locate_file(entry))
    return scripts


def test_the_wheel_holds_every_file_of_the_packages(scripts):
    (packages,) = scripts.parent.glob("lib/*/site-packages")
    for package in ROOT / "pyxla", *ROOT.glob("plugins/pyxla_*"):
        files = [path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc"]
        assert [path for path in files if not (packages / path.relative_to(package.parent)).exists()] == []


def test_the_plugins_are_listed_with_their_packages(scripts):
    listing = call(scripts / "pyxla", "plugins", cwd=scripts)
    assert "from pyxla-numpy)\n  backends: numpy\n" in listing
    assert "from pyxla-edit-distance)\n  custom calls: edit_distance\n" in listing
    assert "from pyxla-moving-average)\n  resource ops: Window, WindowMean, WindowPush\n" in listing
    assert "failed" not in listing


def test_without_jax_the_error_names_the_extra(scripts):
    script = "import pyxla\ntry: pyxla.jit(abs)\nexcept pyxla.Error as error: print(error)"
    assert "`jax` extra" in call(scripts / "python", "-c", script, cwd=scripts)


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda path: path.name)
def test_a_plugin_passes_its_own_tests(scripts, plugin):
    # This mode of importing keeps the plugin's folder off the path, so that the installed copy is the one in use.
    options = ["--import-mode=importlib", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", scripts]
    call(scripts / "python", "-B", "-m", "pytest", *options, plugin, cwd=scripts)


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda path: path.name)
def test_a_plugin_imports_only_what_is_public_or_provisional(plugin):
    for path in set(plugin.rglob("*.py")) - set(plugin.glob("test_*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "pyxla":
                assert node.module in ("pyxla", "pyxla.plugin", "pyxla.provisional")
                module = importlib.import_module(node.module)  # all of the provisional one is on offer
                assert {each.name for each in node.names} <= set(getattr(module, "__all__", vars(module)))
