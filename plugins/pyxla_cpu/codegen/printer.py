"""Prints statements."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from pyxla import ElementType
from pyxla.provisional import (
    PRED,
    Array,
    Assign,
    Body,
    Call,
    Const,
    Copy,
    For,
    Hint,
    Index,
    Lane,
    Load,
    Region,
    Statement,
    Store,
    Switch,
    Var,
    Verbatim,
    While,
    Write,
    flattened,
)
from pyxla_cpu.codegen.accesses import stored_type
from pyxla_cpu.codegen.code import Code, Value, comment
from pyxla_cpu.codegen.expressions import Expressions
from pyxla_cpu.codegen.library import Library
from pyxla_cpu.codegen.operations import Operations
from pyxla_cpu.codegen.registers import assign_registers
from pyxla_cpu.targets import Target

_LOCAL = "acc"  # what the name of a `Local` starts with


def print_body(
    body: Body, library: Library, target: Target, given: Mapping[Var, str] = {}, local: Collection[Array] = ()
) -> list[str]:
    """The lines of a function's body. It declares the arrays in `local`; the others, and `given`, exist already."""
    printer = _Printer(body, library, target, local)
    printer.expressions.names.update({variable: Value(name, ElementType.S64) for variable, name in given.items()})
    printer.body(body)
    return printer.code.lines


class _Printer:
    def __init__(self, body: Body, library: Library, target: Target, local: Collection[Array]) -> None:
        self.code, self.registers = Code(), assign_registers(body, local)
        self.operations = Operations(self.code, library, target)
        self.expressions = Expressions(self.operations, self.registers)
        self.accesses = self.expressions.accesses
        self._moves_pointers = not local  # they end up past their arrays, which compilers mind if they see the arrays
        for array in local:
            self._declare(array)

    def _declare(self, array: Array) -> None:
        if array not in self.registers:
            alignment = max(self.operations.target.vector_bytes, 8)
            self.code.line(f"_Alignas({alignment}) {array.type} {array.name}[{array.size}] = {{0}};")
        for piece in dict.fromkeys(self.registers.get(array, ())):
            spelling = self.operations.library.type(stored_type(array, piece.width), piece.width)
            self.code.line(f"{spelling} {piece.name} = {{0}};")

    def body(self, body: Body) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        code, expressions = self.code, self.expressions
        match statement:
            case Write(stores):
                self._write(stores)
            case Assign():
                self._assign(statement)
            case Hint(values, loads):
                for scalar in values:
                    expressions.value(scalar)
                for each in loads:
                    pointer, constant = self.accesses.address(each.array, each.index)
                    code.line(f"PREFETCH({pointer.text}, {constant});")
            case For():
                self._for(statement)
            case Region(body, writes, text):
                outer = code.floor, self.accesses.writes
                with code.scope(comment(text) if text else ""):
                    code.floor, self.accesses.writes = code.depth, writes
                    self.body(body)
                code.floor, self.accesses.writes = outer
            case While(test, condition, body):
                with code.scope("for (;;)"):
                    self.body(test)
                    code.line(f"if (!{expressions.value(condition).text}) break;")
                    self.body(body)
            case Switch():
                self._switch(statement)
            case Copy(target, source):
                self._copy(target, source)
            case Verbatim(text):
                self._change(text.splitlines())
            case Call(routine, arguments):
                self.operations.library.definitions[routine.name] = routine.text
                self._change([f"{routine.name}({', '.join(map(self._argument, arguments))});"])

    def _argument(self, value: Load | Index | int) -> str:
        if isinstance(value, Load):
            return "&" + self.accesses.element(value.array, value.index).text
        return self.expressions.index(Index.of(value)).text

    def _change(self, lines: list[str]) -> None:
        """Lines that write something, after which what was read has to be read again."""
        for line in lines:
            self.code.line(line)
        self.code.forget_volatile()

    def _write(self, stores: Sequence[Store]) -> None:
        values, lines = [self.expressions.as_stored(each) for each in stores], []
        for store, value in zip(stores, values, strict=True):
            lines += self.accesses.store(store.array, store.offset, value)
        self._change(lines)

    def _assign(self, assign: Assign) -> None:
        names, lines = self.expressions.names, []
        for local, scalar in assign.pairs:
            held = self.operations.held_type(local.type, local.width)
            value = self.operations.widened(self.expressions.value(scalar), held, local.width)
            if value.text.startswith(_LOCAL):  # another local, which may be set first
                value = self.operations.define(value.text, held, local.width, value)
            if local in names:
                lines.append(f"{names[local].text} = {value.text};")
            else:
                names[local] = Value(self.code.name(_LOCAL), held, local.width)
                lines.append(f"{self.operations.library.type(held, local.width)} {names[local].text} = {value.text};")
        self._change(lines)

    def _for(self, loop: For) -> None:
        start, stop = loop.start or Index(), loop.stop or Index(loop.variable.extent)
        if start.is_constant and stop.is_constant and loop.variable.extent == 1:
            return self.body(loop.body if start.constant < stop.constant else [])
        first, limit = self.expressions.index(start), self.expressions.index(stop)
        name = self.code.name("i")
        pragma = f'_Pragma("GCC unroll {loop.unroll_factor}") ' if loop.unroll_factor > 1 else ""
        if self._moves_pointers and not any(isinstance(each, For) for each in flattened(loop.body)):
            self.accesses.innermost = loop.variable
        floor = self.code.floor
        with self.code.loop(name, first.text, limit.text, pragma):
            # One step that only some threads take. A multiply that left it would no longer fuse with its add.
            self.code.floor = self.code.depth if loop.variable.extent == 1 else floor
            self.expressions.names[loop.variable] = Value(name, ElementType.S64, 1, self.code.depth)
            self.body(loop.body)
        self.code.floor = floor

    def _switch(self, switch: Switch) -> None:
        selector, branches = switch.selector, switch.branches
        if isinstance(selector, Const) and selector.type is PRED:
            return self.body(branches[0 if selector.value else 1])
        text = self.expressions.value(selector).text
        tests = [text] if selector.type is PRED else [f"{text} == {number}" for number in range(len(branches) - 1)]
        heads = [f"else if ({test})" if number else f"if ({test})" for number, test in enumerate(tests)]
        for number, (head, branch) in enumerate(zip([*heads, "else" if heads else ""], branches, strict=True)):
            if branch or number < len(heads):
                floor = self.code.floor
                with self.code.scope(head):
                    # What left a later branch would land between it and the one before.
                    self.code.floor = self.code.depth if number else floor
                    self.body(branch)
                self.code.floor = floor

    def _copy(self, target: Array, source: Array) -> None:
        pieces = self.registers.get(target) or self.registers.get(source)
        if not pieces:
            return self._change([f"__builtin_memcpy({target.name}, {source.name}, {target.byte_size});"])
        for piece in dict.fromkeys(pieces):
            offset = Index.of(Lane(piece.length, piece.width)) + piece.start
            self._change(self.accesses.store(target, offset, self.accesses.load(source, offset)))
