"""What all routines share: a signature that is checked, a batch, options, and work space."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyxla.errors import UnsupportedError, VerifyError
from pyxla.ir import Builder, ElementType, Instruction, Shape, ops
from pyxla.plugin import CFunction
from pyxla.routines.templates import instantiate

REAL = (ElementType.F32, ElementType.F64)
INEXACT = (*REAL, ElementType.C64, ElementType.C128)
STATUS = Shape(ElementType.S32)  # LAPACK's `info`: zero if all went well
VECTOR_BYTES = 64  # the widest that the C is built for
SMALL = ("IS_SMALL",)  # the flag for C without blocking or threads
GROUP = 16  # as in c/call.h

MOST_SCRATCH_BYTES = 1 << 20
LEAST_ACROSS = 6  # matrices, for which one in each lane is faster than one after another
_LARGE_SIDE = 40  # from here on, blocking repays the time that it takes to compile


class Job(NamedTuple):
    """What a routine does for each element of the batch."""

    results: Sequence[Shape]
    sizes: Sequence[int]  # what the C function reads with `size_at`
    cost: int  # roughly the operations in one task
    work_bytes: int = 0
    flags: tuple[str, ...] = ()  # macros that select a variant of the C
    tasks: int = 1
    across: int = 0  # the vectors of work space that `c/NAME_across.h` needs to do this in each lane; 0 if it cannot
    pack_bytes: int = 0  # of each thread's scratch, for `c/gemm.h`

    def blocked(self, dtype: ElementType, side: int, longest: int) -> Job:
        """With the C that suits a factorization of `side` steps, in which no matrix is longer than `longest`."""
        if is_small(side):
            return self._replace(flags=SMALL)
        longest = max(longest, 64)
        depth = min(longest * dtype.byte_width, 256 * dtype.real_type.byte_width)
        panels = depth // dtype.real_type.byte_width * min(-(-longest * dtype.byte_width // 256) * 256, 768)
        return self._replace(pack_bytes=panels + (6 * depth // 256 + 1) * 256)


class Routine(NamedTuple):
    """A custom call that is the function `name` of `c/name.h` in compiled code, and `reference` in the interpreter.

    `signature` has a word for each operand, with a letter for each dimension after the batch: "mm mn" takes a square
    matrix and another with as many rows. `plan(dtype, **sizes, **options)` is given the element type and the value of
    each letter. `reference(*operands, **options)` is given one element of the batch or, if `takes_batch`, all of it.
    A word that starts with "#" is an operand of s32 indices.
    """

    name: str
    signature: str
    plan: Callable[..., Job]
    reference: Callable[..., Sequence[Any]]
    options: tuple[str, ...] = ()
    dtypes: Collection[ElementType] = INEXACT
    takes_batch: bool = False

    @property
    def target(self) -> str:
        return f"pyxla_{self.name}"

    def __call__(self, build: Builder, *operands: Instruction, **options: int) -> list[Instruction]:
        """Add a call of the routine, and give its results."""
        shapes = [each.shape for each in operands]
        job, batch = self._job(shapes, options)
        if any(each.size == 0 for each in shapes):  # the results then follow from the shapes alone
            zeros = [np.zeros(each.dimensions, each.element_type.dtype) for each in shapes]
            return [build.constant(each) for each in self._run(job, batch, zeros, options)][: len(job.results)]
        config = ", ".join(f"{key} = {int(value)}" for key, value in options.items())
        op = ops.CustomCall(self.target, f"{{{config}}}")
        return build.unpack(build.emit(op, *operands, shape=_result_shape(job, batch)))[: len(job.results)]

    def evaluate(self, instruction: Instruction, *operands: np.ndarray) -> list[np.ndarray]:
        job, batch, options = self._read(instruction)
        return self._run(job, batch, operands, options)

    def c_source(self, instruction: Instruction) -> CFunction:
        job, batch, _ = self._read(instruction)
        dtype, count, words = instruction.operands[0].shape.element_type, math.prod(batch), _work_words(job)
        sizes = (words, len(job.results), job.pack_bytes, count, *map(int, job.sizes))  # as c/call.h reads them
        if job.across and not dtype.is_complex and count >= LEAST_ACROSS:
            name, sources = instantiate(f"{self.name}_across", dtype)
            tasks, scratch_bytes, cost = -(-count // GROUP), job.across * VECTOR_BYTES, job.cost * GROUP
        else:
            name, sources = instantiate(self.name, dtype, job.flags)
            tasks, scratch_bytes, cost = count * job.tasks, job.pack_bytes + (0 if words else job.work_bytes), job.cost
        return CFunction(name, sources, sizes, tasks, scratch_bytes, cost)

    def _read(self, instruction: Instruction) -> tuple[Job, tuple[int, ...], dict[str, int]]:
        # A file may name the target too, and the C trusts its sizes, so all is checked again.
        assert isinstance(instruction.op, ops.CustomCall)
        options, shapes = read_options(instruction), [each.shape for each in instruction.operands]
        with errors_at(instruction.place):
            job, batch = self._job(shapes, options)
            if not all(each.size for each in shapes):
                raise VerifyError(f"{self.name} takes no array without elements")
            expected = _result_shape(job, batch)
            if instruction.op.aliases or not instruction.shape.compatible(expected):
                raise VerifyError(f"{self.name} gives {expected}, in storage of its own")
        return job, batch, options

    def _job(self, shapes: Sequence[Shape], options: dict[str, int]) -> tuple[Job, tuple[int, ...]]:
        words = self.signature.split()
        if len(shapes) != len(words) or sorted(options) != sorted(self.options):
            raise VerifyError(f"{self.name} takes {len(words)} operands and the options {list(self.options)}")
        dtype, batch = shapes[0].element_type, shapes[0].dimensions[: -len(words[0])]
        if dtype not in self.dtypes:
            raise UnsupportedError(f"{self.name} works on {', '.join(map(str, self.dtypes))}, not on {dtype}")
        sizes: dict[str, int] = {}
        typed = [(ElementType.S32 if word[0] == "#" else dtype, word.lstrip("#")) for word in words]
        for (own, word), shape in zip(typed, shapes, strict=True):
            sizes = dict(zip(word, shape.dimensions[len(batch) :], strict=False)) | sizes
            if not shape.compatible(Shape(own, (*batch, *(sizes.get(letter, -1) for letter in word)))):
                wanted = ", ".join(f"{each}[...,{','.join(letters)}]" for each, letters in typed)
                raise VerifyError(f"{self.name} takes {wanted}, not {', '.join(map(str, shapes))}")
        return self.plan(dtype, **sizes, **options), batch

    def _run(
        self, job: Job, batch: tuple[int, ...], operands: Sequence[np.ndarray], options: dict[str, int]
    ) -> list[np.ndarray]:
        results = [np.zeros(each.dimensions, each.element_type.dtype) for each in _result_shape(job, batch).elements]
        if any(each.size for each in results):
            with np.errstate(all="ignore"):
                for index in [()] if self.takes_batch else np.ndindex(batch):
                    values = self.reference(*(each[index] for each in operands), **options)
                    for result, value in zip(results, values, strict=False):
                        result[index] = value
        return results


@contextlib.contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Names the place in a refusal by a routine or the builder, which see only shapes."""
    try:
        yield
    except (VerifyError, UnsupportedError) as error:
        raise type(error)(f"{place}: {error}") from None


def read_options(instruction: Instruction) -> dict[str, int]:
    """The whole numbers and truth values in a custom call's config, such as `{uplo = 76 : ui8, left = true}`."""
    assert isinstance(instruction.op, ops.CustomCall)
    found = re.findall(r'\b(\w{1,64})"?\s*[=:]\s*(-?[0-9]{1,18}|true|false)(?![\w.])', instruction.op.config)
    return {key: int({"true": 1, "false": 0}.get(value, value)) for key, value in found}


def reinterpret(build: Builder, x: Instruction, shape: Shape) -> Instruction:
    """The same storage with another shape. Unlike a reshape or a conversion, it never becomes a kernel."""
    while isinstance(x.op, ops.Bitcast):
        x = x.operands[0]
    return x if x.shape == shape else build.emit(ops.Bitcast(), x, shape=shape)


def is_small(side: int) -> bool:
    """Whether a factorization of so many steps gets the C without blocking, which compiles in a third of the time."""
    return side < _LARGE_SIDE


def padded_bytes(dtype: ElementType, rows: int, columns: int) -> int:
    """The most work space that `take_matrix` of c/matrix.h takes for this many rows, in one matrix or several."""
    vectors = -(-columns * dtype.byte_width // VECTOR_BYTES)
    return rows * (vectors + (vectors % 4 == 0)) * VECTOR_BYTES


def _work_words(job: Job) -> int:
    """Work space that is too large for scratch is a last result, of this many 64-bit words a task."""
    fits = job.pack_bytes + job.work_bytes <= MOST_SCRATCH_BYTES
    return 0 if fits else -(-job.work_bytes // VECTOR_BYTES) * VECTOR_BYTES // 8


def _result_shape(job: Job, batch: tuple[int, ...]) -> Shape:
    work = [Shape(ElementType.U64, (job.tasks * words,))] if (words := _work_words(job)) else []
    return Shape.tuple(each.with_dimensions(batch + each.dimensions) for each in (*job.results, *work))
