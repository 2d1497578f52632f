import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pyxla

DOCS = Path(__file__).parents[2] / "docs"


def test_the_public_names_are_those_promised():
    functions = "compile export jit load parse plan resource_ops"
    classes = "AliasAnalysis Builder ConstantPool ElementType Executable Layout Literal Module Shape Tile"
    errors = "Argument Compile Execution OutOfMemory Parse Plugin Unsupported Verify"
    assert set(pyxla.__all__) == {*f"{functions} {classes} Error".split(), *(f"{each}Error" for each in errors.split())}
    assert not {module.name for module in pkgutil.iter_modules(pyxla.__path__)} & set(pyxla.__all__)
    reference = (DOCS / "api.md").read_text()
    assert [name for name in pyxla.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_importing_pyxla_imports_neither_jax_nor_a_plugin():
    script = "import sys, pyxla; print([name for name in sys.modules if name.startswith(('jax', 'pyxla_'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("page", ["api.md", "jax.md"])
def test_the_snippets_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert snippets
    exec("\n".join(snippets), {})
