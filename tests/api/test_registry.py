import sys
import textwrap
import warnings

import numpy as np
import pytest

import pyxla
from pyxla import registry
from pyxla.cli import main

NEGATE = "HloModule m\nENTRY e {\n x = f32[2] parameter(0)\n ROOT y = f32[2] negate(x)\n}"
BACKEND = """
from pyxla.plugin import Backend, hookimpl

@hookimpl
def pyxla_backends():
    return [Backend("echo", lambda module, **options: lambda *leaves: leaves)]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs one-file plugins, as pip would, for one test."""
    names = []

    def forget():
        registry.plugins.cache_clear()
        registry._table.cache_clear()

    def install(name, source):
        names.append(name)
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        record = tmp_path / f"{name}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}-package\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[pyxla]\nsame_name = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield install
    forget()
    for name in names:
        sys.modules.pop(name, None)


def test_a_backend_needs_only_a_callable_and_the_core_checks_its_arguments(install):
    install("echoes", BACKEND)
    assert "echoes" not in sys.modules
    run = pyxla.compile(pyxla.parse(NEGATE), backend="echo")
    assert run(np.float32([1, 2])).tolist() == [1, 2]
    assert run.memory_analysis().output_size_in_bytes == 8
    with pytest.raises(pyxla.ArgumentError):
        run(np.float32([1]))
    with pytest.raises(pyxla.UnsupportedError, match="profile"):
        run.profile(np.float32([1, 2]))


def test_the_command_line_checks_a_backend(install, capsys):
    install("echoes", BACKEND)
    assert main(["plugins", "--check", "interpreter"]) == 0
    assert main(["plugins", "--check", "echo"]) == 1
    assert "WRONG    layouts" in capsys.readouterr().out


@pytest.mark.parametrize(
    "fault",
    [
        "import no_such_module",
        "raise SystemExit(1)",
        "@hookimpl\ndef pyxla_readers(): raise ValueError('broken')",
        "@hookimpl\ndef pyxla_readers(): return ['not a record']",
        "@hookimpl\ndef pyxla_readers(argument): return []",
        "@hookimpl\ndef pyxla_misspelled(): return []",
    ],
)
def test_a_broken_plugin_warns_once_and_adds_nothing(install, fault, capsys):
    install("broken", BACKEND + fault)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert registry.backend("interpreter").name == "interpreter"
        registry.readers()
        with pytest.raises(pyxla.PluginError, match=r"broken-package\) did not load"):
            registry.backend("echo")
    assert ["broken-package" in str(each.message) for each in caught] == [True]
    assert main(["plugins"]) == 0
    assert "from broken-package)\n  failed to load" in capsys.readouterr().out


def test_a_name_claimed_twice_is_an_error_that_names_both(install, capsys):
    install("first", BACKEND)
    install("second", BACKEND)
    with pytest.raises(pyxla.PluginError) as caught:
        registry.backend("echo")
    assert "first-package" in str(caught.value) and "second-package" in str(caught.value)
    assert registry.backend("interpreter").name == "interpreter"
    main(["plugins"])
    assert "conflict in backends: echo" in capsys.readouterr().out


def test_our_own_plugins_pass_the_checks_that_they_are_spared():
    for ours in (each for each in registry.plugins() if each.package == registry.DISTRIBUTION):
        stranger = registry.Plugin(ours.entry_point, "a stranger", ours.hooks)
        assert [*map(stranger.names, ours.hooks)] == [*map(ours.names, ours.hooks)]
        assert stranger.failure is None
