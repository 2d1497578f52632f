"""The DistilGPT-2 example, on a small model with random weights, so that nothing is downloaded."""

import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import pyxla

WIDTH, VOCABULARY, PROMPT, COUNT = 128, 301, [5, 300, 17], 9


@pytest.fixture(autouse=True)
def example_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/distilgpt2")


@pytest.fixture
def weights():
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (128, WIDTH), "ln_f.weight": WIDTH, "ln_f.bias": WIDTH}
    linears = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for layer in range(2):
        shapes |= {f"h.{layer}.ln_{number}.{part}": WIDTH for number in (1, 2) for part in ("weight", "bias")}
        for name, (rows, columns) in linears.items():
            shapes[f"h.{layer}.{name}.weight"] = rows * WIDTH, columns * WIDTH
            shapes[f"h.{layer}.{name}.bias"] = columns * WIDTH
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, 1 if "ln_" in name and "weight" in name else 0.1, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def test_pyxla_and_the_c_program_give_the_tokens_of_jax(weights, tmp_path, monkeypatch):
    import generate
    import gpt2
    import to_c

    def tokens(predict):
        return generate.generate(predict, weights, gpt2.empty_cache(weights, 16), PROMPT, COUNT)[0]

    expected = tokens(jax.jit(gpt2.predict))
    assert len(set(expected)) > 3
    assert tokens(pyxla.jit(gpt2.predict, donate_argnames="cache")) == expected
    monkeypatch.setattr(to_c, "CHUNK", 2)  # so that the prompt is a whole chunk and a padded one
    to_c.export(weights, tmp_path)
    assert to_c.run_program(tmp_path, PROMPT, COUNT) == expected
    assert (tmp_path / "gpt2.weights").stat().st_size < 1.01 * sum(each.nbytes for each in weights.values())
    with pytest.raises(subprocess.CalledProcessError):
        to_c.run_program(tmp_path, [VOCABULARY], COUNT)
