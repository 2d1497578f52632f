"""Export DistilGPT-2 as a C program that continues a list of token ids, build it, and check it against jax.jit."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import generate
import gpt2
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import pyxla

LONGEST = 128


def export(weights, folder):
    """Write the model's C, its weights as one file, and `main.c`; then build them into `folder/gpt2`."""
    ends = np.cumsum([each.size for each in weights.values()])

    def continue_tokens(packed, tokens, given, wanted):
        """Fill tokens[given:wanted]. The cache is the loop's state, and so lies in the arena."""

        def step(position, state):
            # In here a slice is read where it lies. Outside the loop, each would be copied to become part of its state.
            unpacked = {
                name: packed[end - each.size : end].reshape(each.shape)
                for (name, each), end in zip(weights.items(), ends, strict=True)
            }
            cache, tokens = state
            cache, guess = gpt2.predict(unpacked, cache, tokens[position, None], position)
            return cache, tokens.at[position + 1].set(jnp.where(position + 1 < given, tokens[position + 1], guess[0]))

        cache = jax.tree.map(jnp.zeros_like, gpt2.empty_cache(weights, LONGEST))
        return lax.fori_loop(0, wanted - 1, step, (cache, tokens))[1]

    packed = np.concatenate([each.ravel() for each in weights.values()])
    module = pyxla.jit(continue_tokens).lower(packed, np.zeros(LONGEST, np.int32), np.int32(0), np.int32(0))
    pyxla.export(module, folder, name="gpt2", target="native")
    packed.tofile(folder / "weights.bin")
    shutil.copy(Path(__file__).with_name("main.c"), folder)
    subprocess.run(["make", "-s", "libgpt2.a"], cwd=folder, check=True)
    vocabulary = f"-DVOCABULARY={len(weights['wte.weight'])}"
    subprocess.run(["cc", "-O2", vocabulary, "main.c", "libgpt2.a", "-lm", "-o", "gpt2"], cwd=folder, check=True)


def run_program(folder, prompt, count):
    """The tokens that the C program adds."""
    command = [folder.resolve() / "gpt2", folder / "weights.bin", str(count), *map(str, prompt)]
    return [int(each) for each in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write it")
    folder = parser.parse_args().folder
    weights, tokenizer = gpt2.download()
    export(weights, folder)

    prompt, count = tokenizer.encode(generate.TEXT).ids, 32
    print(f"$ {folder / 'gpt2'} {folder / 'weights.bin'} {count}", *prompt, flush=True)
    tokens = run_program(folder, prompt, count)
    print(*tokens, f"\n\n{tokenizer.decode(prompt + tokens)}\n")
    cache = gpt2.empty_cache(weights, LONGEST)
    if tokens != generate.generate(jax.jit(gpt2.predict), jax.device_put(weights), cache, prompt, count)[0]:
        sys.exit("jax.jit gave other tokens")
    print("jax.jit gave the same tokens.")


if __name__ == "__main__":
    main()
