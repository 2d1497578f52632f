"""An int8 keyword spotter in JAX: depthwise-separable convolutions over 49 frames of 10 audio features.

Its weights and inputs are random, so it has a real spotter's size and speed, and knows no words.

python spotter.py export DIRECTORY     write the network as C, and some inputs as a C header
python spotter.py compare FILE         check the firmware's output against JAX's
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import pyxla

CHANNELS, WORDS = 64, 12
CYCLES_AN_INSTRUCTION = 0.168  # the emulator runs one instruction a nanosecond, and the board's clock is 168 MHz

noise = np.random.RandomState(0)
SHAPES = [(10, 4, 1, CHANNELS), *[(3, 3, 1, CHANNELS), (1, 1, CHANNELS, CHANNELS)] * 4]
LAYERS = [(noise.randint(-127, 128, each, np.int8), noise.randint(-999, 999, CHANNELS, np.int32)) for each in SHAPES]
CLASSIFIER = noise.randint(-127, 128, (CHANNELS, WORDS), np.int8)
INPUTS = noise.randint(-128, 128, (3, 49, 10), np.int8)


def spot(features):
    """A score for each word."""
    x = features[None, :, :, None]
    for number, (w, bias) in enumerate(LAYERS):
        sums = lax.conv_general_dilated(
            x,
            w,
            window_strides=(1, 1) if number else (2, 2),
            padding="SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[-1] // w.shape[2],
            preferred_element_type=np.int32,
        )
        x = jnp.clip((sums + bias) >> 8, 0, 127).astype(np.int8)
    pooled = (x[0].sum((0, 1), dtype=np.int32) >> 7).astype(np.int8)
    return jnp.matmul(pooled, CLASSIFIER, preferred_element_type=np.int32)


def export(directory):
    pyxla.export(pyxla.jit(spot).lower(INPUTS[0]), directory / "spotter", name="spotter", target="none")
    rows = "".join("    {" + ", ".join(map(str, each.ravel())) + "},\n" for each in INPUTS)
    text = f"enum {{ INPUTS = {len(INPUTS)} }};\nstatic const int8_t inputs[INPUTS][{INPUTS[0].size}] = {{\n{rows}}};\n"
    (directory / "spotter_data.h").write_text(text)


def compare(file):
    lines = [line.split() for line in file.read_text().splitlines()]
    *scores, (cycles,), (stack,) = ([int(word, 16) for word in line[1:]] for line in lines)
    print(f"weights: {sum(w.nbytes + bias.nbytes for w, bias in LAYERS) + CLASSIFIER.nbytes} bytes")
    print(f"stack: {stack} bytes at the deepest")
    print(f"one inference: {cycles / CYCLES_AN_INSTRUCTION / 1e6:.1f} million instructions")
    if not np.array_equal(np.uint32(scores).view(np.int32), jax.vmap(spot)(INPUTS)):
        sys.exit("the scores differ from JAX's")
    print("the scores are exactly JAX's")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", path]:
            export(Path(path))
        case ["compare", path]:
            compare(Path(path))
        case _:
            sys.exit(__doc__)
