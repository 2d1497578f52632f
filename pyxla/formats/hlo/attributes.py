"""The attributes of each opcode, found from the fields of its class, and those that pyxla only carries."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from typing import Any, TypeVar

from pyxla.formats.hlo import codecs, devices, geometry
from pyxla.formats.hlo.codecs import Codec
from pyxla.ir import Op, ops
from pyxla.ir.op import OPS

T = TypeVar("T")

REQUIRED = object()
"""The default of an attribute that has none."""


@dataclass(frozen=True)
class Attribute:
    """An attribute's key in text, its place in an `HloInstructionProto`, and the codec between them."""

    key: str
    proto: str  # a field, or a path of fields with dots
    codec: Codec
    default: Any = REQUIRED
    field: str = ""  # of the op's class

    def load(self, message: Any) -> Any:
        *parents, field = self.proto.split(".")
        return self.codec.load(functools.reduce(getattr, parents, message), field)

    def store(self, message: Any, value: Any) -> None:
        *parents, field = self.proto.split(".")
        for parent in parents:
            message = getattr(message, parent)
            message.SetInParent()
        self.codec.store(message, field, value)


CALLEE, CALLEES = Codec(), Codec()
"""Stand for one computation and for several. Readers and writers handle these, since they know the names and ids."""

INTEGER, BOOLEAN, STRING = codecs.Integer(), codecs.Boolean(), codecs.String()
INTS = codecs.ListOf(INTEGER)
DICTIONARY = codecs.Dictionary()

_BY_TYPE: dict[str, Codec] = {
    "int": INTEGER,
    "bool": BOOLEAN,
    "float": codecs.Float(),
    "str": codecs.Word(),
    "Ints": INTS,
    "Groups": devices.ReplicaGroups(),
    "Window": geometry.Window(),
    "ConvolutionDimensions": geometry.DimensionLabels(),
    "OperandAliases": codecs.OperandAliases(),
    "tuple[Range, ...]": geometry.Ranges(),
    "tuple[Padding, ...]": geometry.Paddings(),
    "Computation": CALLEE,
    "tuple[Computation, ...]": CALLEES,
}
_BY_TYPE_AND_KEY: dict[tuple[str, str], Codec] = {
    ("int", "dimensions"): codecs.OneDimension(),
    ("int", "iota_dimension"): codecs.BareDimension(),
    ("str", "custom_call_target"): STRING,
    ("str", "backend_config"): codecs.Config(),
    ("str", "fft_type"): codecs.Enum("FftType"),
    ("str", "transpose_a"): codecs.Enum("Transpose"),
    ("str", "distribution"): codecs.Enum("RandomDistribution", str.lower),
    ("str", "algorithm"): codecs.Enum("RandomAlgorithm", str.lower),
    ("Groups", "source_target_pairs"): devices.Pairs(),
}


def _for_each_class(function: Callable[[type[Op]], T]) -> Callable[[type[Op]], T]:
    """`functools.cache`, whose stubs do not take a dataclass itself for hashable."""
    cached: Callable[..., T] = functools.cache(function)
    return cached


@_for_each_class
def attributes_of(kind: type[Op]) -> dict[str, Attribute]:
    """The attributes that are fields of the class, by key."""
    found = {}
    for field in dataclasses.fields(kind):
        if key := field.metadata.get("text"):
            codec = _BY_TYPE_AND_KEY.get((str(field.type), key)) or _BY_TYPE[str(field.type)]
            default = REQUIRED if field.default is MISSING else field.default
            found[key] = Attribute(key, field.metadata["proto"], codec, default, field.name)
    return found


@_for_each_class
def callee_attributes(kind: type[Op]) -> list[Attribute]:
    """Those that name computations, in the order of `called_computation_ids`: a loop's body comes first."""
    found = (each for each in attributes_of(kind).values() if each.codec in (CALLEE, CALLEES))
    return sorted(found, key=lambda each: each.key != "body")


def make_op(opcode: str, fields: dict[str, Any]) -> Op:
    kind = OPS.get(opcode)
    if kind is None:
        return ops.Unknown(opcode)
    return ops.Elementwise(opcode) if kind is ops.Elementwise else kind(**fields)


_CARRIED = [
    *attributes_of(ops.Dot).values(),
    *attributes_of(ops.Convolution).values(),
    Attribute("dimensions", "dimensions", INTS),
    Attribute("slice_sizes", "dynamic_slice_sizes", INTS),
    Attribute("channel_id", "channel_id", INTEGER),
    Attribute("replica_groups", "replica_groups", devices.ReplicaGroups()),
    Attribute("source_target_pairs", "source_target_pairs", devices.Pairs()),
    Attribute("use_global_device_ids", "use_global_device_ids", BOOLEAN),
    Attribute("constrain_layout", "constrain_layout", BOOLEAN),
    Attribute("is_host_transfer", "is_host_transfer", BOOLEAN),
    Attribute("is_composite", "is_composite", BOOLEAN),
    Attribute("has_dynamic_root", "has_dynamic_root", BOOLEAN),
    Attribute("delta", "delta", INTEGER),
    Attribute("cross_program_prefetch_index", "cross_program_prefetch_index", INTEGER),
    Attribute("infeed_config", "infeed_config", STRING),
    Attribute("outfeed_config", "outfeed_config", STRING),
    Attribute("outfeed_shape", "outfeed_shape", codecs.OneShape()),
    Attribute("async_execution_thread", "async_execution_thread", STRING, "main"),
    Attribute("output_to_operand_aliasing", "output_operand_aliasing", codecs.OperandAliases()),
    Attribute("operand_layout_constraints", "operand_shapes_with_layout", codecs.OperandLayouts(codecs.OneShape())),
    Attribute("api_version", "custom_call_api_version", codecs.Enum("CustomCallApiVersion"), "API_VERSION_ORIGINAL"),
    Attribute("schedule", "custom_call_schedule", codecs.Enum("CustomCallSchedule")),
    Attribute("literal", "literal", codecs.ShapedLiteral()),
    Attribute(
        "operand_precision",
        "precision_config.operand_precision",
        codecs.EnumList(codecs.Enum("Precision", str.lower)),
        (),
    ),
    Attribute(
        "algorithm",
        "precision_config.algorithm",
        codecs.Enum("Algorithm", lambda word: word.removeprefix("ALG_").lower()),
        "unset",
    ),
    Attribute("result_accuracy", "result_accuracy", codecs.Accuracy(), "{mode=default}"),
    Attribute("parameter_replication", "parameter_replication.replicated_at_leaf_buffers", codecs.ListOf(BOOLEAN), ()),
    Attribute("sharding", "sharding", devices.Sharding()),
    Attribute("frontend_attributes", "frontend_attributes", DICTIONARY, {}),
    Attribute("backend_config", "backend_config", codecs.Config()),
]


@functools.lru_cache(maxsize=256)
def carried_attributes(opcode: str) -> dict[str, Attribute]:
    """The attributes that the opcode's class has no field for, and that have a place in the protobuf, by key."""
    own = attributes_of(OPS.get(opcode, ops.Unknown))
    taken = {each.proto for each in own.values()}
    return {each.key: each for each in _CARRIED if each.key not in own and each.proto not in taken}


@functools.lru_cache(maxsize=256)
def carried_by_field(opcode: str) -> dict[str, list[Attribute]]:
    """`carried_attributes`, by the field of the instruction's message that holds each."""
    found: dict[str, list[Attribute]] = {}
    for each in carried_attributes(opcode).values():
        found.setdefault(each.proto.partition(".")[0], []).append(each)
    return found


OF_COMPUTATIONS = {
    "execution_thread": Attribute("execution_thread", "execution_thread", STRING, "main"),
    "backend_config": Attribute("backend_config", "backend_config", codecs.Config(), ""),
}

CALLEE_KEYS = frozenset({"to_apply", "calls", "called_computations", "branch_computations", "condition", "body"})
"""The keys that name computations, on an opcode that pyxla has no class for."""

NATIVE_ASYNC = frozenset(
    f"{opcode}-{stage}"
    for opcode in ("async", "copy", "all-reduce", "all-gather", "collective-permute")
    for stage in ("start", "update", "done")
) | {"send-done", "recv-done"}
"""Opcodes of their own. Any other that ends as these do is short for an `async-` instruction."""


def split_stage(opcode: str) -> tuple[str, str]:
    """`("slice", "start")` for the short form `slice-start`. Any true opcode has no stage."""
    wrapped, _, stage = opcode.rpartition("-")
    is_short = wrapped and stage in ("start", "update", "done") and opcode not in NATIVE_ASYNC
    return (wrapped, stage) if is_short else (opcode, "")


PLANNED_ONLY = NATIVE_ASYNC | {
    *("send", "recv", "infeed", "outfeed", "domain", "rng-get-and-update-state", "ragged-all-to-all", "trace"),
    *("set-dimension-size", "dynamic-reshape"),
    *("collective-reduce", "shuffle"),
}
"""XLA's opcodes that have no class here. They are read without a warning."""
