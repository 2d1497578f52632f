"""Loop nests and statements as text, in the grammar of `pyxla.loops`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pyxla.loops import index, scalar, statements
from pyxla.loops.nest import Nest


def to_text(code: Nest | statements.Body, given: Mapping[index.Var, str] = {}) -> str:
    """`given` names the variables that are bound outside it."""
    printer = _Printer(given)
    return "\n".join(printer.nest(code) if isinstance(code, Nest) else printer.body(code))


class _Printer:
    """A function's value is named on a line of its own, before the first statement that needs it."""

    def __init__(self, given: Mapping[index.Var, str]) -> None:
        self._names = dict[Any, str](given)
        self._counts = Counter[str]()

    def nest(self, nest: Nest) -> Iterator[str]:
        yield f"{'for' if nest.scatters else 'forall'} {self._box(nest.variables)}:"
        lines: list[str] = []
        if reduction := nest.reduction:
            lines.append(f"{self._list(reduction.results)} = reduce {self._box(reduction.variables)}:")
            if factors := reduction.contraction:
                inner = [*self._define(each.value for each in factors)]
                spelled = " * ".join(f"{each.dtype} {self._value(each.value)}" for each in factors)
                inner.append(f"contract {spelled} in {reduction.results[0].type}")
            else:
                new = reduction.step(reduction.results, reduction.terms)
                inner = [*self._define([*reduction.initials, *new])]
                inner.append(f"next {self._list(new)} from {self._list(reduction.initials)}")
            lines += _indented(inner)
        write = statements.Write(nest.stores)
        yield from _indented([*lines, *self.body([statements.Switch(nest.guard, [[write]]) if nest.guard else write])])

    def body(self, body: statements.Body) -> Iterator[str]:
        for statement in body:
            match statement:
                case statements.Write(stores):
                    yield from self._define(x for s in stores for x in (s.value, *scalar.computed_scalars(s.offset)))
                    yield from (f"{s.array.name}[{self._index(s.offset)}] = {self._value(s.value)}" for s in stores)
                case statements.Assign(pairs):
                    yield from self._define(value for _, value in pairs)
                    yield from (f"{self._value(local)} := {self._value(value)}" for local, value in pairs)
                case statements.Hint(values, loads):
                    yield from self._define(values)
                    yield from (f"prefetch {self._value(each)}" for each in loads)
                case statements.For(variable, inner, start, stop):
                    edges = (start or index.Index(), stop or index.Index(variable.extent))
                    yield f"for {self._name(variable, 'i')} in {'..'.join(map(self._index, edges))}:"
                    yield from _indented(self.body(inner))
                case statements.Call(routine, arguments):
                    yield f"{routine.name}({', '.join(map(self._argument, arguments))})"
                case statements.Region(inner):
                    yield from self.body(inner)
                case statements.Switch(selector, branches):
                    yield from self._define([selector])
                    for number, branch in enumerate(branches):
                        case = not number if selector.type is scalar.PRED else number
                        if branch:
                            yield f"if {self._value(selector)} is {case}:"
                            yield from _indented(self.body(branch))
                case _:
                    raise AssertionError(f"{statement} belongs around kernels, not in one")

    def _define(self, roots: Iterable[scalar.Scalar]) -> Iterator[str]:
        for each in scalar.operands_first(list(roots)):
            if each not in self._names:
                yield f"{self._name(each, 't')} = {each.type} {each.function}({self._list(each.operands)})"

    def _value(self, value: scalar.Scalar) -> str:
        match value:
            case scalar.Const():
                return str(value.value)
            case scalar.Load():
                return f"{value.array.name}[{self._index(value.index)}]"
            case scalar.Number():
                return f"{value.type}({self._index(value.index)})"
            case scalar.Within():
                return f"(0 <= {self._index(value.index)} < {value.limit})"
            case scalar.Shuffle():
                return f"shuffle({self._list(value.operands)}, {list(value.pattern)})"
        return self._name(value, "acc")

    def _argument(self, value: scalar.Load | index.Index | int) -> str:
        return f"&{self._value(value)}" if isinstance(value, scalar.Load) else self._index(index.Index.of(value))

    def _index(self, value: index.Index) -> str:
        terms = [self._atom(atom) if c == 1 else f"{c}*{self._atom(atom)}" for atom, c in value.terms.items()]
        return " + ".join([*terms, str(value.constant)] if value.constant or not terms else terms).replace("+ -", "- ")

    def _atom(self, atom: index.Atom) -> str:
        match atom:
            case index.Lane():
                return f"lanes({atom.extent})"
            case index.Division():
                function = "div" if isinstance(atom, index.Quotient) else "mod"
                return f"{function}({self._index(atom.operand)}, {atom.divisor})"
            case index.Clamped():
                return f"clamp({self._index(atom.operand)}, {atom.low}, {atom.high})"
            case index.Computed():
                return f"clamp({self._value(atom.scalar)}, 0, {atom.high})"
        return self._name(atom, "i")

    def _name(self, thing: object, prefix: str) -> str:
        if thing not in self._names:
            self._names[thing] = f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._names[thing]

    def _box(self, variables: Iterable[index.Var]) -> str:
        return ", ".join(f"{self._name(each, 'i')} < {each.extent}" for each in variables) or "()"

    def _list(self, values: Iterable[scalar.Scalar]) -> str:
        return ", ".join(map(self._value, values))


def _indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
