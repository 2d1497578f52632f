"""Export all-MiniLM-L6-v2 as a C program that embeds token ids, build it, and check it against ONNX Runtime."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import embed
import numpy as np
import onnxruntime

import pyxla

LENGTH = 32


def export(path, folder):
    """Write the model's C, with its weights, and `main.c`; then build them into `folder/minilm`."""
    pyxla.export(pyxla.load(path, inputs={"input_ids": (1, LENGTH)}), folder, name="minilm", target="native")
    shutil.copy(Path(__file__).with_name("main.c"), folder)
    subprocess.run(["make", "-s", "libminilm.a"], cwd=folder, check=True)
    subprocess.run(["cc", "-O2", "main.c", "libminilm.a", "-lm", "-o", "minilm"], cwd=folder, check=True)


def run_program(folder, ids):
    """The embedding that the C program prints."""
    command = [folder.resolve() / "minilm", *map(str, ids)]
    return np.float32(subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write it")
    parser.add_argument("--precision", choices=embed.FILES, default="f32")
    options = parser.parse_args()
    path = embed.download(embed.FILES[options.precision])
    export(path, options.folder)

    inputs = embed.tokenize(embed.SENTENCES[:1], LENGTH)
    ids = inputs["input_ids"][inputs["attention_mask"] == 1]
    print(f"$ {options.folder / 'minilm'}", *ids, flush=True)
    ours = run_program(options.folder, ids)
    (theirs,) = embed.pool(onnxruntime.InferenceSession(path).run(None, inputs)[0], inputs["attention_mask"])
    print(*ours[:6], f"...\nThe cosine between that and ONNX Runtime's embedding is {ours @ theirs:.6f}.")
    if not ours @ theirs >= embed.LEAST_COSINE[options.precision]:
        sys.exit("That is too low.")


if __name__ == "__main__":
    main()
