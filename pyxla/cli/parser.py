"""The grammar and help of the command line."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyxla
from pyxla.cli import commands

_EXAMPLES = """\
examples:
  pyxla run model.hlo --input a.npy b.npy --output out.npz
  pyxla run model.py:step --shapes 'f32[8,128]' --profile
  pyxla export saved_model/ out/ --shapes x=1,4 --name classifier
  pyxla export short=net.mlir long=net.mlir out/ --shapes short:x=1,32 long:x=1,128 --weights file
  pyxla memory dump.txt --html report.html
"""
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}  # so that repeating a flag adds to it
_DONATE = "the arguments that may be overwritten"


def build_parser() -> argparse.ArgumentParser:
    """The parser, whose result has the function to call in `command`."""
    parser = argparse.ArgumentParser(
        prog="pyxla", description=pyxla.__doc__, epilog=_EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"pyxla {pyxla.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(function: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        text = inspect.getdoc(function) or ""
        sub = subparsers.add_parser(function.__name__, help=text.split("\n")[0], description=text, allow_abbrev=False)
        sub.set_defaults(command=function)
        return sub

    add = _with_backend(_with_model(command(commands.run))).add_argument
    add("--input", **_SEVERAL, default=[], metavar="FILE", help="the arguments' arrays: a.npy, NAME=a.npy or all.npz")
    add("--random", action="store_true", help="run on seeded random arguments")
    add("--output", type=Path, metavar="FILE.npz", help="save the results as arr_0, arr_1, ... and do not print them")
    add("--save-variables", type=Path, metavar="FILE.npz", help="save the variables after the call")
    add("--profile", action="store_true", help="print the time of each kernel")
    add("--stages", type=Path, metavar="DIRECTORY", help="write the module after each pass, the plan and the C")

    add = _with_backend(_with_model(command(commands.export), several=True)).add_argument
    add("directory", type=Path, metavar="DIRECTORY", help="the folder to write")
    add("--name", default="model", help="the prefix of the C names and files (default: model)")
    add("--donate", **_SEVERAL, metavar="N", help=_DONATE)
    add("--weights", choices=["embedded", "file"], help="in the program, or in NAME.weights (default: embedded)")

    add = _with_model(command(commands.memory)).add_argument
    add("--donate", **_SEVERAL, type=int, metavar="N", help=_DONATE)
    add("--json", type=Path, metavar="PATH", help="also write the report as JSON")
    add("--html", type=Path, metavar="PATH", help="also write the report as one interactive page")
    add("--optimize", action=argparse.BooleanOptionalAction, help="fuse and schedule first (default: unless scheduled)")

    add = _with_model(command(commands.convert)).add_argument
    add("destination", type=Path, metavar="DESTINATION", help="the file to write, or - for standard output")
    add("--to", choices=["text", "proto"], help="(default: proto for a name that ends in .pb or .binpb, else text)")

    _with_model(command(commands.info))
    add = command(commands.plugins).add_argument
    add("--check", metavar="BACKEND", help="instead, run the conformance test on that backend")
    return parser


def _with_model(parser: argparse.ArgumentParser, several: bool = False) -> argparse.ArgumentParser:
    parser.add_argument(
        "model",
        nargs="+" if several else None,
        metavar="MODEL",
        help="an HLO, StableHLO, ONNX or TensorFlow file or folder, or a JAX function: model.py:step",
    )
    add = parser.add_argument_group("reading the model").add_argument
    add("--shapes", **_SEVERAL, default=[], metavar="SHAPE", help="f32[8,128] for a function; NAME=1,4 for a file")
    add("--format", help="the file's format (default: told by its content)")
    add("--outputs", **_SEVERAL, metavar="TENSOR", help="the tensors of a TensorFlow graph to compute")
    add("--targets", **_SEVERAL, metavar="NODE", help="the nodes of a TensorFlow graph to run for their effects")
    add("--signature", action="append" if several else "store", help="the signature of a SavedModel")
    add("--variables", type=Path, metavar="FILE.npz", help="the first values of a TensorFlow model's variables")
    add("--max-iterations", type=int, metavar="N", help="the room in a TensorFlow list that a loop makes grow")
    return parser


def _with_backend(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument_group("compiling").add_argument
    add("--backend", default="cpu", help="one of those that `pyxla plugins` lists (default: cpu)")
    add("--threads", type=int, metavar="N", help="the most threads to use")
    add("--target", help="the vector instructions to use, such as native, avx2, portable or wasm")
    add("--assume-finite", action="store_const", const=True, help="take 0 * x for 0, which speeds up derivatives")
    add("--option", action="append", default=[], metavar="KEY=VALUE", help="any other option of the backend")
    return parser
