"""A compiled program, with all that is needed to run it, and its form in the cache."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from typing import NamedTuple

from pyxla import Builder, Literal, Module, Shape
from pyxla.plugin import Instruction
from pyxla.provisional import from_proto

_LENGTH_BYTES = 8


class Artifact(NamedTuple):
    library: bytes  # shared, or an image; empty for a program of prebuilt kernels
    entry: str  # the name of its `pyxla_program`
    temp_bytes: int
    scratch_bytes: int  # for each thread
    threads: int
    donations: dict[int, int]  # from result to argument
    constants: Sequence[Literal]
    failures: Sequence[str]  # what each status but 0 means
    host_calls: dict[int, Instruction]

    def to_bytes(self, known: Sequence[Literal]) -> bytes:
        """The length of a head in JSON, the head, and then the library, the constants and the host calls.

        Constants that are among `known`, the module's own, are only referred to.
        """
        numbers = {literal: number for number, literal in enumerate(known)}
        blobs = [self.library, *(each.to_bytes() for each in self.constants if each not in numbers)]
        blobs += map(_call_to_bytes, self.host_calls.values())
        head = {
            "entry": self.entry,
            "sizes": [self.temp_bytes, self.scratch_bytes, self.threads],
            "donations": list(self.donations.items()),
            "constants": [numbers.get(each, str(each.shape.without_layout())) for each in self.constants],
            "failures": self.failures,
            "host_calls": list(self.host_calls),
            "blobs": list(map(len, blobs)),
        }
        text = json.dumps(head).encode()
        return b"".join([len(text).to_bytes(_LENGTH_BYTES), text, *blobs])

    @staticmethod
    def from_bytes(content: bytes, known: Sequence[Literal]) -> Artifact:
        stream = io.BytesIO(content)
        head = json.loads(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES))))
        blobs = map(stream.read, head["blobs"])
        library = next(blobs)
        constants = [
            known[each] if isinstance(each, int) else Literal.from_bytes(Shape.parse(each), next(blobs))
            for each in head["constants"]
        ]
        calls = {number: from_proto(next(blobs), verify=False).entry.root for number in head["host_calls"]}
        temp_bytes, scratch_bytes, threads = head["sizes"]
        donations, failures = dict(head["donations"]), head["failures"]
        return Artifact(
            library, head["entry"], temp_bytes, scratch_bytes, threads, donations, constants, failures, calls
        )


def _call_to_bytes(call: Instruction) -> bytes:
    build = Builder()
    alone = build.keep(call.with_operands(tuple(build.parameter(each.shape) for each in call.operands)))
    return Module("call", build.finish(alone)).to_proto()
