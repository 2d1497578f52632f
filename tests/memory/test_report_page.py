"""The HTML report, in a real browser."""

import shutil
from dataclasses import replace

import pytest

import pyxla
from pyxla.ir import Alias, Builder, Metadata, Shape, ops

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")

AWKWARD = "</script><!--<script><img src=x onerror=\"document.title='broken'\">&amp; $data"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A page that may neither fail nor ask for anything."""
    page, complaints = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: complaints.append(request.url))
    yield page
    page.close()
    assert not complaints


def ladder(steps, name="ladder"):
    """Makes `steps` arrays of 1 KiB, one a line, and then uses them up in reverse."""
    build = Builder(name)
    x, kept = build.parameter(Shape.parse("f32[256]")), []
    for step in range(steps):
        build.metadata = Metadata("", name, f"{name}.py", step % 500 + 1)
        kept.append(x := build.emit(ops.Reverse((0,)), x, name=f"{name}{step}"))
    for each in reversed(kept[:-1]):
        x = build.add(x, each)
    return replace(build.module(build.slice(x, [(0, 1)])), argument_names=(name,), aliases=(Alias(0),))


def test_the_table_follows_the_point_that_is_picked(page):
    page.set_content(pyxla.plan(ladder(8)).memory_report().to_html())
    assert page.inner_text("#picked").startswith("Peak: 9.00 KiB alive at %ladder7 (reverse)")
    assert page.locator("#lines summary").count() == 9

    page.locator("#point").fill("3")
    assert page.inner_text("#picked").startswith("4.00 KiB alive at %ladder2")
    page.locator("#lines summary", has_text="ladder.py:2").click()
    playwright.expect(page.locator("#lines td", has_text="%ladder1")).to_be_visible()

    page.click("#live", position={"x": 75, "y": 50})
    assert page.inner_text("#picked") == "1.00 KiB alive at the start"
    page.click("#peak")
    assert page.inner_text("#picked").startswith("Peak")
    assert "no result has the shape f32[256]" in page.inner_text("#donations")


def test_names_stay_text(page):
    report = pyxla.plan(ladder(2, AWKWARD)).memory_report()
    page.set_content(report.to_html())
    assert page.title() == f"Memory of {AWKWARD}"
    assert f"{AWKWARD}.py:1" in page.inner_text("#lines")
    assert page.locator("img").count() == 0


def test_a_notebook_shows_the_page_in_a_frame(page):
    page.set_content(pyxla.plan(ladder(2, AWKWARD)).memory_report()._repr_html_())
    assert page.frame_locator("iframe").locator("h1").inner_text() == f"Memory of {AWKWARD}"


def test_a_long_program_makes_a_small_page_that_can_be_zoomed(page):
    page.set_content(pyxla.plan(ladder(5000)).memory_report().to_html())
    assert page.locator("*").count() < 1000
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 600, box["y"] + 150)
    assert "f32[256], 1.00 KiB" in page.inner_text("#tip")
    page.mouse.down()
    page.mouse.move(box["x"] + 700, box["y"] + 150)
    page.mouse.up()
    assert page.is_visible("#whole")
