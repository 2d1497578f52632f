"""The first line of HLO text: `HloModule name, key=value, ...`."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyxla.formats.hlo import interface
from pyxla.formats.hlo.attributes import BOOLEAN, DICTIONARY
from pyxla.formats.hlo.names import module_name
from pyxla.formats.hlo.scanner import Scanner
from pyxla.formats.hlo.search import MODULE_NAME
from pyxla.ir import Alias, Extra, Module
from pyxla.ir.op import Ints, braces


@dataclass
class Header:
    name: str = ""
    is_scheduled: bool = False
    aliases: tuple[Alias, ...] = ()
    donors: tuple[Alias, ...] = ()
    signature: interface.Signature | None = None
    frontend_attributes: dict[str, str] = field(default_factory=dict)
    extras: list[Extra] = field(default_factory=list)


def read_header(scanner: Scanner) -> Header:
    """The header here. Where the text has none, it is empty."""
    name = scanner.match(MODULE_NAME)
    header = Header(name[1] if name else "")
    while found := scanner.key():
        match found[1]:
            case "is_scheduled":
                header.is_scheduled = BOOLEAN.read(scanner)
            case "input_output_alias":
                header.aliases = scanner.items(lambda: _alias(scanner))
            case "buffer_donor":
                header.donors = scanner.items(lambda: _donation(scanner))
            case "frontend_attributes":
                header.frontend_attributes = DICTIONARY.read(scanner)
            case interface.SIGNATURE_KEY:
                header.signature = interface.read_signature(scanner)
            case key:
                header.extras.append(Extra(key, scanner.value()))
    return header


def _alias(scanner: Scanner) -> Alias:
    """`{0}: (1, {}, may-alias)`"""
    output = scanner.integers()
    scanner.expect(":")
    return _donation(scanner, output)


def _donation(scanner: Scanner, output: Ints | None = None) -> Alias:
    """`(1, {})`, perhaps with a kind; or the parameter's number alone."""
    if not scanner.take("("):
        return Alias(scanner.integer(), (), output)
    number = scanner.integer()
    scanner.expect(",")
    path = scanner.integers()
    must = scanner.take(",") and scanner.name() == "must-alias"
    scanner.expect(")")
    return Alias(number, path, output, must)


def spell_header(module: Module, brief: bool) -> str:
    """A `brief` one leaves out the variables' values."""
    parts = [f"HloModule {module_name(module.name)}"]
    if module.is_scheduled:
        parts.append("is_scheduled=true")
    aliases = [
        f"{braces(a.output)}: ({a.parameter}, {braces(a.path)}, {'must' if a.must else 'may'}-alias)"
        for a in module.aliases
        if a.output is not None
    ]
    if aliases:
        parts.append(f"input_output_alias={{ {', '.join(aliases)} }}")
    if donors := [f"({a.parameter}, {braces(a.path)})" for a in module.aliases if a.output is None]:
        parts.append(f"buffer_donor={{ {', '.join(donors)} }}")
    signature = interface.signature_of(module)
    if signature != interface.own_signature(module.entry) or not signature.as_tuple().is_row_major:
        parts.append(f"{interface.SIGNATURE_KEY}={interface.spell_signature(signature)}")
    parts += (f"{extra.key}={extra.text}" for extra in interface.other_extras(module))
    if attributes := interface.frontend_attributes(module, with_values=not brief):
        parts.append(f"frontend_attributes={DICTIONARY.spell(attributes)}")
    return ", ".join(parts)
