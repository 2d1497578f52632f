"""The fields that we read of TensorFlow's protobuf messages."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pyxla import ArgumentError, ElementType
from pyxla.plugin import Schema
from pyxla.provisional import clean, decode
from pyxla_tensorflow.files import is_text

_TYPE_NAMES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 QINT16 QUINT16
    UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ
    FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2 FLOAT4_E2M1FN
""".split()  # noqa: SIM905
_REFERENCE = 100  # what is added to a type's number for a reference to an old kind of variable

_ELEMENT_TYPES = {
    "BOOL": ElementType.PRED,
    "HALF": ElementType.F16,
    "BFLOAT16": ElementType.BF16,
    "FLOAT": ElementType.F32,
    "DOUBLE": ElementType.F64,
    "COMPLEX64": ElementType.C64,
    "COMPLEX128": ElementType.C128,
    **{f"{u}INT{bits}": ElementType.integer(bits, signed=not u) for u in ("", "U") for bits in (8, 16, 32, 64)},
    **{name: ElementType["F8" + name.removeprefix("FLOAT8_")] for name in _TYPE_NAMES if name.startswith("FLOAT8")},
}

SCHEMA = Schema(
    {
        "GraphDef": {"node": (1, "repeated NodeDef"), "library": (2, "Library")},
        "NodeDef": {
            "name": (1, "string"),
            "op": (2, "string"),
            "input": (3, "repeated string"),
            "attr": (5, "map string AttrValue"),
        },
        "AttrValue": {
            "list": (1, "oneof value ListValue"),
            "s": (2, "oneof value bytes"),
            "i": (3, "oneof value int64"),
            "f": (4, "oneof value float"),
            "b": (5, "oneof value bool"),
            "type": (6, "oneof value DataType"),
            "shape": (7, "oneof value TensorShape"),
            "tensor": (8, "oneof value Tensor"),
            "placeholder": (9, "oneof value string"),
            "func": (10, "oneof value Named"),
        },
        "ListValue": {
            "s": (2, "repeated bytes"),
            "i": (3, "repeated int64"),
            "f": (4, "repeated float"),
            "b": (5, "repeated bool"),
            "type": (6, "repeated DataType"),
            "shape": (7, "repeated TensorShape"),
            "tensor": (8, "repeated Tensor"),
            "func": (9, "repeated Named"),
        },
        "Named": {"name": (1, "string")},
        "TensorShape": {"dim": (2, "repeated Dimension"), "unknown_rank": (3, "bool")},
        "Dimension": {"size": (1, "int64")},
        "Tensor": {
            "dtype": (1, "DataType"),
            "tensor_shape": (2, "TensorShape"),
            "tensor_content": (4, "bytes"),
            "float_val": (5, "repeated float"),
            "double_val": (6, "repeated double"),
            "int_val": (7, "repeated int32"),
            "string_val": (8, "repeated bytes"),
            "scomplex_val": (9, "repeated float"),
            "int64_val": (10, "repeated int64"),
            "bool_val": (11, "repeated bool"),
            "dcomplex_val": (12, "repeated double"),
            "half_val": (13, "repeated int32"),
            "uint32_val": (16, "repeated uint32"),
            "uint64_val": (17, "repeated uint64"),
            "float8_val": (18, "bytes"),
        },
        "Library": {"function": (1, "repeated FunctionDef")},
        "FunctionDef": {
            "signature": (1, "OpDef"),
            "node_def": (3, "repeated NodeDef"),
            "ret": (4, "map string string"),
            "control_ret": (6, "map string string"),
        },
        "OpDef": {"name": (1, "string"), "input_arg": (2, "repeated Named"), "output_arg": (3, "repeated Named")},
        # SavedModel
        "SavedModel": {"saved_model_schema_version": (1, "int64"), "meta_graphs": (2, "repeated MetaGraph")},
        "MetaGraph": {
            "meta_info_def": (1, "MetaInfo"),
            "graph_def": (2, "GraphDef"),
            "collection_def": (4, "map string Collection"),
            "signature_def": (5, "map string Signature"),
            "object_graph_def": (7, "ObjectGraph"),
        },
        "Collection": {"node_list": (1, "NodeList")},
        "NodeList": {"value": (1, "repeated string")},
        "MetaInfo": {"tags": (4, "repeated string")},
        "Signature": {"inputs": (1, "map string TensorInfo"), "outputs": (2, "map string TensorInfo")},
        "TensorInfo": {"name": (1, "string"), "dtype": (2, "DataType"), "tensor_shape": (3, "TensorShape")},
        "ObjectGraph": {"nodes": (1, "repeated Object"), "concrete_functions": (2, "map string ConcreteFunction")},
        "Object": {"variable": (7, "Variable")},
        "Variable": {"name": (6, "string")},
        "ConcreteFunction": {"bound_inputs": (2, "repeated int32")},
        # Checkpoint
        "BundleHeader": {"num_shards": (1, "int32"), "endianness": (2, "int32")},
        "BundleEntry": {
            "dtype": (1, "DataType"),
            "shape": (2, "TensorShape"),
            "shard_id": (3, "int32"),
            "offset": (4, "int64"),
            "size": (5, "int64"),
            "crc32c": (6, "fixed32"),
            "slices": (7, "repeated Slice"),
        },
        "Slice": {"extent": (1, "repeated Extent")},
        "Extent": {"start": (1, "int64"), "length": (2, "optional int64")},
        "TrackedGraph": {"nodes": (1, "repeated TrackedObject")},
        "TrackedObject": {"attributes": (2, "repeated TrackedTensor")},
        "TrackedTensor": {"name": (1, "string"), "checkpoint_key": (3, "string")},
    },
    {
        "DataType": {f"DT_{name}": number for number, name in enumerate(_TYPE_NAMES)}
        | {f"DT_{name}_REF": number + _REFERENCE for number, name in enumerate(_TYPE_NAMES) if number}
    },
)


def data_type(number: int) -> ElementType | str:
    """The element type with TensorFlow's number, or the name of a type that has none, such as "string"."""
    if number > _REFERENCE:
        number -= _REFERENCE
    name = _TYPE_NAMES[number] if 0 <= number < len(_TYPE_NAMES) else f"number {number}"
    return _ELEMENT_TYPES.get(name, name.lower())


def read_message(path: Path, name: str) -> Any:
    """The message in a binary or a text file."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"cannot read the file: {error.strerror}") from None
    return SCHEMA.parse_text(name, clean(decode(content))) if is_text(content) else SCHEMA.parse(name, content)
