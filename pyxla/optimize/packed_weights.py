"""Packs a contraction's constant weights into panels now, in the order in which its microkernel will read them.

    dot(x, f32[256,512] w)     =>     dot(x, reshape(transpose(f32[32,256,16] panels)))

The reshape and the transpose fuse into the index of a load. Narrow integers also get the terms that one instruction
takes side by side: s8[32,64,16,4]. The layout does not depend on the other operand's rows, so that entry points for
different batch sizes still share their weights.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pyxla.ir import Computation, Copier, Instruction, Literal, Module, map_computations, ops, replace_instructions
from pyxla.machine import SMALL_WEIGHT, Machine

_MANY_PANELS = 8  # so that the zeros which fill the last one hardly count


class _Layout(NamedTuple):
    """The dimensions of K, in the order in which the left operand stores them, and those of the columns."""

    k: tuple[int, ...]
    columns: tuple[int, ...]
    panel: int
    depth: int


def pack_constant_weights(module: Module, machine: Machine) -> Module:
    return map_computations(module, partial(_pack, machine=machine)) if machine.vector_bytes else module


def has_small_weights(x: Instruction) -> bool:
    """Whether it is a constant of signed bytes on which no dot product saturates."""
    return isinstance(x.op, ops.Constant) and x.op.literal is not None and _are_small(x.op.literal.view())


def _are_small(values: np.ndarray) -> bool:
    if values.dtype != np.int8:
        return False
    return bool(values.min(initial=0) >= -SMALL_WEIGHT and values.max(initial=0) <= SMALL_WEIGHT)


def terms_in_a_word(contraction: Instruction, machine: Machine, rhs_is_small: bool = False) -> int:
    lhs, rhs = (each.shape.element_type for each in contraction.operands)
    return machine.word_terms(lhs, rhs, contraction.shape.element_type, rhs_is_small)


def _pack(computation: Computation, machine: Machine) -> Computation:
    chosen: dict[Instruction, tuple[np.ndarray, _Layout]] = {}
    for weights in {each.operands[1] for each in computation.instructions if isinstance(each.op, ops.Contraction)}:
        if weights.shape.size > machine.packed_elements and (values := _values(weights, computation)) is not None:
            is_small = _are_small(values)
            layout, *others = {_layout(user, weights, is_small, machine) for user in computation.users[weights]}
            if layout and not others:
                chosen[weights] = values, layout
    return replace_instructions(computation, chosen, lambda copier, weights: _in_panels(copier, *chosen[weights]))


def _values(x: Instruction, computation: Computation) -> np.ndarray | None:
    """Of a constant that is at most rearranged. None also if it has other readers, since it would be kept twice."""
    match x.op, x.operands:
        case ops.Constant(literal), _ if literal:
            return literal.view()
        case ops.Transpose() | ops.Reshape(), [source] if len(computation.users[source]) == 1:
            if (values := _values(source, computation)) is not None:
                if isinstance(x.op, ops.Transpose):
                    return values.transpose(x.op.permutation)
                return values.reshape(x.shape.dimensions)
    return None


def _layout(user: Instruction, weights: Instruction, is_small: bool, machine: Machine) -> _Layout | None:
    """None unless all rows meet the same matrix, whose columns are the result's last, and fill panels or are many."""
    match user.op:
        case ops.Dot(lhs_batch=()) as op if user.operands[0] is not weights:
            axes, places, columns = op.rhs_contracting, op.lhs_contracting, op.rhs_free(weights.shape.rank)
        case ops.Convolution(dimensions=d, feature_group_count=1, batch_group_count=1) if (
            user.operands[0] is not weights and d.output_feature == user.shape.rank - 1
        ):
            axes, places = (*d.kernel_spatial, d.kernel_input_feature), (*d.input_spatial, d.input_feature)
            columns = (d.kernel_output_feature,)
        case _:
            return None
    if not axes or not columns:
        return None
    k, sizes = tuple(axis for _, axis in sorted(zip(places, axes, strict=True))), weights.shape.dimensions
    lanes, depth = machine.lanes(user.shape.element_type.byte_width), terms_in_a_word(user, machine, is_small)
    widths, count = [lanes * vectors for vectors in (machine.panel_vectors, 2)], sizes[columns[-1]]
    is_large = (
        len(columns) == 1 and count >= _MANY_PANELS * widths[0] and weights.shape.byte_size >= machine.l2_bytes // 2
    )
    panel = next((each for each in widths if count % each == 0), widths[0] if is_large else None)
    return _Layout(k, tuple(columns), panel, depth) if panel and sizes[k[-1]] % depth == 0 else None


def _in_panels(copier: Copier, values: np.ndarray, layout: _Layout) -> Instruction:
    build, order = copier.build, (*layout.k, *layout.columns)
    matrix, terms = values.transpose(order), math.prod(values.shape[d] for d in layout.k)
    flat, columns = matrix.reshape(terms, -1), values.size // terms
    if spare := -columns % layout.panel:
        flat = np.pad(flat, [(0, 0), (0, spare)])
    cut = flat.reshape(terms // layout.depth, layout.depth, -1, layout.panel)
    panels = build.constant(Literal.of(cut.transpose(2, 0, 3, 1)))
    filled = build.reshape(build.transpose(panels, (1, 3, 0, 2)), (*matrix.shape[:-1], matrix.shape[-1] + spare))
    unpacked = build.slice_along(filled, matrix.ndim - 1, 0, matrix.shape[-1]) if spare else filled
    return build.transpose(unpacked, [order.index(d) for d in range(len(order))])
