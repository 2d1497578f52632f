"""ONNX's element types, and its stored tensors: in the model's file, or in a file beside it."""

from __future__ import annotations

import functools
import os
from pathlib import Path

import numpy as np
import onnx

from pyxla import ElementType, Literal, ParseError, UnsupportedError
from pyxla_tensors.tensor import Array, checked_shape

_MOST_SPARSE_BYTES = 2**31


@functools.cache
def element_type(number: int) -> ElementType:
    """The type with that number in `TensorProto.DataType`."""
    if number == onnx.TensorProto.STRING:
        raise UnsupportedError("pyxla has no tensors of strings")
    if number not in onnx.helper.get_all_tensor_dtypes():
        raise ParseError(f"there is no element type with the number {number}")
    return ElementType.of(onnx.helper.tensor_dtype_to_np_dtype(number))


class Stored:
    """A `TensorProto` or a `SparseTensorProto` of the model at `path`. It is read once, and only if it is used."""

    def __init__(self, message: onnx.TensorProto | onnx.SparseTensorProto, path: Path) -> None:
        self._message, self._path = message, path

    @functools.cached_property
    def literal(self) -> Literal:
        is_sparse = isinstance(self._message, onnx.SparseTensorProto)
        try:
            return Literal.of(self._from_sparse() if is_sparse else self._array(self._message))
        except (ValueError, TypeError, IndexError, OSError, onnx.checker.ValidationError) as error:
            name = (self._message.values if is_sparse else self._message).name
            raise ParseError(f"cannot read the tensor {name!r}: {error}") from None

    def _array(self, message: onnx.TensorProto) -> Array:
        checked_shape(element_type(message.data_type), message.dims)
        folder = ""
        if onnx.external_data_helper.uses_external_data(message):
            # onnx puts the bytes into the message. A copy takes them, so that they are freed at once.
            message = onnx.TensorProto.FromString(message.SerializeToString())
            for entry in message.external_data:
                if entry.key == "location":
                    folder, entry.value = os.path.split(self._data_file(entry.value))
        array: Array = onnx.numpy_helper.to_array(message, folder)
        return array != 0 if array.dtype == np.bool_ else array  # A damaged byte may be neither 0 nor 1.

    def _data_file(self, location: str) -> str:
        """A link must stay in the model's folder too. Hugging Face's cache links a model and its data to one folder."""
        file = os.path.realpath(self._path.parent / location)
        folders = os.path.realpath(self._path.parent), os.path.dirname(os.path.realpath(self._path))
        climbs = os.path.isabs(location) or os.pardir in Path(location).parts
        if climbs or not any(map(Path(file).is_relative_to, folders)):
            raise ValueError(f"its data is in {location!r}, which is outside of the model's folder")
        if not os.path.isfile(file):
            raise ValueError(f"its data is in the file {location!r}, which must be beside the model, and is missing")
        return file

    def _from_sparse(self) -> Array:
        values, indices = self._array(self._message.values), self._array(self._message.indices)
        shape = checked_shape(ElementType.of(values.dtype), self._message.dims)
        if shape.byte_size > _MOST_SPARSE_BYTES:
            raise UnsupportedError(f"a sparse tensor of {shape} is too large to spell out")
        dense = np.zeros(shape.dimensions, values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        return dense
