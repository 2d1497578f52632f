"""NAME.c, whose entry points set up a frame and run a program in it; and the model's own thread pool."""

from __future__ import annotations

import itertools
import re

from pyxla_cpu.codegen.library import runtime_text
from pyxla_cpu.export.interface import Entry, Interface
from pyxla_cpu.export.names import private_prefix
from pyxla_cpu.export.text import listed, source_file, template
from pyxla_cpu.export.weights_file import WeightsFile

_LOCAL_INCLUDE = re.compile(r'^#include "([\w.]+)"\n', re.MULTILINE)
_MOST_OVERLAP_CHECKS = 256


def entry_text(interface: Interface, weights: WeightsFile | None) -> str:
    name, entries = interface.name, interface.entries
    declarations = [f"pyxla_program {each.program.functions[-1].name};" for each in entries]
    if interface.constants and not weights:
        declarations.append(f"extern const void *const {_constants(interface)}[];")
    sizes = [interface.arena_bytes, weights.size if weights else 0, *(x.bytes for each in entries for x in each.leaves)]
    headers = ["pool.h"] if interface.threads > 1 else ["float_mode.h", "frame.h"]
    code = template(
        "entry.c.in",
        name=name,
        NAME=interface.macro(),
        runtime="\n".join(_runtime_text(name, each) for each in [*headers, "enter.h"]),
        declarations="\n".join(declarations),
        largest=max(sizes),
        enter=interface.context.enter if interface.context else "",
        bind=weights.binding_text(name) if weights else "",
        init=_init(interface),
        entries="\n".join(_functions(interface, each) for each in entries),
    )
    return source_file(f"The entry points of {name}, which {name}.h explains.", code)


def threads_text(name: str) -> str:
    return source_file(f"The thread pool of {name}.", _runtime_text(name, "pool.c"))


def _runtime_text(name: str, file: str) -> str:
    """A file of the runtime with those that it includes, and with the pool's external names made the model's own."""
    text = _LOCAL_INCLUDE.sub(lambda match: _runtime_text(name, match[1]), runtime_text(file))
    return re.sub(r"\bpyxla_(parallel|seconds)\b", private_prefix(name) + r"\1", text)


def _constants(interface: Interface) -> str:
    """The table of the constants' addresses."""
    if interface.has_weights_file:
        return "((const pyxla_binding *)arena)->constants"
    return f"{private_prefix(interface.name)}constants"


def _arena_checks(interface: Interface) -> list[str]:
    checks = [f"    if (!pyxla_is_aligned(arena)) return {interface.macro('bad_arena')};"]
    if interface.has_weights_file:
        checks.append(f"    if (!pyxla_is_bound(arena)) return {interface.macro('unbound')};")
    return checks


def _init(interface: Interface) -> str:
    if not interface.states:
        return ""
    body = [
        f"    memcpy((char *)arena + {state.offset}, {_constants(interface)}[{number}], {state.leaf.bytes});"
        for number, state in enumerate(interface.states, len(interface.constants) - len(interface.states))
    ]
    if interface.has_weights_file:
        body = [*_arena_checks(interface), *body, f"    return {interface.macro('ok')};"]
    return "\n".join(
        [f"{'int' if interface.has_weights_file else 'void'} {interface.name}_init(void *arena) {{", *body, "}\n"]
    )


def _functions(interface: Interface, entry: Entry) -> str:
    stem, context = interface.symbol(entry.name), interface.context
    return template(
        "entry_point.c.in",
        stem=stem,
        call=listed(f"int {stem}_call(", interface.flat_parameters, ") {"),
        checks="\n".join(_arena_checks(interface) + _overlap_checks(interface, entry)),
        entering=template("entering.c.in", value=context.name).rstrip() if context else "",
        before="\n".join(_before(entry)),
        frame=_frame(interface, entry),
        main=entry.program.functions[-1].name,
        after="\n".join(_after(entry)),
        run=listed(f"int {stem}_run(", interface.typed_parameters(entry), ") {"),
        args=_pointers("const void *const args", [each.name for each in entry.arguments]),
        results=_pointers("void *const results", [each.name for each in entry.results]),
        context=f"{context.name}, " if context else "",
    )


def _frame(interface: Interface, entry: Entry) -> str:
    program = entry.program
    fields = {
        "arena": f"base + {interface.temp_offset}",
        "scratch": f"base + {interface.scratch_offset(entry)}",
        "scratch_bytes": program.scratch_bytes,
        "arguments": "all_args" if entry.states else "args",
        "results": "all_results" if entry.states else "results",
        "constants": f"{_constants(interface)} + {entry.first_constant}" if program.constants else None,
        "context": "context" if interface.context else None,
        "parallel": f"{private_prefix(interface.name)}parallel" if program.threads > 1 else None,
        "threads": program.threads,
    }
    return listed("    const pyxla_frame frame = {", [f".{key} = {x}" for key, x in fields.items() if x], "};")


def _overlap_checks(interface: Interface, entry: Entry) -> list[str]:
    """Catches the likely mistake: an argument passed as a result of its shape, which the two are not paired for."""
    checks = (
        f"    if (results[{r}] == args[{a}]) return {interface.macro('overlap')};"
        for r, result in enumerate(entry.results)
        for a, argument in enumerate(entry.arguments)
        if result.shape == argument.shape and result.bytes and entry.donations.get(r) != a
    )
    return list(itertools.islice(checks, _MOST_OVERLAP_CHECKS))


def _before(entry: Entry) -> list[str]:
    """The program updates a donated array where its result is, and takes the variables as more such arrays."""
    lines = [
        f"    if (results[{result}] != args[{argument}]) memcpy(results[{result}], args[{argument}], {size});"
        for result, argument in entry.donations.items()
        if (size := entry.results[result].bytes)
    ]
    if states := entry.states:
        places = [f"base + {each.offset}" for each in states]
        arguments = [f"args[{number}]" for number in range(len(entry.arguments))]
        results = [f"results[{number}]" for number in range(len(entry.results))]
        if not arguments or not results:
            lines.append("    (void)args, (void)results;")
        lines += [_pointers("const void *const all_args", arguments + places)]
        lines += [_pointers("void *const all_results", results + places)]
        lines += [
            f"    memcpy(base + {x.backup}, base + {x.offset}, {x.leaf.bytes});" for x in states if x.backup is not None
        ]
    return lines


def _after(entry: Entry) -> list[str]:
    copies = [
        f"        memcpy(base + {each.offset}, base + {each.backup}, {each.leaf.bytes});"
        for each in entry.states
        if each.backup is not None
    ]
    return ["    if (status != 0) {", *copies, "    }"] if copies else []


def _pointers(declaration: str, addresses: list[str]) -> str:
    return listed(f"    {declaration}[] = {{", addresses or ["NULL"], "};")
