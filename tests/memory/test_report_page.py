"""The HTML report, in a real browser."""

import random
import shutil
from dataclasses import replace

import pytest

import pyxla
from pyxla.ir import Alias, Builder, Metadata, Shape, ops
from pyxla.memory.report.units import spell_bytes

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


def show(page, module):
    page.set_content(pyxla.plan(module).memory_report().to_html())


def click_chart(page, x):
    page.click("#live", position={"x": x, "y": 50})


@pytest.mark.parametrize("width", [390, 500])
def test_a_narrow_screen_shows_each_line_and_whole_words(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    show(page, ladder(3, "a_model_with_quite_a_long_file_name"))
    page.locator("#lines summary").last.click()
    playwright.expect(page.locator("#lines details").last.locator("td").first).to_be_visible()
    for each in page.locator("#lines .place, #lines td:visible").all():
        box = each.bounding_box()
        assert box["x"] + box["width"] <= width and box["height"] < 45
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_click_picks_the_point_that_its_column_shows(page):
    show(page, ladder(3000))
    assert (peak := page.inner_text("#picked")).startswith("Peak")
    column = int(page.evaluate("xOf(picked + 0.999, plotWidth())"))
    click_chart(page, 100)
    assert page.inner_text("#picked") != peak
    click_chart(page, column)
    assert page.inner_text("#picked") == peak


def test_a_click_on_the_axis_does_nothing(page):
    show(page, ladder(8))
    before = page.inner_text("body")
    click_chart(page, 40)
    assert page.inner_text("body") == before and not page.is_visible("#whole")


def test_the_selector_and_the_figures_agree_after_going_back(browser, tmp_path):
    module = pyxla.parse("ENTRY m { x = f32[256]{0:S(5)} parameter(0)\n ROOT y = f32[1]{0} slice(x), slice={[0:1]} }")
    (path := tmp_path / "report.html").write_text(pyxla.plan(module).memory_report().to_html(), "utf-8")
    with browser.new_page() as page:
        page.goto(path.as_uri())
        figures = [page.inner_text("#totals")]
        page.select_option("#space", "1")
        figures.append(page.inner_text("#totals"))
        page.goto("about:blank")
        page.go_back()
        assert figures[0] != figures[1] and page.inner_text("#totals") == figures[int(page.input_value("#space"))]


def test_the_keyboard_alone_can_zoom(page):
    show(page, ladder(50))
    whole = page.evaluate("view.count")
    page.keyboard.press("Tab")
    page.keyboard.press("+")
    assert page.evaluate("view.count") == pytest.approx(whole / 2, abs=1)
    page.keyboard.press("ArrowRight")
    assert not page.inner_text("#picked").startswith("Peak")
    for key in ["Tab"] * 4 + ["Enter"]:  # past the other chart, the button of the peak and the slider
        page.keyboard.press(key)
    assert page.evaluate("view.count") == pytest.approx(whole / 4, abs=1) and page.evaluate("isInView(picked)")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("[view.count, document.activeElement.id]") == [whole, "closer"]


def test_a_row_stays_open_as_the_slider_moves(page):
    show(page, ladder(8))
    page.locator("#lines summary", has_text="ladder.py:2").click()
    page.locator("#point").fill("4")
    playwright.expect(page.locator("#lines td", has_text="%ladder1")).to_be_visible()


def test_the_page_spells_sizes_as_the_text_does(page):
    show(page, ladder(1))
    sizes = [0, 1023, 1024, 2**50 - 1, 2**20 - 1, *(348 * 2**20 + eighths * 2**17 for eighths in range(8))]
    sizes += [random.Random(n).getrandbits(n % 50) for n in range(500)]
    assert page.evaluate("sizes => sizes.map(spellBytes)", sizes) == list(map(spell_bytes, sizes))


def test_the_page_has_the_notes(page):
    show(page, pyxla.parse("ENTRY m { ROOT x = f32[3,5]{1,0:T(8,128)} parameter(0) }"))
    assert "not XLA's allocation" in page.inner_text("#notes")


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
