"""The README and the pages of docs/ stay true: their snippets run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import pyxla
from pyxla.cli.parser import build_parser
from pyxla.ir import limits

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name(page):
    return page.name


def snippets(page):
    """The page's `python` blocks, each on the lines that it has there, so that a traceback points into the page."""
    text = page.read_text()
    return [
        "\n" * text.count("\n", 0, found.start(2)) + found[2] for found in FENCED.finditer(text) if found[1] == "python"
    ]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=name)
def test_the_snippets_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(pyxla.disable)
    namespace = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^:)\s]+)\)", FENCED.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_commands_are_well_formed():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"(?m)^ *(?:\$ )?pyxla ((?:run|export|memory|convert|info) .*)", page.read_text())
    ]
    assert lines
    for line in lines:
        build_parser().parse_args(shlex.split(line, comments=True))


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_every_limit_is_stated():
    stated = re.findall(r"(?m)\| (?:2\^(\d+)( - 1)?|([\d,]+)) \|$", (ROOT / "docs/limits.md").read_text())
    values = [
        int(number.replace(",", "")) if number else 2 ** int(power) - bool(less) for power, less, number in stated
    ]
    assert sorted(values) == sorted(value for key, value in vars(limits).items() if key.startswith("MAX_"))
