"""What is public is promised for good. docs/public.md lists it, so that a change to it must also change that page."""

import dataclasses
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyxla
from pyxla.plugin import Tracer

PAGE = (Path(__file__).parents[2] / "docs" / "public.md").read_text()
LISTINGS = dict(re.findall(r"(?s)## `([\w.]+)`.*?```text\n(.*?)```", PAGE))
SCALAR = pyxla.Shape.parse("f32[]")
BUILD = pyxla.Builder()
MODULE = BUILD.module(BUILD.parameter(SCALAR))
# For the classes that set some of their members only when one is made.
INSTANCES = {
    pyxla.AliasAnalysis: pyxla.AliasAnalysis(MODULE),
    pyxla.Builder: BUILD,
    pyxla.ElementType: pyxla.ElementType.F32,
    Tracer: Tracer("tracer"),
}


def entries(listing):
    """Each name and its parameters, if it has any. A member's name starts with a dot."""
    return [entry.partition("(")[::2] for entry in re.split(r"\s{2,}|\n", listing.strip())]


def spelled(parameter):
    return str(parameter.replace(annotation=parameter.empty))


def require_parameters(function, listed):
    """Those that the page lists come first, and any others are optional."""
    promised = inspect.signature(eval(f"lambda {listed.removesuffix(')')}: None")).parameters.values()
    actual = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for wanted, found in zip(promised, actual[: len(promised)], strict=True):
        assert spelled(wanted) == spelled(found.replace(default=...) if wanted.default is ... else found), function
    assert all(each.default is not each.empty for each in actual[len(promised) :]), function


def has_member(owner, name):
    fields = [each.name for each in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    return name in fields or hasattr(owner, name) or hasattr(INSTANCES.get(owner), name)


@pytest.mark.parametrize("name", ["pyxla", "pyxla.plugin", "pyxla.plugin.special", "pyxla.testing"])
def test_the_exported_names_are_those_listed(name):
    listed = [each for each, _ in entries(LISTINGS[name]) if not each.startswith(".")]
    assert sorted(pkgutil.resolve_name(name).__all__) == sorted(listed)


@pytest.mark.parametrize("name", LISTINGS)
def test_what_is_listed_has_its_members_and_parameters(name):
    module, owner = pkgutil.resolve_name(name), None
    for each, parameters in entries(LISTINGS[name]):
        if each.startswith("."):
            assert has_member(owner, each[1:]), (owner, each)
            found = getattr(owner, each[1:], None)
        else:
            found = owner = getattr(module, each)
        if parameters:
            require_parameters(found, parameters)


def test_what_the_functions_give_has_its_members():
    plan, fast = pyxla.plan(MODULE), pyxla.jit(abs)
    kinds = "argument output alias temp scratch"
    assert list(vars(plan.memory_analysis())) == [f"{kind}_size_in_bytes" for kind in kinds.split()]
    assert all(
        map(
            callable,
            [plan.memory_report().to_json, plan.memory_report().to_html, fast.lower, fast.clear_cache, fast.profile],
        )
    )


def test_no_submodule_has_the_name_of_a_public_function():
    assert not {module.name for module in pkgutil.iter_modules(pyxla.__path__)} & set(pyxla.__all__)


def test_importing_pyxla_imports_neither_jax_nor_a_plugin():
    script = "import sys, pyxla; print([name for name in sys.modules if name.startswith(('jax', 'pyxla_'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
