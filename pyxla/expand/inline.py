"""Inlining. One walk copies a module without its calls, fusions, layouts and annotations.

It runs from the caller down, so that each instruction is copied once for each place that runs it however deep the
calls are nested, and it offers every copy to a rule, so that expansion needs no walk of its own.
"""

from __future__ import annotations

from dataclasses import replace

from pyxla.errors import UnsupportedError
from pyxla.expand.layouts import expand_bitcast, plain_shape
from pyxla.ir import Builder, Computation, Instruction, Metadata, Module, Rule, Shape, ops
from pyxla.ir.graphs import Walk, run_nested
from pyxla.ir.instruction import NO_METADATA
from pyxla.ir.limits import MAX_INLINED_INSTRUCTIONS

_CALLS = (ops.Call, ops.Fusion)


def inline(module: Module, rule: Rule, strict: bool) -> Module:
    """The module with each call and fusion replaced by its instructions, each of plain shape and offered to `rule`.

    Unless `strict`, a bitcast that cannot be expanded stays.
    """
    _require_bounded_growth(module)
    separate = {module.entry}
    for computation in module.computations:
        if computation.callees:
            for each in computation.instructions:
                if (callees := each.callees) and not isinstance(each.op, _CALLS):
                    separate.update(callees)
    inliner = _Inliner(rule, strict)
    for computation in module.computations:
        if computation in separate:
            inliner.copy(computation)
    return replace(module, entry=inliner.copies[module.entry], is_scheduled=False, extras=(), unused=())


def _require_bounded_growth(module: Module) -> None:
    """Forty functions that each call the next one twice stand for a trillion instructions."""
    limit = MAX_INLINED_INSTRUCTIONS + sum(len(each.instructions) for each in module.computations)
    sizes: dict[Computation, int] = {}
    for computation in module.computations:
        size = len(computation.instructions)
        for instruction in computation.instructions if computation.callees else ():
            for callee in instruction.callees:
                size += sizes[callee]
            if size > limit:
                raise UnsupportedError(
                    f"{instruction.place}: inlining the calls in %{computation.name} would add more than the limit of "
                    f"{MAX_INLINED_INSTRUCTIONS:,} instructions; put repeated calls into a loop"
                )
        sizes[computation] = size


def _from(old: Instruction, outer: Metadata = NO_METADATA) -> Metadata:
    """The metadata for a copy of `old`, which remembers it for the memory report. Often only the call knows a line."""
    kept, origin = outer if outer.source_file and not old.metadata.source_file else old.metadata, old.metadata.origin
    caller = kept.caller or outer.caller
    return Metadata(kept.op_type, kept.op_name, kept.source_file, kept.source_line, origin or old, caller)


class _Inliner:
    def __init__(self, rule: Rule, strict: bool) -> None:
        self.copies: dict[Computation, Computation] = {}
        self._rule, self._strict = rule, strict
        self._shapes: dict[int, Shape] = {}  # by the identity of the original, which is cheaper to hash

    def copy(self, computation: Computation) -> None:
        build = Builder(computation.name, self._rule)
        values = {
            each: build.keep(Instruction(each.op, (), self._plain(each.shape), each.name, _from(each), each.line))
            for each in computation.parameters
        }
        run_nested(self._add(build, computation, values, NO_METADATA))
        self.copies[computation] = build.finish(values[computation.root])

    def _add(
        self, build: Builder, computation: Computation, values: dict[Instruction, Instruction], outer: Metadata
    ) -> Walk:
        """Add the instructions of a computation whose parameters are in `values`. `outer` is its call's."""
        for old in computation.instructions:
            if old in values:
                continue
            op, operands = old.op, tuple([values[each] for each in old.operands])
            metadata = _from(old, outer)
            build.metadata, build.line = metadata, old.line
            if isinstance(op, _CALLS):
                inner = dict(zip(op.function.parameters, operands, strict=True))
                yield self._add(build, op.function, inner, metadata)
                values[old] = inner[op.function.root]
            elif isinstance(op, ops.Bitcast) and (moved := self._bitcast(build, old, operands[0])):
                values[old] = moved
            else:
                extras = old.extras if isinstance(op, ops.Unknown) else ()
                new = Instruction(op, operands, self._plain(old.shape), old.name, metadata, old.line, extras)
                values[old] = build.append(
                    new.map_callees(self.copies.__getitem__) if op._callee_fields or extras else new
                )

    def _bitcast(self, build: Builder, old: Instruction, x: Instruction) -> Instruction | None:
        """No rule can do this, since it takes the layouts that the copy has lost."""
        try:
            return expand_bitcast(build, old, x)
        except UnsupportedError:
            if self._strict:
                raise
            return None

    def _plain(self, shape: Shape) -> Shape:
        if (plain := self._shapes.get(id(shape))) is None:
            plain = self._shapes[id(shape)] = plain_shape(shape)
        return plain
