"""How a caller meets a module: its signature, and the names and variables that HLO has no place for.

The latter travel as JSON in the module's frontend attribute `pyxla`, which XLA carries without reading.
"""

from __future__ import annotations

import base64
import json
from dataclasses import replace
from typing import Any, NamedTuple

from pyxla.errors import Error, ParseError
from pyxla.formats.hlo.attributes import DICTIONARY
from pyxla.formats.hlo.scanner import Scanner
from pyxla.ir import Computation, Extra, Literal, Module, Shape, Variable

SIGNATURE_KEY = "entry_computation_layout"
_KEY = "pyxla"
_VERSION = 1


class Signature(NamedTuple):
    parameters: tuple[Shape, ...]
    result: Shape

    def as_tuple(self) -> Shape:
        return Shape.tuple([*self.parameters, self.result])


def read_signature(scanner: Scanner) -> Signature:
    """`{(f32[2]{0}, s32[])->f32[]}`"""
    scanner.expect("{")
    parameters = scanner.items(scanner.shape, "(", ")")
    scanner.expect("->")
    result = scanner.shape()
    scanner.expect("}")
    return Signature(parameters, result)


def spell_signature(signature: Signature) -> str:
    return f"{{({', '.join(map(str, signature.parameters))})->{signature.result}}}"


def own_signature(computation: Computation) -> Signature:
    return Signature(tuple(each.shape for each in computation.parameters), computation.root.shape)


def fits(signature: Signature, computation: Computation) -> bool:
    return signature.as_tuple().compatible(own_signature(computation).as_tuple())


def signature_extras(signature: Signature | None, entry: Computation) -> tuple[Extra, ...]:
    """What a module must carry of the signature in its file: nothing, unless that gives other layouts."""
    if signature is None or signature == own_signature(entry):
        return ()
    return (Extra(SIGNATURE_KEY, spell_signature(signature)),)


def signature_of(module: Module) -> Signature:
    """The signature that the module's file gave it, if that still fits."""
    for extra in module.extras:
        if extra.key == SIGNATURE_KEY and fits(signature := read_signature(Scanner(extra.text)), module.entry):
            return signature
    return own_signature(module.entry)


def other_extras(module: Module) -> list[Extra]:
    """Those that neither `signature_of` nor `frontend_attributes` gives."""
    return [extra for extra in module.extras if extra.key not in (SIGNATURE_KEY, "frontend_attributes")]


def frontend_attributes(module: Module, *, with_values: bool = True) -> dict[str, str]:
    """The module's own, and one that holds its names and variables if it has any."""
    found: dict[str, str] = {}
    for extra in module.extras:
        if extra.key == "frontend_attributes":
            found |= DICTIONARY.read(Scanner(extra.text))
    variables = [
        {"name": each.name, "value": base64.b64encode(each.initial.to_bytes()).decode() if with_values else None}
        for each in module.variables
    ]
    record = {"arguments": module.argument_names, "results": module.result_names, "variables": variables}
    if present := {key: value for key, value in record.items() if value}:
        found[_KEY] = json.dumps({"version": _VERSION} | present, separators=(",", ":"))
    return found


def with_frontend_attributes(module: Module, attributes: dict[str, str]) -> Module:
    """The inverse of `frontend_attributes`."""
    if others := {key: value for key, value in attributes.items() if key != _KEY}:
        module = replace(module, extras=(*module.extras, Extra("frontend_attributes", DICTIONARY.spell(others))))
    if _KEY not in attributes:
        return module
    try:
        return _restore(module, json.loads(attributes[_KEY]))
    except (Error, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ParseError(f"cannot read the module's frontend attribute {_KEY}: {str(error)[:200]}") from None


def _restore(module: Module, record: Any) -> Module:
    if record["version"] != _VERSION:
        raise ValueError(f"it has version {record['version']}, and this pyxla reads version {_VERSION}")
    parameters, root = module.entry.parameters, module.entry.root.shape
    saved = record.get("variables", [])
    if len(saved) > min(len(parameters), len(root.elements)):
        raise ValueError(f"the entry has no room for {len(saved)} variables")
    variables = []
    for each, parameter in zip(saved, parameters[len(parameters) - len(saved) :], strict=True):
        if each["value"] is None:
            raise ValueError(f"the value of the variable {each['name']} was left out")
        data = base64.b64decode(each["value"], validate=True)
        variables.append(Variable(str(each["name"]), Literal.from_bytes(parameter.shape.without_layout(), data)))
    arguments, results = (tuple(map(str, record.get(key, ()))) for key in ("arguments", "results"))
    if len(arguments) not in (0, len(parameters), len(parameters) - len(saved)):
        raise ValueError(f"it names {len(arguments)} arguments, but the entry has {len(parameters)} parameters")
    if len(results) not in (0, len(root.leaves()), len(root.leaves()) - len(saved)):
        raise ValueError(f"it names {len(results)} results, but the entry has {len(root.leaves())}")
    return replace(module, argument_names=arguments, result_names=results, variables=tuple(variables))
