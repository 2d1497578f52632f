"""NAME.c, whose entry points set up a frame and run the program in it; and the model's own thread pool."""

from __future__ import annotations

import itertools
import re

from pyxla_cpu.codegen.library import runtime_text
from pyxla_cpu.codegen.program import Program
from pyxla_cpu.export.interface import Interface, private_prefix
from pyxla_cpu.export.text import listed, source_file, template

_LOCAL_INCLUDE = re.compile(r'^#include "([\w.]+)"\n', re.MULTILINE)
_MOST_OVERLAP_CHECKS = 256


def entry_text(interface: Interface, program: Program) -> str:
    name, context, private = interface.name, interface.context, private_prefix(interface.name)
    is_threaded = program.threads > 1
    declarations = [f"pyxla_program {private}main;"]
    if program.constants or interface.states:
        declarations.append(f"extern const void *const {private}constants[];")
    largest = max([interface.arena_bytes, *(each.bytes for each in interface.arguments + interface.results)])
    code = template(
        "entry.c.in",
        name=name,
        NAME=interface.macro(),
        private=private,
        runtime=_pool_text(name, "pool.h") if is_threaded else runtime_text("float_mode.h") + runtime_text("frame.h"),
        declarations="\n".join(declarations),
        largest=largest,
        enter=context.enter if context else "",
        entering=template("entering.c.in", value=context.name).rstrip() if context else "",
        init=_init(interface, len(program.constants)),
        call=listed(f"int {name}_call(", interface.flat_parameters, ") {"),
        checks="\n".join(_overlap_checks(interface)),
        before="\n".join(_before(interface)),
        frame=_frame(interface, program),
        after="\n".join(_after(interface)),
        run=listed(f"int {name}_run(", interface.typed_parameters, ") {"),
        args=_pointers("const void *const args", [each.name for each in interface.arguments]),
        results=_pointers("void *const results", [each.name for each in interface.results]),
        context=f"{context.name}, " if context else "",
    )
    return source_file(f"The entry points of {name}, which {name}.h explains.", code)


def threads_text(name: str) -> str:
    return source_file(f"The thread pool of {name}.", _pool_text(name, "pool.c"))


def _pool_text(name: str, file: str) -> str:
    """A file of the runtime with those that it includes, and with the pool's external names made the model's own."""
    text = _LOCAL_INCLUDE.sub(lambda match: _pool_text(name, match[1]), runtime_text(file))
    return re.sub(r"\bpyxla_(parallel|seconds)\b", private_prefix(name) + r"\1", text)


def _init(interface: Interface, first_constant: int) -> str:
    """The variables' first values follow the program's own constants."""
    constants = f"{private_prefix(interface.name)}constants"
    copies = [
        f"    memcpy((char *)arena + {state.offset}, {constants}[{number}], {state.leaf.bytes});"
        for number, state in enumerate(interface.states, first_constant)
    ]
    return "\n".join([f"void {interface.name}_init(void *arena) {{", *copies, "}\n"]) if copies else ""


def _frame(interface: Interface, program: Program) -> str:
    private = private_prefix(interface.name)
    fields = {
        "arena": f"base + {interface.temp_offset}",
        "scratch": f"base + {interface.scratch_offset}",
        "scratch_bytes": program.scratch_bytes,
        "arguments": "all_args" if interface.states else "args",
        "results": "all_results" if interface.states else "results",
        "constants": f"{private}constants" if program.constants else None,
        "context": "context" if interface.context else None,
        "parallel": f"{private}parallel" if program.threads > 1 else None,
        "threads": program.threads,
    }
    return listed("    const pyxla_frame frame = {", [f".{key} = {x}" for key, x in fields.items() if x], "};")


def _overlap_checks(interface: Interface) -> list[str]:
    """Catches the likely mistake: an argument passed as a result of its shape, which the two are not paired for."""
    checks = (
        f"    if (results[{r}] == args[{a}]) return {interface.macro('overlap')};"
        for r, result in enumerate(interface.results)
        for a, argument in enumerate(interface.arguments)
        if result.shape == argument.shape and result.bytes and interface.donations.get(r) != a
    )
    return list(itertools.islice(checks, _MOST_OVERLAP_CHECKS))


def _before(interface: Interface) -> list[str]:
    """The program updates a donated array where its result is, and takes the variables as more such arrays."""
    lines = [
        f"    if (results[{result}] != args[{argument}]) memcpy(results[{result}], args[{argument}], {size});"
        for result, argument in interface.donations.items()
        if (size := interface.results[result].bytes)
    ]
    if states := interface.states:
        places = [f"base + {each.offset}" for each in states]
        arguments = [f"args[{number}]" for number in range(len(interface.arguments))]
        results = [f"results[{number}]" for number in range(len(interface.results))]
        if not arguments or not results:
            lines.append("    (void)args, (void)results;")
        lines += [_pointers("const void *const all_args", arguments + places)]
        lines += [_pointers("void *const all_results", results + places)]
        lines += [
            f"    memcpy(base + {x.backup}, base + {x.offset}, {x.leaf.bytes});" for x in states if x.backup is not None
        ]
    return lines


def _after(interface: Interface) -> list[str]:
    copies = [
        f"        memcpy(base + {each.offset}, base + {each.backup}, {each.leaf.bytes});"
        for each in interface.states
        if each.backup is not None
    ]
    return ["    if (status != 0) {", *copies, "    }"] if copies else []


def _pointers(declaration: str, addresses: list[str]) -> str:
    return listed(f"    {declaration}[] = {{", addresses or ["NULL"], "};")
