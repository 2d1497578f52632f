"""Drops what loops and branches hand on and nobody needs, with all the work that goes into it.

    (x, y) = while (x < 9) { x = f(x); y = g(x, y) }; return x     =>     x = while (x < 9) { x = f(x) }; return x

JAX leaves that to the compiler, and libraries keep statistics and checkpoints in their loops that few callers read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from pyxla.ir import Builder, Computation, Instruction, Module, Shape, ops

_CONTROL = (ops.While, ops.Conditional)
_Value = Instruction | tuple[Instruction, int]
"""An instruction's whole result, or one element of a tuple."""


def drop_dead_state(module: Module) -> Module:
    controls = [x for each in module.computations for x in each.instructions if isinstance(x.op, _CONTROL)]
    if not controls:
        return module
    live = _live(module, controls)

    def kept(whole: Instruction) -> list[int]:
        return [index for index in range(len(whole.shape.elements)) if (whole, index) in live]

    @cache
    def pruned(computation: Computation) -> Computation:
        build, is_entry = Builder(computation.name), computation is module.entry
        copies: dict[_Value, Instruction] = {}

        def elements(value: Instruction, like: Instruction) -> Instruction:
            return build.pack([copies.get((value, n)) or build.element(copies[value], n) for n in kept(like)])

        for old in computation.instructions:
            build.metadata, build.line, op = old.metadata, old.line, old.op
            if isinstance(op, _CONTROL) or (isinstance(op, ops.Parameter) and not is_entry):
                if not (kept(old) or old in live or old.has_effect or isinstance(op, ops.Parameter)):
                    continue
                shape = Shape.tuple(old.shape.elements[n] for n in kept(old))
                operands = [copies[old.operands[0]]] if isinstance(op, ops.Conditional) else []
                operands += [elements(value, callee.parameters[0]) for value, callee in _arguments(old)]
                new = Instruction(op.map_callees(pruned), tuple(operands), shape, old.name, old.metadata, old.line)
                copies[old] = build.keep(new)
                copies.update(zip([(old, n) for n in kept(old)], build.unpack(new), strict=True))
            elif isinstance(op, ops.GetTupleElement) and (old.operands[0], op.index) in copies:
                copies[old] = copies[old.operands[0], op.index]
            elif old in live or isinstance(op, ops.Parameter):
                copies[old] = build.keep(old.with_operands(tuple([copies[each] for each in old.operands])))
            if isinstance(op, ops.Tuple):
                copies.update(((old, n), copies[old.operands[n]]) for n in kept(old))
        root = computation.root
        return build.finish(copies[root] if root in live else elements(root, root))

    wholes = [*controls, *(callee.parameters[0] for each in controls for callee in each.callees)]
    if all(len(kept(each)) == len(each.shape.elements) for each in wholes):
        return module
    return replace(module, entry=pruned(module.entry), unused=(), is_scheduled=False)


def _arguments(control: Instruction) -> Iterator[tuple[Instruction, Computation]]:
    if isinstance(control.op, ops.While):
        yield control.operands[0], control.op.body
    elif isinstance(control.op, ops.Conditional):
        yield from zip(control.operands[1:], control.op.branches, strict=True)


def _live(module: Module, controls: Sequence[Instruction]) -> set[_Value]:
    needs = defaultdict[_Value, list[_Value]](list)  # across the borders of computations
    for each in controls:
        alike = [each, *(callee.root for _, callee in _arguments(each))]  # tuples that must keep the same elements
        test = each.operands[0]
        if isinstance(each.op, ops.While):
            alike, test = [*alike, *(callee.parameters[0] for callee in each.callees)], each.op.condition.root
        needs[each].append(test)
        for n in range(len(each.shape.elements)):
            needs[each, n] += [test, *((x, n) for x in alike)]
            for x in alike:
                needs[x, n].append((each, n))
        for given, callee in _arguments(each):
            for n in range(len(given.shape.elements)):
                needs[callee.parameters[0], n].append((given, n))

    stack: list[_Value] = [module.entry.root]
    for each in (x for one in module.computations if one.has_effect for x in one.instructions if x.has_effect):
        stack += needs[each] if isinstance(each.op, _CONTROL) else [each]
    live: set[_Value] = set()
    while stack:
        if (value := stack.pop()) in live:
            continue
        live.add(value)
        stack += needs.get(value, ())
        if isinstance(value, tuple):
            whole, n = value
            if isinstance(whole.op, ops.Tuple):
                stack.append(whole.operands[n])
            elif not isinstance(whole.op, (*_CONTROL, ops.Parameter)):
                stack.append(whole)
        elif isinstance(value.op, ops.GetTupleElement):
            stack.append((value.operands[0], value.op.index))
        elif isinstance(value.op, (*_CONTROL, ops.Parameter, ops.Tuple)):
            stack += [(value, n) for n in range(len(value.shape.elements))]
        else:
            stack += value.operands
    return live
