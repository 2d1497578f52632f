"""The custom call `edit_distance`: (s32[batch, m], s32[batch, n]) -> s32[batch].

For each pair of rows, it gives the fewest insertions, deletions and substitutions that turn one into the other.
From JAX: `jax.ffi.ffi_call("edit_distance", jax.ShapeDtypeStruct((batch,), jnp.int32))(a, b)`, under `pyxla.jit`.
"""

from pathlib import Path

import numpy as np

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla.plugin import CFunction, CustomCall, Instruction, hookimpl

_LONGEST = (1 << 18) - 1  # so that one row of the table fits a task's MiB of scratch


def _sizes(call: Instruction) -> tuple[int, int, int]:
    """The batch and both lengths. A model file may declare any shapes, and the C trusts these numbers, so check."""
    shapes = [each.shape for each in (*call.operands, call)]
    if all(shape.element_type is ElementType.S32 for shape in shapes):
        match [shape.dimensions for shape in shapes]:
            case [(batch, m), (second, n), (third,)] if batch == second == third:
                return batch, m, n
    raise VerifyError(f"{call.place}: edit_distance takes s32[batch,m] and s32[batch,n], and gives s32[batch]")


def evaluate(call: Instruction, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """For the interpreter. It fills the table a row at a time, for the whole batch at once."""
    batch, m, n = _sizes(call)
    steps = np.arange(n + 1)
    row = np.broadcast_to(steps, (batch, n + 1))
    for i in range(m):
        without_insertions = np.minimum(row[:, 1:] + 1, row[:, :-1] + (a[:, i, None] != b))
        row = np.minimum.accumulate(np.insert(without_insertions, 0, i + 1, axis=1) - steps, axis=1) + steps
    return [row[:, -1].astype(np.int32)]


def c_source(call: Instruction) -> CFunction:
    """For the cpu backend and for export. Each pair is a task, so a large batch is shared among threads."""
    batch, m, n = _sizes(call)
    if n > _LONGEST:
        raise UnsupportedError(f"{call.place}: the second sequences may have {_LONGEST} elements, not {n}")
    source = Path(__file__).with_name("edit_distance.c").read_text(encoding="utf-8")
    return CFunction("edit_distance", (source,), sizes=(m, n), tasks=batch, scratch_bytes=4 * (n + 1), cost=m * n)


@hookimpl
def pyxla_custom_calls() -> list[CustomCall]:
    return [CustomCall("edit_distance", evaluate=evaluate, c_source=c_source)]
