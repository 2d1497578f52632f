"""Embed sentences with all-MiniLM-L6-v2, in f32 and in int8, and compare results and speed with ONNX Runtime's."""

import argparse
import os
import sys
import time

import numpy as np
import onnxruntime

import pyxla

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = {"f32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
# The int8 model rounds its activations, so a last bit that differs in one layer can be a whole step in the next.
LEAST_COSINE = {"f32": 0.99999, "int8": 0.99}
SENTENCES = [
    "How do I turn a neural network into a C program?",
    "This compiler exports trained models as plain C.",
    "Deep learning needs a lot of training data.",
    "The cat slept all afternoon in the sun.",
]


def download(file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(REPOSITORY, file)


def tokenize(sentences, length):
    """The model's three inputs, each [sentence, length]."""
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = Padding(length=length), Truncation(length)
    encoded = tokenizer.compile().encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.int64([getattr(each, field) for each in encoded]) for name, field in fields.items()}


def pool(states, mask):
    """A sentence's embedding is the sum over its tokens, scaled to a length of 1."""
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def runners(path, inputs, threads):
    """Two functions that give the state of each token."""
    # The file names its open dimensions, so the shape of one input gives those of the others.
    run = pyxla.compile(pyxla.load(path, inputs={"input_ids": inputs["input_ids"].shape}), threads=threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would take pyxla's cores
    session = onnxruntime.InferenceSession(path, options)
    return {"pyxla": lambda: run(**inputs)[0], "ONNX Runtime": lambda: session.run(None, inputs)[0]}


def milliseconds(call):
    times = []
    for _ in range(20):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * np.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, help="each is compared with the first")
    parser.add_argument("--length", type=int, default=32, help="the tokens that a sentence is padded or cut to")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    inputs = tokenize(options.sentences, options.length)

    for precision, file in FILES.items():
        calls = runners(download(file), inputs, options.threads)
        ours, theirs = (pool(call(), inputs["attention_mask"]) for call in calls.values())
        print(f"\n{precision:<6}{'pyxla':>8}{'ONNX Runtime':>14}")
        for sentence, own, other in zip(options.sentences, ours @ ours[0], theirs @ theirs[0], strict=True):
            print(f"{own:14.4f}{other:14.4f}  {sentence}")
        print(*(f"{milliseconds(call):10.2f} ms" for call in calls.values()), sep=" ")
        cosine = (ours * theirs).sum(axis=1).min()
        print(f"The least cosine between their embeddings is {cosine:.6f}.")
        if not cosine >= LEAST_COSINE[precision]:
            sys.exit("That is too low.")


if __name__ == "__main__":
    main()
