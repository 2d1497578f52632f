"""Runs the nodes of a graph on a tracer: each by its rule, or else by the body that the model or onnx gives it."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

import pyxla_onnx.rules  # noqa: F401
from pyxla import Error, OutOfMemoryError, ParseError, UnsupportedError, VerifyError
from pyxla.plugin import Metadata, Tracer, ops
from pyxla_onnx.graph import Function, Graph, Model, Node, Reference
from pyxla_onnx.site import NEWEST_OPSET, RULES, Site, Value
from pyxla_onnx.tensors import Stored
from pyxla_tensors.tensor import Tensor

_MOST_NESTED_GRAPHS = 40
_MOST_NODES = 1_000_000
_MOST_FOLDED_ELEMENTS = 64
# Rules take for granted that inputs and attributes fit their operator, so a node that does not can raise these.
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class _Scope:
    """What the nodes of a graph can see."""

    values: ChainMap[str, Value | Stored]
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any]  # of the function that they are in
    prefix: str = ""  # for their names, in a function of the model's
    is_named: bool = True  # In a body that onnx gives, they all go by the name of the node that it stands for.
    depth: int = 0


@dataclass(frozen=True)
class _Subgraph:
    """A graph in an attribute, as a rule gets it: a function of values."""

    walk: Walk
    graph: Graph
    scope: _Scope

    def __call__(self, *arguments: Value) -> list[Value]:
        names = list(self.graph.inputs)
        if len(arguments) > len(names) or not all(map(self.graph.defines, names[len(arguments) :])):
            raise VerifyError(f"its graph takes {len(names)} inputs, not {len(arguments)}")
        return self.walk.graph(self.graph, dict(zip(names, arguments, strict=False)), self.graph.outputs, self.scope)

    def rank_of_input(self, number: int) -> int:
        declared: Any = list(self.graph.inputs.values())[number]
        return len(declared.tensor_type.shape.dim)

    @property
    def output_count(self) -> int:
        return len(self.graph.outputs)


class Walk:
    """Lowers one model."""

    def __init__(self, build: Tracer, model: Model) -> None:
        self._build, self._model = build, model
        self._node_count = 0

    def run(self, fed: Mapping[str, Value], wanted: Sequence[str]) -> list[Value]:
        self._refuse_unsupported(wanted)
        return self.graph(self._model.graph, fed, wanted, _Scope(ChainMap(), self._model.opsets, {}))

    def graph(self, graph: Graph, fed: Mapping[str, Value], wanted: Sequence[str], outer: _Scope) -> list[Value]:
        if outer.depth > _MOST_NESTED_GRAPHS:
            raise UnsupportedError("a function calls itself, or graphs are nested too deeply")
        scope = replace(outer, values=outer.values.new_child({**graph.initializers, **fed}), depth=outer.depth + 1)
        around = self._build.metadata
        try:
            for node in graph.nodes_for(wanted):
                self._placed(node, scope)
            return [self._value(name, scope) for name in wanted]
        finally:
            self._build.metadata = around

    def _placed(self, node: Node, scope: _Scope) -> None:
        """Lower a node, and name it in any error. Only the outermost and the innermost are named."""
        if scope.is_named:
            self._build.metadata = Metadata(node.op, scope.prefix + node.name)
        place = f"{node}: " if scope.is_named else ""
        try:
            self._node(node, scope)
        except Error as error:
            is_between = scope.depth > 1 and str(error).startswith("node ")
            raise type(error)(str(error) if is_between else f"{place}{error}") from None
        except MemoryError:
            raise OutOfMemoryError(f"{place}loading it needs more memory than there is") from None
        except _MISFITS as error:
            raise VerifyError(f"{place}its inputs and attributes do not fit together ({error})") from None

    def _node(self, node: Node, scope: _Scope) -> None:
        self._node_count += 1
        if self._node_count > _MOST_NODES:
            raise UnsupportedError(f"the model has more than {_MOST_NODES:,} nodes once its functions are inlined")
        inputs = [self._value(name, scope) for name in node.inputs]
        while inputs and inputs[-1] is None and not node.inputs[len(inputs) - 1]:
            inputs.pop()
        attributes = dict(self._attributes(node, scope))
        if function := self._model.functions.get(node.op):
            inside = replace(scope, prefix=f"{scope.prefix}{node.name}/")
            outputs = self._call(function, node, inputs, attributes, inside)
        else:
            outputs = self._operator(node, inputs, attributes, scope)
        if any(node.outputs[len(outputs) :]):
            raise VerifyError(f"it has {len(outputs)} output(s), not {len(node.outputs)}")
        scope.values.update((name, _folded(each)) for name, each in zip(node.outputs, outputs, strict=False) if name)

    def _value(self, name: str, scope: _Scope) -> Value:
        if name and name not in scope.values:
            raise ParseError(f"nothing gives the tensor {name!r}")
        if not isinstance(value := scope.values.get(name) if name else None, Stored):
            return value
        around, self._build.metadata = self._build.metadata, Metadata("Initializer", name)
        constant = Tensor.constant(self._build, value.literal)
        self._build.metadata = around
        return constant

    def _attributes(self, node: Node, scope: _Scope) -> Iterator[tuple[str, Any]]:
        for name, value in node.attributes.items():
            if not isinstance(value, Reference):
                yield name, _Subgraph(self, value, scope) if isinstance(value, Graph) else value
            elif value.name in scope.attributes:
                yield name, scope.attributes[value.name]

    def _operator(self, node: Node, inputs: list[Value], given: dict[str, Any], scope: _Scope) -> list[Value]:
        opset, attributes = scope.opsets.get("", 0), given
        if schema := _schema(node.op, opset):
            _check(schema, node, inputs, given)
            attributes = self._defaults(schema) | given
        if _has_rule(node.op, opset):
            site = Site(self._build, self._build.metadata.op_name, node.op, opset, attributes, len(node.outputs))
            outputs = RULES[node.op](site, *inputs)
            outputs = outputs if isinstance(outputs, list) else [outputs]
            return [site.constant(each) if isinstance(each, np.ndarray | np.generic) else each for each in outputs]
        if not _has_body(schema):
            raise UnsupportedError(f"pyxla does not support the operator {node.op}")
        function = self._model.function(_body(schema, opset, node, inputs, given))
        return self._call(function, node, inputs, attributes, replace(scope, is_named=False))

    def _defaults(self, schema: onnx.defs.OpSchema) -> dict[str, Any]:
        return {each.name: self._model.attribute(each) for each in _default_attributes(schema)}

    def _call(
        self, function: Function, node: Node, inputs: list[Value], attributes: dict[str, Any], scope: _Scope
    ) -> list[Value]:
        body = function.body
        if len(inputs) > len(body.inputs):
            raise VerifyError(f"the function takes {len(body.inputs)} inputs, not {len(inputs)}")
        fed = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        wanted = [inner if outer else "" for inner, outer in zip(body.outputs, node.outputs, strict=False)]
        opsets, attributes = {**scope.opsets, **function.opsets}, {**function.defaults, **attributes}
        return self.graph(body, fed, wanted, replace(scope, values=ChainMap(), opsets=opsets, attributes=attributes))

    def _refuse_unsupported(self, wanted: Sequence[str]) -> None:
        """Name all the graph's operators that have no meaning, so that the user need not find them one by one."""
        opset = self._model.opsets.get("", 0)
        missing: dict[str, list[str]] = {}
        for node in self._model.graph.nodes_for(wanted):
            if not (
                node.op in self._model.functions or _has_rule(node.op, opset) or _has_body(_schema(node.op, opset))
            ):
                missing.setdefault(node.op, []).append(node.name)
        if missing:
            listing = "; ".join(
                f"{op} (node {names[0]!r}{f' and {len(names) - 1} more' if names[1:] else ''})"
                for op, names in sorted(missing.items())
            )
            raise UnsupportedError(f"pyxla does not support these operators, in the opset {opset}: {listing}")


def _folded(value: Value) -> Value:
    """A small tensor that depends on no input becomes a constant. That removes the exporters' shape arithmetic."""
    if (
        type(value) is not Tensor
        or value.size > _MOST_FOLDED_ELEMENTS
        or isinstance(value.instruction.op, ops.Constant)
    ):
        return value
    return value if value.value is None else Tensor.constant(value.build, value.value)


@functools.cache
def _schema(op: str, opset: int) -> onnx.defs.OpSchema | None:
    return onnx.defs.get_schema(op, opset) if opset > 0 and onnx.defs.has(op, opset) else None


@functools.cache
def _default_attributes(schema: onnx.defs.OpSchema) -> list[onnx.AttributeProto]:
    return [each.default_value for each in schema.attributes.values() if each.default_value.type]


def _has_rule(op: str, opset: int) -> bool:
    """An operator of another domain has no schema."""
    schema = _schema(op, opset)
    return op in RULES and ("." in op or (schema is not None and schema.since_version <= NEWEST_OPSET))


def _has_body(schema: onnx.defs.OpSchema | None) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def _check(schema: Any, node: Node, inputs: Sequence[Value], attributes: Mapping[str, Any]) -> None:
    if not schema.min_input <= len(node.inputs) or len(inputs) > schema.max_input:
        raise VerifyError(f"it cannot have {len(node.inputs)} input(s)")
    for formal, name in zip(schema.inputs, node.inputs, strict=False):
        if not name and formal.option == onnx.defs.OpSchema.FormalParameterOption.Single:
            raise VerifyError(f"its input {formal.name!r} is missing")
    if attributes and (unknown := sorted(attributes.keys() - schema.attributes.keys())):
        raise VerifyError(f"it has no attribute {unknown[0]!r} in this opset")


def _body(schema: Any, opset: int, node: Node, inputs: Sequence[Value], given: Mapping[str, Any]) -> onnx.FunctionProto:
    """The operator in terms of others, as the standard defines it. That may depend on the types of its inputs."""
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((each for each in versions if each <= opset), default=min(versions))
    if schema.has_function:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [
        onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype.dtype), x.shape)
        if isinstance(x, Tensor)
        else onnx.TypeProto()
        for x in inputs
    ]
    names = [name if value is not None else "" for name, value in zip(node.inputs, inputs, strict=False)]
    call = onnx.helper.make_node(node.op, names, node.outputs, **{k: v for k, v in given.items() if v != ()})
    serialized = call.SerializeToString(), [each.SerializeToString() for each in types]
    try:
        body = onnx.FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(version, *serialized)
        )
    except (RuntimeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise VerifyError(str(error)) from None
    if not body.node:
        raise VerifyError("its inputs and attributes do not fit together")
    return body
