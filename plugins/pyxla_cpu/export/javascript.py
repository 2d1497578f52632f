"""NAME.mjs, which loads the model's WebAssembly and calls it on typed arrays, and NAME.d.mts, which declares it."""

from __future__ import annotations

import json
from collections.abc import Iterable

from pyxla_cpu.export.header import describe
from pyxla_cpu.export.interface import ALIGNMENT, Entry, Interface, Leaf
from pyxla_cpu.export.text import template

_TYPED_ARRAYS = {
    "bool": "Uint8Array",
    "float": "Float32Array",
    "double": "Float64Array",
    "int64_t": "BigInt64Array",
    "uint64_t": "BigUint64Array",
    **{f"{sign.lower()}{bits}_t": f"{sign}{bits}Array" for sign in ("Int", "Uint") for bits in (8, 16, 32)},
}
# Words that C allows as names, and JavaScript does not.
_RESERVED = """
    arguments await debugger eval extends finally function implements import in instanceof let null package super var
    with yield
"""


def javascript_files(interface: Interface) -> dict[str, str]:
    return {f"{interface.name}.mjs": _module(interface), f"{interface.name}.d.mts": _declarations(interface)}


def _module(interface: Interface) -> str:
    variables = [_array(each.leaf, offset=each.offset) for each in interface.states]
    return template(
        "module.mjs.in",
        name=interface.name,
        arena_bytes=interface.arena_bytes,
        alignment=ALIGNMENT,
        has_weights_file=json.dumps(interface.has_weights_file),
        refusals=json.dumps({each.status: each.meaning for each in interface.refusals}, indent=2),
        variables=_list(variables, ""),
        entries=_list([_entry(interface, each) for each in interface.entries], ""),
    )


def _entry(interface: Interface, entry: Entry) -> str:
    results = [_array(each, donor=entry.donations.get(number)) for number, each in enumerate(entry.results)]
    fields = {
        "name": json.dumps(entry.name),
        "symbol": json.dumps(interface.symbol(entry.name, "call")),
        "args": _list(map(_array, entry.arguments), "    "),
        "results": _list(results, "    "),
        "failures": json.dumps(entry.failures),
    }
    return "".join(["{\n", *(f"    {key}: {value},\n" for key, value in fields.items()), "  }"])


def _array(leaf: Leaf, **more: int | None) -> str:
    extra = "".join(f", {key}: {value}" for key, value in more.items() if value is not None)
    shape = list(leaf.shape.dimensions)
    return f'{{ name: "{leaf.name}", Type: {_TYPED_ARRAYS[leaf.c_type]}, length: {leaf.size}, shape: {shape}{extra} }}'


def _list(items: Iterable[str], indent: str) -> str:
    lines = "".join(f"{indent}  {each},\n" for each in items)
    return f"[\n{lines}{indent}]" if lines else "[]"


def _declarations(interface: Interface) -> str:
    entries = [(each, f"Entry_{each.name}" if each.name else "Model") for each in interface.entries]
    blocks = [_entry_declarations(interface, entry, type_name) for entry, type_name in entries]
    if interface.entries[0].name:
        members = "".join(f"  readonly {entry.name}: {type_name};\n" for entry, type_name in entries)
        blocks.append(f"export interface Model {{\n{members}}}\n")
    weights = "  /** By default, the file beside the module. */\n  weights?: Source;" * interface.has_weights_file
    return template("module.d.mts.in", name=interface.name, entries="\n".join(blocks), weights=weights)


def _entry_declarations(interface: Interface, entry: Entry, type_name: str) -> str:
    def fields(leaves: Iterable[Leaf]) -> str:
        lines = [f"    /** {describe(x)}. */\n    readonly {x.name}: {_TYPED_ARRAYS[x.c_type]};\n" for x in leaves]
        return "{\n" + "".join(lines) + "  }" if lines else "{}"

    def parameter(leaf: Leaf) -> str:
        typed = _TYPED_ARRAYS[leaf.c_type]
        element = "bigint" if typed.startswith("Big") else "number"
        choices = [typed, f"readonly {element}[]", *[element] * (leaf.size == 1)]
        return f"{leaf.name}{'_' * (leaf.name in _RESERVED.split())}: {' | '.join(choices)}"

    return template(
        "entry.d.mts.in",
        type=type_name,
        parameters=", ".join(map(parameter, entry.arguments)),
        args=fields(entry.arguments),
        results=fields(entry.results),
        variables=fields(each.leaf for each in interface.states),
    )
