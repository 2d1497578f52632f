"""The ripple tank's page, in a real browser, against the same function under JAX."""

import functools
import http.server
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not (CHROMIUM and shutil.which("wasm-ld")), reason="needs Chromium and wasm-ld")

EXAMPLE = Path(__file__).parents[2] / "examples/browser"
DRAW = """(frames) => {
    for (let frame = 0; frame < frames; frame++) nextFrame();
    return Array.from(tank.getContext("2d").getImageData(0, 100, tank.width, 40).data);
}"""


@pytest.fixture
def address(tmp_path):
    subprocess.run(["make", "-sC", EXAMPLE, f"BUILD={tmp_path}", f"PYTHON={sys.executable}"], check=True)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_the_page_draws_what_jax_computes(address, monkeypatch):
    with playwright.sync_playwright() as driver:
        page, errors = driver.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script("window.requestAnimationFrame = (draw) => { window.nextFrame = draw; }")
        page.goto(address)
        page.wait_for_function("'nextFrame' in window", polling=20)
        page.locator("#wavelength").fill("20")
        page.dispatch_event("#calm", "click")
        box = page.locator("#tank").bounding_box()
        page.mouse.click(box["x"] + 400, box["y"] + 240)  # the canvas is shown at twice its size
        drawn = np.uint8(page.evaluate(DRAW, 30))
        assert "ms a frame" in page.inner_text("#status")
        assert not errors

    monkeypatch.syspath_prepend(EXAMPLE)
    import waves

    state, frame = {"height": waves.CALM, "velocity": waves.CALM, "phase": np.float32(0)}, jax.jit(waves.frame)
    for number in range(30):
        state = frame(**state, wavelength=20.0, finger=np.float32([200, 120, 3 * (number == 0)]))
        pixels = np.asarray(state.pop("pixels"))
    expected = pixels[100:140].view(np.uint8).ravel()
    assert len(np.unique(expected)) > 100
    np.testing.assert_allclose(drawn.astype(int), expected, atol=2)
