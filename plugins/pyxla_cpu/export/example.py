"""The small program that calls each entry point of an exported model once."""

from __future__ import annotations

from pyxla_cpu.export.interface import Entry, Interface
from pyxla_cpu.export.text import listed, template


def example_text(interface: Interface) -> str:
    name, context, ok = interface.name, interface.context, interface.macro("ok")
    steps = [f"if (status == {ok}) status = {_function(each)}();" for each in interface.entries]
    if interface.states:
        steps.insert(0, f"if (status == {ok}) {'status = ' * interface.has_weights_file}{name}_init(arena);")
    if interface.has_weights_file:
        steps.insert(0, "status = load();")
    return template(
        "example.c.in",
        name=name,
        NAME=interface.macro(),
        load=template("example_load.c.in", name=name, NAME=interface.macro()) if interface.has_weights_file else "",
        calls="\n".join(_call(interface, each) for each in interface.entries),
        start=context.example_start if context else "",
        steps="\n    ".join(steps),
        end=context.example_end if context else "",
    )


def _function(entry: Entry) -> str:
    return f"try__{entry.name}" if entry.name else "try__once"  # no model has a name with two underscores in a row


def _call(interface: Interface, entry: Entry) -> str:
    """The arrays are fields of one struct, so that their names clash with nothing."""
    context, where = interface.context, f"{entry.name}: " if entry.name else ""
    fields = [
        f"        {x.c_type} {x.name}[{interface.macro(entry.name, x.name, 'size') if x.size else 1}];"
        for x in entry.leaves
    ]
    passed = ["arena", *([context.example_value] if context else []), *(f"arrays.{x.name}" for x in entry.leaves)]
    lines = [
        f"static int {_function(entry)}(void) {{",
        *(["    static struct {", *fields, "    } arrays;"] if fields else []),
        listed(f"    int status = {interface.symbol(entry.name, 'run')}(", passed, ");"),
        f"    if (status != {interface.macro('ok')}) return status;",
        *(f'    printf("{where}{x.name}[0] = %g\\n", (double)arrays.{x.name}[0]);' for x in entry.results if x.size),
        "    return status;",
        "}\n",
    ]
    return "\n".join(lines)
