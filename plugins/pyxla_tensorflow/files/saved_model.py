"""A SavedModel: a graph, the signatures that name its inputs and outputs, and the checkpoint of its variables."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pyxla import ArgumentError, ParseError
from pyxla_tensorflow.files import SAVED_MODEL_FILES
from pyxla_tensorflow.files.checkpoint import Checkpoint
from pyxla_tensorflow.files.graph import Graph, Node
from pyxla_tensorflow.files.schema import SCHEMA, read_message

VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # the shared name that asks for a variable of its own
_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


class Saved(NamedTuple):
    """What a user calls a variable, and its key in the checkpoint if it has one."""

    name: str
    key: str | None


class SavedModel:
    """The meta graph for serving, in a folder or in the `saved_model.pb` of one."""

    def __init__(self, path: Path) -> None:
        if path.is_dir():
            path = next(path / name for name in SAVED_MODEL_FILES if (path / name).is_file())
        self.folder = path.parent
        candidates = read_message(path, "SavedModel").meta_graphs
        if not candidates:
            raise ParseError("the SavedModel holds no graph")
        self._meta = min(
            candidates, key=lambda each: ("serve" not in each.meta_info_def.tags, len(each.meta_info_def.tags))
        )
        self.graph = Graph(self._meta.graph_def)
        self.signature_names = sorted(name for name in self._meta.signature_def if not name.startswith("__saved_model"))

    @functools.cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.folder / "variables" / "variables")

    def signature(self, name: str) -> Any:
        if name not in self.signature_names:
            others = f"choose one of {', '.join(self.signature_names)} with signature= or --signature"
            hint = others if self.signature_names else "it was saved without any"
            raise ArgumentError(f"the SavedModel has no signature {name!r}; {hint}")
        return self._meta.signature_def[name]

    def variables(self, nodes: Sequence[Node]) -> dict[Node, Saved]:
        """The variables among the nodes that run."""
        handles = [node for node in nodes if node.op in VARIABLE_OPS]
        if not handles:
            return {}
        if self._meta.HasField("object_graph_def"):
            return self._captured(nodes)
        keys = dict(self._restored())
        found = {node: keys.get(node.name, variable_name(node)) for node in handles}
        return {
            node: Saved(variable_name(node), key if key in self.checkpoint.keys else None)
            for node, key in found.items()
        }

    def all_names(self) -> list[str]:
        """Whatever any signature might call a variable."""
        names = [each.variable.name for each in self._meta.object_graph_def.nodes if each.HasField("variable")]
        return [*names, *(key.removesuffix(_VALUE_SUFFIX) for key in self.checkpoint.keys)] if names else []

    def _captured(self, nodes: Sequence[Node]) -> dict[Node, Saved]:
        """A signature is one call, whose last inputs are the objects that its function captured."""
        objects = self._meta.object_graph_def
        tracked = SCHEMA.parse("TrackedGraph", self.checkpoint.string(_OBJECT_GRAPH)).nodes
        numbers: dict[Node, int] = {}
        for call in nodes:
            if (function := str(call.attributes.get("f"))) in objects.concrete_functions:
                bound = objects.concrete_functions[function].bound_inputs
                for edge, number in zip(reversed(call.inputs), reversed(bound), strict=False):
                    if (node := self.graph.nodes.get(edge.node)) and node.op in VARIABLE_OPS:
                        numbers[node] = number
        saved: dict[int, Saved] = {}
        for node, number in numbers.items():
            is_tracked = 0 <= number < min(len(tracked), len(objects.nodes))
            keys = [each.checkpoint_key for each in tracked[number].attributes] if is_tracked else []
            if not keys:
                raise ParseError(f"the checkpoint has no value for the variable {node.name!r}")
            saved[number] = Saved(objects.nodes[number].variable.name, keys[0])
        counts = Counter(each.name for each in saved.values())
        for number, (name, key) in saved.items():
            if not name or counts[name] > 1:
                saved[number] = Saved(str(key).removesuffix(_VALUE_SUFFIX), key)
        return {node: saved[number] for node, number in numbers.items()}

    def _restored(self) -> Iterator[tuple[str, str]]:
        """Each variable's node and key, as the graph's own saver pairs them."""
        nodes = self.graph.nodes
        for node in nodes.values():
            if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
                variable, edge = node.inputs
                source = nodes.get(edge.node)
                if source and source.op == "Identity" and source.inputs:
                    edge = source.inputs[0]
                    source = nodes.get(edge.node)
                if source and source.op == "RestoreV2" and source.inputs[1:] and source.inputs[1].node in nodes:
                    keys = nodes[source.inputs[1].node].attributes.get("value", ())
                    if isinstance(keys, tuple) and edge.port < len(keys):
                        yield variable.node, keys[edge.port]


def variable_name(node: Node) -> str:
    """Handles with one shared name are one variable."""
    shared = str(node.attributes.get("shared_name", ""))
    return node.name if shared in ("", _ANONYMOUS) else shared
