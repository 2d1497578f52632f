"""What is public is promised for good, so a change to it must also be a change to this file."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyxla
import pyxla.plugin

MANUAL = "\n".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
PROMISED = {
    "pyxla": """
        compile export jit load parse plan resource_ops
        AliasAnalysis Builder ConstantPool ElementType Executable Layout Literal Module Shape Tile
        Error ArgumentError CompileError ExecutionError OutOfMemoryError ParseError PluginError UnsupportedError
        VerifyError""",
    "pyxla.plugin": """
        hookimpl Backend Program CustomCall CFunction Reader Schema
        Computation Instruction Metadata ops special
        Access Items Resource ResourceCall ResourceKind ResourceOp Tracer Update""",
    "pyxla.testing": "CASES check_backend",
}


@pytest.mark.parametrize("name", PROMISED)
def test_the_public_names_are_those_promised_and_the_manual_has_each(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PROMISED[name].split())
    assert all(hasattr(module, each) for each in module.__all__)
    assert [each for each in module.__all__ if not re.search(rf"\b{each}\b", MANUAL)] == []


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (pyxla.load, "path format options"),
        (pyxla.compile, "module donate_argnums backend backend_options"),
        (pyxla.export, "module directory name donate_argnums backend backend_options"),
        (pyxla.plan, "module optimize"),
        (
            pyxla.jit,
            "fn static_argnums static_argnames donate_argnums donate_argnames axis_name backend backend_options",
        ),
    ],
)
def test_a_function_keeps_its_parameters(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters.split()


@pytest.mark.parametrize(
    ("record", "fields"),
    [
        (pyxla.plugin.Backend, "name compile export core_only processes"),
        (pyxla.plugin.Reader, "name recognizes read"),
        (pyxla.plugin.CustomCall, "target expand evaluate c_source"),
        (pyxla.plugin.CFunction, "name sources sizes tasks scratch_bytes cost failure"),
        (pyxla.plugin.ResourceOp, "name access resource lower outputs"),
    ],
)
def test_a_record_keeps_its_fields_in_order(record, fields):
    assert [each.name for each in dataclasses.fields(record)] == fields.split()


def test_no_submodule_has_the_name_of_a_public_function():
    assert not {module.name for module in pkgutil.iter_modules(pyxla.__path__)} & set(pyxla.__all__)


def test_importing_pyxla_imports_neither_jax_nor_a_plugin():
    script = "import sys, pyxla; print([name for name in sys.modules if name.startswith(('jax', 'pyxla_'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
