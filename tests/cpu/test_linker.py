"""Our own linker and loader, on both processors that they know."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from export.exported_models import require, run

import pyxla
from pyxla_cpu.build import linker
from pyxla_cpu.codegen.library import RUNTIME

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it links only ELF")

MACHINES = {
    "gcc": (["gcc"], ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"], []),
    "clang": (["clang"], [], []),
    "aarch64": (["aarch64-linux-gnu-gcc"], [], ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
}
CALLER = """
    __attribute__((visibility("hidden"))) double other(int);
    static const double table[] __attribute__((aligned(64))) = {0.5, 1.5, 2.5, 3.5};
    double f(double x) { return __builtin_cbrt(4 * x) * table[(int)x] + other((int)x) + (unsigned long)table % 64; }"""
CALLEE = """
    static const short shorts[] = {10, 20, 30, 40};
    __attribute__((visibility("hidden"))) double other(int n) {
        switch (n) { case 0: return 0.3; case 1: return n; case 2: return shorts[n] + __builtin_exp2(n * 1.5); }
        return __builtin_log(n);
    }"""


def compiled(compiler, folder, *texts):
    require(compiler[0])
    for number, text in enumerate(texts):
        (folder / f"{number}.c").write_text(text)
        run(*compiler, "-O1", "-fPIC", "-fno-asynchronous-unwind-tables", "-c", f"{number}.c", cwd=folder)
    return [(folder / f"{number}.o").read_bytes() for number in range(len(texts))]


@pytest.mark.parametrize("machine", MACHINES)
def test_an_image_reaches_its_constants_its_other_objects_and_the_c_library(machine, tmp_path):
    compiler, checks, emulator = MACHINES[machine]
    require(*emulator[:1])
    image = linker.link(compiled(compiler, tmp_path, CALLEE, CALLER), "f")
    run(*compiler, *checks, f"-I{RUNTIME}", Path(__file__).with_name("image_driver.c"), "-ldl", cwd=tmp_path)

    def printed(content):
        (tmp_path / "image").write_bytes(content)
        return subprocess.check_output([*emulator, "./a.out", "image"], cwd=tmp_path, text=True).strip()

    assert printed(image) == "43"  # 2 * 2.5 + 30 + 8
    assert "lacks" in printed(image.replace(b"cbrt", b"cbrr"))
    assert printed(b"short") == "no image"


@pytest.mark.parametrize(
    "texts",
    [
        ["double f(double x) { static double sum; return sum += x; }"],
        ["double nowhere(double); double f(double x) { return nowhere(x); }"],
        ["extern char **environ; double f(double x) { return !environ; }"],
        ["__attribute__((constructor)) void g(void) {} double f(double x) { return x; }"],
        ["double f(double x) { return x; }"] * 2,
        ["double g(double x) { return x; }"],
    ],
)
def test_what_needs_more_is_left_to_the_system(texts, tmp_path):
    assert linker.link(compiled(["gcc"], tmp_path, *texts), "f") is None


def test_a_program_gives_the_same_bits_whichever_links_it(tmp_path, monkeypatch):
    module = pyxla.parse("ENTRY e { x = f64[40] parameter(0) \n y = cosh(x) \n ROOT z = power(y, x) }")
    x, link, images = np.linspace(-2, 2, 40), linker.link, []
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path / "first"))
    monkeypatch.setattr(linker, "link", lambda *given: images.append(link(*given)) or images[-1])
    own = pyxla.compile(module)(x)
    monkeypatch.setenv("PYXLA_CACHE_DIR", str(tmp_path / "second"))
    monkeypatch.setattr(linker, "link", lambda *given: None)
    np.testing.assert_array_equal(pyxla.compile(module)(x), own)
    np.testing.assert_allclose(own, np.cosh(x) ** x, rtol=1e-14)
    assert [each[:8] for each in images] == [b"pyxlaimg"]
