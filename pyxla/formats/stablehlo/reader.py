"""A whole StableHLO module: its functions, and how a caller meets the entry."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator
from dataclasses import replace

from pyxla.errors import Error, ParseError, UnsupportedError, VerifyError
from pyxla.formats.stablehlo import rules  # noqa: F401 (fills the table of rules)
from pyxla.formats.stablehlo.attributes import Signature, Symbol
from pyxla.formats.stablehlo.locations import resolve
from pyxla.formats.stablehlo.parser import Parser
from pyxla.formats.stablehlo.scope import Fault, Program, Scope, require_types
from pyxla.formats.stablehlo.site import Fields
from pyxla.formats.stablehlo.syntax import Operation
from pyxla.ir import Alias, Builder, Computation, Extra, Module


def read_module(text: str, file: str, start: int) -> Module:
    parser = Parser(text, file)
    parser.move_to(start)
    operations, name = parser.document(), "main"
    extras: tuple[Extra, ...] = ()
    while len(operations) == 1 and operations[0].name == "builtin.module" and operations[0].regions:
        name = str(operations[0].attributes.get("sym_name", name))
        extras = _process_counts(operations[0]) or extras
        operations = operations[0].regions[0].operations

    program, functions = Program(parser), {}
    for operation in operations:
        symbol = str(operation.attributes.get("sym_name"))
        if operation.name == "sdy.mesh":
            program.meshes[symbol] = str(operation.attributes.get("mesh"))
        elif operation.name != "func.func" or len(operation.regions) != 1:
            raise parser.error(f"expected a function with a body, found {operation.name}", operation.position)
        elif symbol in functions:
            raise parser.error(f"@{symbol} is defined twice", operation.position)
        else:
            functions[symbol] = operation

    entry = _entry(parser, functions)
    try:
        for symbol in _callees_first(parser, functions, entry):
            try:
                program.functions[symbol] = _function(program, symbol, functions[symbol])
                if symbol == entry:
                    module = _module(program, name, functions[entry], program.functions[entry])
            except Error as error:
                raise program.fault(functions[symbol], error) from None
    except Fault as fault:
        raise fault.args[0] from None
    return replace(module, extras=extras)


def _process_counts(module: Operation) -> tuple[Extra, ...]:
    """As HLO spells them. JAX writes 1 also where it does not know, so that is left out."""
    keys = {"mhlo.num_replicas": "replica_count", "mhlo.num_partitions": "num_partitions"}
    counts = {key: module.attributes.get(attribute) for attribute, key in keys.items()}
    return tuple(Extra(key, str(count)) for key, count in counts.items() if isinstance(count, int) and count > 1)


def _entry(parser: Parser, functions: dict[str, Operation]) -> str:
    public = [name for name, each in functions.items() if each.attributes.get("sym_visibility") != "private"]
    candidates = ["main"] if "main" in functions else public or list(functions)
    if len(candidates) != 1:
        raise parser.error("the module must have a function @main, or only one public function", 0)
    return candidates[0]


def _symbols(operation: Operation) -> Iterator[str]:
    """The functions that a function names."""
    pending = [operation]
    while pending:
        operation = pending.pop()
        pending += [each for region in operation.regions for each in region.operations]
        for key in ("callee", "decomposition", "called_computations"):
            value = operation.attributes.get(key)
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, Symbol))


def _callees_first(parser: Parser, functions: dict[str, Operation], entry: str) -> list[str]:
    callees: dict[str, list[str]] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in callees:
            callees[name] = [each for each in _symbols(functions[name]) if each in functions]
            pending += callees[name]
    try:
        return list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as error:
        name = error.args[1][0]
        raise parser.error(f"@{name} is recursive", functions[name].position, UnsupportedError) from None


def _function(program: Program, name: str, function: Operation) -> Computation:
    (body,), build = function.regions, Builder(str(name))
    signature = Fields(dict(function.attributes)).take("function_type", Signature)
    arguments = [build.parameter(each.shape, each.name) for each in body.arguments]
    if len({each.name for each in arguments}) != len(arguments):
        raise ParseError("two of its arguments have the same name")
    require_types("the arguments", signature.operands, arguments)
    results = Scope(program, build).run(body, arguments)
    require_types("the results", signature.results, results)
    return build.finish(results[0] if len(results) == 1 else build.pack(results))


def _module(program: Program, name: str, function: Operation, entry: Computation) -> Module:
    results = function.attributes["function_type"].results
    aliases = []
    for number, attributes in enumerate(_each(function, "arg_attrs", len(entry.parameters))):
        if "tf.aliasing_output" in attributes.unread:
            output = attributes.integer("tf.aliasing_output")
            if not 0 <= output < len(results) or results[output].byte_size != entry.parameters[number].shape.byte_size:
                raise VerifyError(f"argument {number} cannot give its storage to result {output}")
            aliases.append(Alias(number, output=(output,) if len(results) > 1 else ()))
        elif attributes.flag("jax.buffer_donor"):
            aliases.append(Alias(number))

    locations = program.parser.locations
    argument_names = [resolve(each.location, locations).op_name for each in function.regions[0].arguments]
    result_names = [each.take("jax.result_info", str, "") for each in _each(function, "res_attrs", len(results))]
    return Module(
        name,
        entry,
        tuple(aliases),
        argument_names=_if_distinct(argument_names),
        result_names=() if any(each.is_tuple for each in results) else _if_distinct(result_names),
        file=program.parser.source.file,
    )


def _each(function: Operation, key: str, count: int) -> list[Fields]:
    """The attributes of each argument, or of each result."""
    found = Fields(dict(function.attributes)).take(key, list, [{}] * count)
    if len(found) != count or not all(isinstance(each, dict) for each in found):
        raise VerifyError(f"{key} must hold {count} dictionaries")
    return [Fields(dict(each)) for each in found]


def _if_distinct(names: list[str]) -> tuple[str, ...]:
    return tuple(names) if all(names) and len(set(names)) == len(names) else ()
