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
from pyxla_tensorflow.files.graph import CONTROL, VARIABLE_OPS, Edge, Graph, Node
from pyxla_tensorflow.files.schema import SCHEMA, read_message
from pyxla_tensorflow.files.tensors import Array

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MAIN_OP = "__saved_model_init_op"
_OLDER_MAIN_OPS = ("saved_model_main_op", "legacy_init_op")
_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


class Saved(NamedTuple):
    """What a user calls a variable, and its key in the checkpoint if it has one.

    One part of a partitioned variable has the whole one's key, and its place there: "10 4 0,5:-" is `x[0:5, :]`.
    """

    name: str
    key: str | None
    part: str = ""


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
        restored, found = dict(self._restored()), {}
        for node in handles:
            name = self.graph.variable_name(node)
            key, part = restored.get(node.name, (name, ""))
            found[node] = Saved(name, key if key in self.checkpoint else None, part)
        return found

    def value(self, variable: Saved) -> Array | None:
        if variable.key is None:
            return None
        whole = self.checkpoint.array(variable.key)
        extents = [each.partition(",") for each in variable.part.rpartition(" ")[2].split(":") if variable.part]
        try:
            return whole[(*(slice(None) if a == "-" else slice(int(a), int(a) + int(n)) for a, _, n in extents), ...)]
        except (ValueError, IndexError):
            raise ParseError(f"{variable.part!r} is not a part of the checkpoint's {variable.key!r}") from None

    @property
    def main_op(self) -> Edge | None:
        """What to run after restoring the variables. With an object graph, that only fills lookup tables."""
        if self._meta.HasField("object_graph_def"):
            return None
        signatures, collections = self._meta.signature_def, self._meta.collection_def
        names = [each.name for each in signatures[_MAIN_OP].outputs.values()] if _MAIN_OP in signatures else []
        names += [name for key in _OLDER_MAIN_OPS if key in collections for name in collections[key].node_list.value]
        return Edge(Edge.parse(names[0]).node, CONTROL) if names else None

    def all_names(self) -> list[str]:
        """Whatever any signature might call a variable."""
        names = [each.variable.name for each in self._meta.object_graph_def.nodes if each.HasField("variable")]
        return [*names, *(key.removesuffix(_VALUE_SUFFIX) for key in self.checkpoint.names())] if names else []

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
        for number, (name, key, _) in saved.items():
            if not name or counts[name] > 1:
                saved[number] = Saved(str(key).removesuffix(_VALUE_SUFFIX), key)
        return {node: saved[number] for node, number in numbers.items()}

    def _restored(self) -> Iterator[tuple[str, tuple[str, str]]]:
        """Each variable's node, and its key and part, as the graph's own saver pairs them."""
        nodes = self.graph.nodes
        for node in nodes.values():
            if node.op in ("Assign", "AssignVariableOp") and len(node.inputs) == 2:
                variable, edge = node.inputs
                source = nodes.get(edge.node)
                if source and source.op == "Identity" and source.inputs:
                    edge = source.inputs[0]
                    source = nodes.get(edge.node)
                if source and source.op == "RestoreV2":
                    keys, parts = (self._strings(source, number) for number in (1, 2))
                    if edge.port < len(keys):
                        yield variable.node, (keys[edge.port], parts[edge.port] if edge.port < len(parts) else "")

    def _strings(self, node: Node, number: int) -> tuple[str, ...]:
        """Those of the constant that is an input of a node."""
        constant = self.graph.nodes.get(node.inputs[number].node) if number < len(node.inputs) else None
        value = constant and constant.attributes.get("value")
        return value if isinstance(value, tuple) else ()
