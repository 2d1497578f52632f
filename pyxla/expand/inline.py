"""Inlining. One walk copies a module without its calls, fusions, layouts and annotations.

It runs from the caller down, so that each instruction is copied once for each place that runs it however deep the
calls are nested, and it offers every copy to a rule, so that expansion needs no walk of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pyxla.errors import UnsupportedError
from pyxla.expand.layouts import expand_bitcast, plain_shape
from pyxla.ir import Builder, Computation, Instruction, Metadata, Module, Rule, Shape, ops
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
                if not isinstance(each.op, _CALLS):
                    separate.update(each.callees)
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
            size += sum(sizes[callee] for callee in instruction.callees)
            if size > limit:
                raise UnsupportedError(
                    f"{instruction.place}: inlining the calls in %{computation.name} would add more than the limit of "
                    f"{MAX_INLINED_INSTRUCTIONS:,} instructions; put repeated calls into a loop"
                )
        sizes[computation] = size


def _from(old: Instruction, metadata: Metadata | None = None, caller: str = "") -> Metadata:
    """The metadata for a copy of `old`, which remembers it for the memory report."""
    kept, origin = metadata or old.metadata, old.metadata.origin or old
    return Metadata(kept.op_type, kept.op_name, kept.source_file, kept.source_line, origin, kept.caller or caller)


@dataclass(slots=True)
class _Frame:
    """A computation that is being copied, for the sake of `call` in the frame below."""

    computation: Computation
    remaining: Iterator[Instruction]
    values: dict[Instruction, Instruction]
    call: Instruction | None = None
    metadata: Metadata = NO_METADATA


class _Inliner:
    def __init__(self, rule: Rule, strict: bool) -> None:
        self.copies: dict[Computation, Computation] = {}
        self._rule, self._strict = rule, strict
        self._shapes: dict[int, Shape] = {}  # by the identity of the original, which is cheaper to hash

    def copy(self, computation: Computation) -> None:
        build = Builder(computation.name, self._rule)
        parameters = {
            each: build.keep(Instruction(each.op, (), self._plain(each.shape), each.name, _from(each), each.line))
            for each in computation.parameters
        }
        stack = [_Frame(computation, iter(computation.instructions), parameters)]
        while True:
            frame = stack[-1]
            if callee_frame := self._copy_until_call(build, frame):
                stack.append(callee_frame)
                continue
            result = frame.values[stack.pop().computation.root]
            if frame.call is None:
                self.copies[computation] = build.finish(result)
                return
            stack[-1].values[frame.call] = result

    def _copy_until_call(self, build: Builder, frame: _Frame) -> _Frame | None:
        values, outer = frame.values, frame.metadata
        for old in frame.remaining:
            if old in values:
                continue
            op, operands = old.op, tuple([values[each] for each in old.operands])
            # Often only the call knows the source line.
            metadata = outer if outer.source_file and not old.metadata.source_file else old.metadata
            if isinstance(op, _CALLS):
                arguments = dict(zip(op.function.parameters, operands, strict=True))
                return _Frame(
                    op.function, iter(op.function.instructions), arguments, old, _from(old, metadata, outer.caller)
                )
            metadata = _from(old, metadata, outer.caller)
            build.metadata, build.line = metadata, old.line
            if isinstance(op, ops.Bitcast) and (moved := self._bitcast(build, old, operands[0])):
                values[old] = moved
                continue
            extras = old.extras if isinstance(op, ops.Unknown) else ()
            new = Instruction(op, operands, self._plain(old.shape), old.name, metadata, old.line, extras)
            values[old] = build.append(new.map_callees(self.copies.__getitem__) if new.callees else new)
        return None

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
