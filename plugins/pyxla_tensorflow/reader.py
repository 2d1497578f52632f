"""From the options of `pyxla.load` to a module: what is fed, what is fetched, and where the variables start."""

from __future__ import annotations

import difflib
import numbers
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyxla
from pyxla import ArgumentError, ElementType, Error, Module, Shape, UnsupportedError
from pyxla.plugin import Instruction, Metadata, Tracer
from pyxla_tensorflow import main_op
from pyxla_tensorflow.files import kind_of, tensors
from pyxla_tensorflow.files.graph import CONTROL, VARIABLE_OPS, Edge, Graph, Node, prune
from pyxla_tensorflow.files.saved_model import Saved, SavedModel
from pyxla_tensorflow.files.schema import data_type, read_message
from pyxla_tensorflow.rules.padded import Padded
from pyxla_tensorflow.rules.variables import declare
from pyxla_tensorflow.walk import Walk, listed

_OPTIONS = ("inputs", "outputs", "targets", "signature", "variables", "max_iterations")
_OUTPUT_TYPES = ("dtype", "out_type", "output_type", "DstT", "Tout", "Tparams", "T")
# The outputs whose type is fixed, or in an attribute that a file leaves out when it has its default.
_TYPE_BY_PORT = {
    (op, port): (keys.split(), ElementType[default])
    for ops, port, keys, default in [
        ("LowerBound Shape ShapeN Size UpperBound VariableShape", 0, "out_type", "S32"),
        ("ArgMax ArgMin", 0, "output_type", "S64"),
        ("TopK TopKV2", 1, "index_type", "S32"),
        ("ListDiff Unique", 1, "out_idx", "S32"),
        ("Bucketize Rank", 0, "", "S32"),
        ("Where", 0, "", "S64"),
        ("Angle ComplexAbs Imag Real", 0, "Tout", "F32"),
        ("Complex", 0, "Tout", "C64"),
        ("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT RFFT2D RFFT3D", 0, "Tcomplex", "C64"),
        ("IRFFT IRFFT2D IRFFT3D", 0, "Treal", "F32"),
        ("AdjustContrastv2 LRN LeakyRelu MaxPool MaxPoolV2 NextAfter", 0, "T", "F32"),
        ("ResizeArea ResizeBicubic ResizeBilinear ScaleAndTranslate", 0, "", "F32"),
        ("StatelessRandomNormal StatelessRandomUniform StatelessTruncatedNormal", 0, "dtype", "F32"),
        ("StatelessRandomNormalV2 StatelessRandomUniformV2 StatelessTruncatedNormalV2", 0, "dtype", "F32"),
        ("StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", 0, "dtype", "U64"),
    ]
    for op in ops.split()
}
_SERVING = "serving_default"
_NOT_OUTPUTS = ("Const", "Placeholder", "VarIsInitializedOp")
_PREDICATES = re.compile("Equal|NotEqual|Less.*|Greater.*|Logical.*|Is[A-Z].*|All|Any")


@dataclass(frozen=True)
class Input:
    """An edge that the caller feeds, as the file declares it."""

    edge: Edge
    dtype: ElementType | str | None
    shape: tensors.Declared


def read(path: Path, **options: Any) -> Module:
    """The module that runs a GraphDef or a SavedModel; `docs/tensorflow.md` explains the options."""
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise ArgumentError(f"a TensorFlow model has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")
    options = {name: value for name, value in options.items() if value is not None}
    try:
        return _read(path, **options)
    except Error as error:
        raise type(error)(f"{path}: {error}") from None


def _read(
    path: Path,
    inputs: Any = None,
    outputs: Any = (),
    targets: Any = (),
    signature: str | None = None,
    variables: Any = None,
    max_iterations: Any = 1000,
) -> Module:
    shapes, given = _mapping("inputs", inputs), _mapping("variables", variables)
    outputs, targets = _names("outputs", outputs), _names("targets", targets)
    if not isinstance(max_iterations, numbers.Integral) or max_iterations < 1:
        raise ArgumentError(f"max_iterations must be a positive integer, not {max_iterations!r}")
    model = SavedModel(path) if kind_of(path) == "SavedModel" else None
    if signature is not None and model is None:
        raise ArgumentError("a GraphDef has no signatures; name what to compute with outputs= or --outputs")
    graph = model.graph if model else Graph(read_message(path, "GraphDef"))

    ordinary = [name for name in given if "/." not in name]  # The others are flags and counters of our own.
    _require_known(ordinary, _variable_names(graph, model) if ordinary else (), "the model has no variable")

    declared: dict[str, Input] = {}
    named: dict[str, Edge] = {}
    if model and (signature is not None or not (outputs or targets) or _SERVING in model.signature_names):
        declared, named = _signature(model.signature(_SERVING if signature is None else signature))
    if not (outputs or targets):
        outputs = list(named) if model else _ends(graph)
    fetched = [named.get(name) or _edge(graph, name, "outputs") for name in outputs]
    needed = fetched + [Edge(_edge(graph, name, "targets").node, CONTROL) for name in targets]

    shapes = {name if name in declared else name.removesuffix(":0"): shape for name, shape in shapes.items()}
    if model and not targets and set(outputs) <= set(named):
        _require_known(shapes, declared, "the signature has no input")
        feeds = declared
    else:
        feeds = _graph_inputs(graph, needed, shapes, declared)
    nodes = prune(graph.nodes, needed, [each.edge for each in feeds.values()])

    if model:
        given = _after_main_op(model, nodes, given, int(max_iterations)) | given
    build = Tracer(re.sub(r"\W", "_", (model.folder if model else path).resolve().stem), given, int(max_iterations))
    fed = _add_inputs(build, feeds, shapes) | _add_variables(build, graph, nodes, model, given)
    results = Walk(build, graph, given).run([node for node in nodes if node.op not in VARIABLE_OPS], fed, fetched)
    for name, result in zip(outputs, results, strict=True):
        if not isinstance(result, Instruction):
            fault = "has a size that depends on the data" if isinstance(result, Padded) else "is not numbers"
            raise UnsupportedError(f"the output {name!r} {fault}")
    return build.program(results, outputs)


def _after_main_op(
    model: SavedModel, used: Sequence[Node], given: dict[str, Any], max_iterations: int
) -> dict[str, Any]:
    """The variables that the model's main op has a part in, once it has run. Those that are given stay as they are."""
    graph, target = model.graph, model.main_op
    names = {graph.variable_name(node) for node in used if node.op in VARIABLE_OPS} - given.keys()
    if not (target and names and (nodes := main_op.nodes_to_run(graph, target, names))):
        return {}
    try:
        build = Tracer("main_op", given, max_iterations)
        fed = _add_variables(build, graph, nodes, model, given)
        Walk(build, graph, given).run([node for node in nodes if node.op not in VARIABLE_OPS], fed, [])
        run = pyxla.compile(build.program([]), backend="interpreter")
        run()
    except Error as error:
        raise type(error)(f"in the main op, which runs as the model is loaded: {error}") from None
    return dict(run.variables)


def _add_inputs(build: Tracer, feeds: Mapping[str, Input], shapes: Mapping[str, Any]) -> dict[Edge, Any]:
    fed = {}
    for name, shape in _input_shapes(feeds, shapes).items():
        build.metadata = Metadata("Placeholder", name)
        fed[feeds[name].edge] = build.input(name, shape)
    return fed


def _add_variables(
    build: Tracer, graph: Graph, nodes: Sequence[Node], model: SavedModel | None, given: Mapping[str, Any]
) -> dict[Edge, Any]:
    saved = model.variables(nodes) if model else {}
    fed = {}
    for node in nodes:
        if node.op in VARIABLE_OPS:
            variable = saved.get(node) or Saved(graph.variable_name(node), None)
            name = variable.name
            first = model.value(variable) if model and name not in given else given.get(name)
            build.metadata = Metadata(node.op, name)
            fed[Edge(node.name)] = declare(build, node, name, first)
    return fed


def _signature(message: Any) -> tuple[dict[str, Input], dict[str, Edge]]:
    if composite := [key for side in (message.inputs, message.outputs) for key in side if not side[key].name]:
        raise UnsupportedError(f"the signature's {composite[0]!r} is a sparse or ragged tensor")
    inputs = {
        key: Input(Edge.parse(info.name), data_type(info.dtype), tensors.declared_shape(info.tensor_shape))
        for key, info in sorted(message.inputs.items())
    }
    return inputs, {key: Edge.parse(message.outputs[key].name) for key in sorted(message.outputs)}


def _ends(graph: Graph) -> list[str]:
    """The nodes that nothing uses, if they are plainly the outputs, as in a frozen graph."""
    used = {edge.node for node in graph.nodes.values() for edge in (*node.inputs, *node.controls)}
    ends = [node for name, node in graph.nodes.items() if name not in used and node.op not in _NOT_OUTPUTS]
    if not ends or any(node.op in VARIABLE_OPS for node in graph.nodes.values()) or any(not x.inputs for x in ends):
        raise ArgumentError(
            "say what to run with outputs= and targets=, or --outputs and --targets;"
            f" the nodes that nothing else uses are {listed([node.name for node in ends], 20) or 'none'}"
        )
    return [node.name for node in ends]


def _graph_inputs(graph: Graph, fetched: list[Edge], cuts: Iterable[str], keyed: dict[str, Input]) -> dict[str, Input]:
    """The nodes that `inputs=` names and the placeholders that are still needed, in the file's order."""
    names = {(keyed[name].edge if name in keyed else _edge(graph, name, "inputs")): name for name in cuts}
    keys = {each.edge: key for key, each in keyed.items()}
    for node in prune(graph.nodes, fetched, names):
        if node.op in ("Placeholder", "PlaceholderV2"):
            names[Edge(node.name)] = keys.get(Edge(node.name), node.name)
    positions = {name: position for position, name in enumerate(graph.nodes)}
    ordered = sorted(names, key=lambda edge: positions.get(edge.node, 0))
    return {names[edge]: keyed.get(names[edge]) or _declared_by(graph.nodes[edge.node], edge) for edge in ordered}


def _declared_by(node: Node, edge: Edge) -> Input:
    """Any node can be fed, and the file does not give the types of its outputs. Its attributes hint at them."""
    keys, default = _TYPE_BY_PORT.get((node.op, edge.port), (_OUTPUT_TYPES, None))
    dtype = next((node.attributes[key] for key in keys if key in node.attributes), default)
    if isinstance(dtype, tuple):
        dtype = dtype[edge.port] if edge.port < len(dtype) else None
    shape = node.shape(default=None) if node.op.startswith("Placeholder") else None
    return Input(edge, ElementType.PRED if _PREDICATES.fullmatch(node.op) else dtype, shape)


def _input_shapes(feeds: Mapping[str, Input], given: Mapping[str, Any]) -> dict[str, Shape]:
    for name, each in feeds.items():
        if isinstance(each.dtype, str):
            raise UnsupportedError(
                f"the input {name!r} has the type {each.dtype}, which pyxla does not have;"
                " name a later node in inputs= to feed that instead"
            )
    missing = {name: x.shape for name, x in feeds.items() if name not in given and not tensors.is_fixed(x.shape)}
    if missing:
        guesses = {name: tuple(abs(size) for size in shape or (1,)) for name, shape in missing.items()}
        flags = " ".join(f"{name}={','.join(map(str, shape))}" for name, shape in guesses.items())
        found = " and ".join(f"the input {name!r} is {tensors.spell(shape)}" for name, shape in missing.items())
        raise ArgumentError(f"{found}, but every dimension must be known; give inputs={guesses} or --shapes {flags}")
    return {name: _input_shape(name, each, given.get(name, each.shape)) for name, each in feeds.items()}


def _input_shape(name: str, declared: Input, given: Any) -> Shape:
    dtype = declared.dtype
    if isinstance(given, Shape):
        dtype, given = given.element_type, given.dimensions
    try:
        dimensions = tuple(map(operator.index, given))
    except TypeError:
        raise ArgumentError(f"the shape of the input {name!r} must be a sequence of integers, not {given!r}") from None
    # Very old graphs spell a shape that is not known as that of a scalar.
    if min(dimensions, default=0) < 0 or not tensors.fits(dimensions, declared.shape or None):
        raise ArgumentError(
            f"the input {name!r} is {tensors.spell(declared.shape)}, so it cannot be {list(dimensions)}"
        )
    if dtype is None:
        raise ArgumentError(f"the file does not say what type {name!r} has; give its shape as a pyxla.Shape")
    return tensors.checked_shape(dtype, dimensions)


def _edge(graph: Graph, name: str, option: str) -> Edge:
    edge = Edge.parse(name)
    _require_known([edge.node], graph.nodes, f"{option}= must name nodes, and there is no")
    return edge


def _variable_names(graph: Graph, model: SavedModel | None) -> list[str]:
    """Also those that this run does not use, so that what one signature saves can start another."""
    if model and (names := model.all_names()):
        return names
    return list(map(graph.variable_name, graph.variable_nodes()))


def _require_known(names: Iterable[str], known: Iterable[str], complaint: str) -> None:
    known = dict.fromkeys(known)
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known) if len(known) > 5 else list(known)
            raise ArgumentError(f"{complaint} {name!r}" + (f"; there is {listed(close)}" if close else ""))


def _mapping(option: str, value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ArgumentError(f"{option} must be a mapping from names, not a {type(value).__name__}")
    return {str(key): each for key, each in value.items()}


def _names(option: str, value: Any) -> Sequence[str]:
    names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"{option} must be a sequence of names, not {value!r}")
    return names
