"""Continue a text with DistilGPT-2, under pyxla.jit and under jax.jit, and compare their tokens and their speed."""

import argparse
import statistics
import sys
import time

import gpt2
import jax
import numpy as np

import pyxla

ROUNDS = 5
TEXT = "The history of computing began when"


def generate(predict, weights, cache, prompt, count):
    """The `count` likeliest tokens after `prompt`, and the seconds that each took once the prompt had been read."""
    cache, token = predict(weights, cache, np.int32(prompt), 0)
    tokens = [token.item()]
    start = time.perf_counter()
    for position in range(len(prompt), len(prompt) + count - 1):
        cache, token = predict(weights, cache, token, position)  # The cache is donated, and so updated in place.
        tokens.append(token.item())
    return tokens, (time.perf_counter() - start) / (count - 1)


def race(weights, prompt, count):
    """For each compiler, its tokens and its median seconds a token. The rounds alternate; the first one compiles."""
    rivals = {
        "pyxla.jit": (pyxla.jit(gpt2.predict, donate_argnames="cache"), weights),
        "jax.jit": (jax.jit(gpt2.predict, donate_argnames="cache"), jax.device_put(weights)),
    }
    tokens, seconds = {}, {name: [] for name in rivals}
    for _ in range(1 + ROUNDS):
        for name, (predict, own_weights) in rivals.items():
            cache = gpt2.empty_cache(weights, len(prompt) + count)
            tokens[name], elapsed = generate(predict, own_weights, cache, prompt, count)
            seconds[name].append(elapsed)
    return tokens, {name: statistics.median(each[1:]) for name, each in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default=TEXT)
    parser.add_argument("--tokens", type=int, default=48, help="how many to add (default: 48)")
    parser.add_argument("--profile", action="store_true", help="also print the time of each kernel for one token")
    options = parser.parse_args()

    weights, tokenizer = gpt2.download()
    prompt, longest = tokenizer.encode(options.text).ids, len(weights["wpe.weight"])
    if not prompt or not 2 <= options.tokens <= longest - len(prompt):
        parser.error(f"give some text and at least 2 new tokens, and no more than {longest} tokens in all")
    tokens, seconds = race(weights, prompt, options.tokens)
    print(tokenizer.decode(prompt + tokens["pyxla.jit"]), end="\n\n")
    for name, each in seconds.items():
        print(f"{name:10}{1 / each:7.1f} tokens a second")
    if options.profile:
        arguments = weights, gpt2.empty_cache(weights, len(prompt) + options.tokens), np.int32([0]), np.int32(0)
        module = pyxla.jit(gpt2.predict, donate_argnames="cache").lower(*arguments)
        donated = [number for number, name in enumerate(module.argument_names) if name.startswith("cache")]
        print(pyxla.compile(module, donate_argnums=donated).profile(*jax.tree.leaves(arguments)))
    if tokens["pyxla.jit"] != tokens["jax.jit"]:
        sys.exit(f"the tokens differ; jax.jit gave: {tokenizer.decode(tokens['jax.jit'])}")
    print("Both gave the same tokens.")


if __name__ == "__main__":
    main()
