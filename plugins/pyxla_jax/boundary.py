"""Where a lowered program meets its caller: what each device is to run, and how its arrays come and go.

A program for one device is run whole. One for several must be a single `shard_map`, as `pmap` also lowers to, and each
device then runs the body on its own shards:

    func @main(%x: tensor<2x8xf32>) {                      func @main(%y: tensor<1x8xf32>) {
      sdy.manual_computation(%x) (%y: tensor<1x8xf32>) {       ...body...
        ...body...                                         }
      }
    }
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyxla import UnsupportedError
from pyxla_jax import private
from pyxla_jax.private import ir

ALIAS = "tf.aliasing_output"
DONOR = "jax.buffer_donor"
DEVICE_NUMBER = "tensor<ui32>"

_MAP = "sdy.manual_computation"
_ONLY_NAMES = ("jax.result_info", "jax.arg_info", "jax.const")
_SPLIT = re.compile(r'<(?:@\w+|mesh<.*?>), \[[^\]]*"|unreduced=|mhlo\.sharding = "\{(?!replicated)')
_COLLECTIVES = re.compile(r"stablehlo\.(all_\w+|collective_\w+|reduce_scatter)|(ragged_all_to_all)")


@dataclass(frozen=True)
class Port:
    """An argument or a result: its type and its attributes, as MLIR spells them."""

    type: str
    attributes: dict[str, str]

    @property
    def rank(self) -> int:
        return len(re.findall(r"(?<=[<x])\d+(?=x)", self.type))

    @property
    def layout(self) -> tuple[int, ...] | None:
        """From minor to major, if the caller chose one."""
        found = re.match(r'"\{([\d,]*)', self.attributes.get("mhlo.layout_mode", ""))
        return tuple(map(int, re.findall(r"\d+", found[1]))) if found else None

    def is_stored_like(self, other: Port) -> bool:
        keys = "sdy.sharding", "mhlo.layout_mode", "mhlo.memory_kind"
        return self.type == other.type and all(self.attributes.get(key) == other.attributes.get(key) for key in keys)


@dataclass(frozen=True)
class Mapping:
    """The `shard_map` around a body, with the body's own types."""

    operands: Sequence[int]  # for each argument of the body, the program's argument that it is a shard of
    outputs: Sequence[int]  # for each result of the program, the result of the body
    argument_types: Sequence[str]
    result_types: Sequence[str]
    whole_result_types: Sequence[str]
    attributes: str
    takes_device_number: bool  # as one more argument, the last


@dataclass(frozen=True)
class Boundary:
    name: str
    devices: int
    meshes: Sequence[str]
    arguments: Sequence[Port]
    results: Sequence[Port]
    mapping: Mapping | None

    @property
    def donations(self) -> dict[int, int]:
        """From each result of the device's program that takes over an argument, to that argument."""
        pairs = {
            _number(each.attributes[ALIAS]): n for n, each in enumerate(self.arguments) if ALIAS in each.attributes
        }
        if (mapping := self.mapping) is None:
            return pairs
        uses = Counter(mapping.operands)
        local = {mapping.outputs[r]: mapping.operands.index(a) for r, a in pairs.items() if uses[a] == 1}
        return {r: a for r, a in local.items() if mapping.result_types[r] == mapping.argument_types[a]}

    @property
    def layouts(self) -> tuple[list[tuple[int, ...] | None], list[tuple[int, ...] | None]] | None:
        """Those of the arguments and of the results, unless all are row-major."""
        found = [each.layout for each in self.arguments], [each.layout for each in self.results]
        return found if self.mapping is None and any(found[0] + found[1]) else None


def find_boundary(module: Any, devices: int, has_callbacks: bool) -> tuple[Boundary, Any]:
    """The boundary, and the MLIR module for one device. An UnsupportedError if that would need the others."""
    main = ir.SymbolTable(module.operation)["main"]
    signature = main.attributes["function_type"].value
    results = _ports(signature.results, main, "res_attrs")
    arguments = _pair_donors(_ports(signature.inputs, main, "arg_attrs"), results)
    meshes = [str(each) for each in module.body.operations if each.operation.name == "sdy.mesh"]
    whole = Boundary(name_of(module), devices, meshes, arguments, results, None)
    if devices == 1:
        return whole, module
    text = module.operation.get_asm(large_elements_limit=0)
    if found := _COLLECTIVES.search(text):
        raise UnsupportedError(f"it has a collective between devices ({found[1] or found[2]})")
    if _MAP in text:
        mapping, body = _open_map(module, "stablehlo.partition_id" in text)
        return replace(whole, mapping=mapping), body
    if _SPLIT.search(text) or has_callbacks:
        raise UnsupportedError("XLA has to partition it between devices")
    return whole, module  # all is replicated, so each device does the same


def name_of(module: Any) -> str:
    return str(module.operation.attributes["sym_name"].value)


def _ports(types: Sequence[Any], function: Any, key: str) -> list[Port]:
    attributes: Iterable[Any] = function.attributes[key] if key in function.attributes else [()] * len(types)
    return [
        Port(str(type_), {each.name: str(each.attr) for each in named if each.name not in _ONLY_NAMES})
        for type_, named in zip(types, attributes, strict=True)
    ]


def _number(attribute: str) -> int:
    return int(attribute.split()[0])


def _pair_donors(arguments: list[Port], results: Sequence[Port]) -> list[Port]:
    """JAX leaves it to the compiler to find a result for some of the donated arguments."""
    free = dict(enumerate(results))
    for each in arguments:
        if ALIAS in each.attributes:
            del free[_number(each.attributes[ALIAS])]
    for each in arguments:
        if DONOR in each.attributes:
            number = next((n for n, result in free.items() if each.is_stored_like(result)), None)
            if number is not None:
                del each.attributes[DONOR], free[number]
                each.attributes[ALIAS] = f"{number} : i32"
    return arguments


def _open_map(original: Any, takes_device_number: bool) -> tuple[Mapping, Any]:
    """A copy of the module in which the body of the `shard_map` is `main`."""
    module = ir.Module.parse(private.to_bytecode(original), original.context)
    if takes_device_number:  # so that an argument of `main` is in reach wherever it is needed
        private.run_passes(module, "inline{default-pipeline=}")
    main = ir.SymbolTable(module.operation)["main"]
    outside = main.regions[0].blocks[0]
    *operations, returned = (each.operation for each in outside.operations)
    arguments, (mapped, *others) = list(outside.arguments), operations or [returned]
    outputs = list(mapped.results)
    if mapped.name != _MAP or others or any(each not in outputs for each in returned.operands):
        raise UnsupportedError("XLA has to partition the part of it that lies outside shard_map")
    body = mapped.regions[0].blocks[0]
    *_, end = (each.operation for each in body.operations)
    attributes = {key: str(mapped.attributes[key]) for key in ("in_shardings", "out_shardings", "manual_axes")}
    split_axes = {axis for each in module.body.operations for axis in _split_axes(each.operation)}
    if not all(axis in attributes["manual_axes"] for axis in split_axes):
        raise UnsupportedError("XLA has to partition it along the axes that shard_map leaves to the compiler")
    mapping = Mapping(
        [arguments.index(each) for each in mapped.operands],
        [outputs.index(each) for each in returned.operands],
        [str(each.type) for each in body.arguments],
        [str(each.type) for each in end.operands],
        [str(each.type) for each in outputs],
        ", ".join(f"{key} = {value}" for key, value in attributes.items()),
        takes_device_number,
    )
    with module.context, ir.Location.unknown():
        if takes_device_number:
            _replace_device_number(mapped, body.add_argument(ir.Type.parse(DEVICE_NUMBER), ir.Location.unknown()))
        signature = ir.FunctionType.get([each.type for each in body.arguments], [each.type for each in end.operands])
        named = {"sym_name": ir.StringAttr.get("main"), "function_type": ir.TypeAttr.get(signature)}
        function = ir.Operation.create("func.func", attributes=named, regions=1, ip=ir.InsertionPoint(module.body))
        ir.Operation.create("func.return", operands=list(end.operands), ip=ir.InsertionPoint(end))
        end.erase()
        body.append_to(function.regions[0])
        main.erase()
        module.operation.attributes["mhlo.num_partitions"] = ir.Attribute.parse("1 : i32")
    return mapping, module


def _split_axes(operation: Any) -> list[str]:
    """Of a mesh, the quoted names of the axes that have more than one device."""
    axes = re.findall(r'("(?:[^"\\]|\\.)*")=(\d+)', str(operation)) if operation.name == "sdy.mesh" else []
    return [name for name, size in axes if size != "1"]


def _replace_device_number(operation: Any, number: Any) -> None:
    def visit(each: Any) -> Any:
        if each.name == "stablehlo.partition_id":
            each.result.replace_all_uses_with(number)
        return ir.WalkResult.ADVANCE

    operation.walk(visit)
