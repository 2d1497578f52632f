"""Export DistilGPT-2 as a C program that continues a list of token ids, build it, and check it against jax.jit."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import generate
import gpt2
import jax
import numpy as np

import pyxla

LONGEST = 128
CHUNK = 16  # tokens of the prompt that are read at a time; it divides LONGEST


def export(weights, folder):
    """Write the model's C, its weights file and `main.c`; then build them into `folder/gpt2`."""

    def read(cache, tokens, start, count):
        return gpt2.predict(constants, cache, tokens, start, last=count - 1)

    constants, cache = jax.device_put(weights), gpt2.empty_cache(weights, LONGEST)
    lower = pyxla.jit(read).lower
    entry_points = {
        "prefill": lower(cache, np.zeros(CHUNK, np.int32), np.int32(0), np.int32(0)),
        "decode": lower(cache, np.zeros(1, np.int32), np.int32(0), np.int32(0)),
    }
    donated = dict.fromkeys(entry_points, range(len(jax.tree.leaves(cache))))
    pyxla.export(entry_points, folder, name="gpt2", target="native", weights="file", donate_argnums=donated)
    shutil.copy(Path(__file__).with_name("main.c"), folder)
    subprocess.run(["make", "-s", "libgpt2.a"], cwd=folder, check=True)
    vocabulary = f"-DVOCABULARY={len(weights['wte.weight'])}"
    subprocess.run(["cc", "-O2", vocabulary, "main.c", "libgpt2.a", "-lm", "-o", "gpt2"], cwd=folder, check=True)


def run_program(folder, prompt, count):
    """The tokens that the C program adds."""
    command = [folder.resolve() / "gpt2", folder / "gpt2.weights", str(count), *map(str, prompt)]
    return [int(each) for each in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write it")
    folder = parser.parse_args().folder
    weights, tokenizer = gpt2.download()
    export(weights, folder)

    prompt, count = tokenizer.encode(generate.TEXT).ids, 32
    print(f"$ {folder / 'gpt2'} {folder / 'gpt2.weights'} {count}", *prompt, flush=True)
    tokens = run_program(folder, prompt, count)
    print(*tokens, f"\n\n{tokenizer.decode(prompt + tokens)}\n")
    cache = gpt2.empty_cache(weights, LONGEST)
    if tokens != generate.generate(jax.jit(gpt2.predict), jax.device_put(weights), cache, prompt, count)[0]:
        sys.exit("jax.jit gave other tokens")
    print("jax.jit gave the same tokens.")


if __name__ == "__main__":
    main()
