"""Files that people take for a model's program, and that pyxla does not read: what each is, and what to do instead."""

from __future__ import annotations

import re
from pathlib import Path

_END_BYTES = 1 << 16
_THROUGH_ONNX = "export it to ONNX, and load that"

_KERAS = 'a Keras model; write it as a SavedModel with keras.models.load_model(path).export("model"), and load that'
_PYTORCH = 'a PyTorch file; export the model with torch.onnx.export(model, inputs, "model.onnx"), and load that'
_CHECKPOINT = "a TensorFlow checkpoint, which has variables but no program; load the SavedModel that it belongs to"
_WEIGHTS = f"which has weights but no program; build the model in its framework, {_THROUGH_ONNX}"

# Each is a pattern for a file's first bytes, one for its last bytes, and the advice. A zip lists its files at its end.
_KINDS = [
    (
        rb".{4}TFL3",
        rb"",
        "a TensorFlow Lite (LiteRT) model; load the SavedModel that it was made from, "
        "or convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`",
    ),
    (rb".{4}ORTM", rb"", "a model in ONNX Runtime's own format; load the .onnx file that it was made from"),
    (rb".{4}ET\d\d", rb"", f"an ExecuTorch program; take the PyTorch model that it was made from, {_THROUGH_ONNX}"),
    (rb"PK\x03\x04", rb"model\.weights\.(h5|npz)", _KERAS),
    (rb"PK\x03\x04", rb"/data\.pkl|/data/\d+PK|/archive_format|serialized_exported_program", _PYTORCH),
    (rb"PK\x03\x04", rb"\.npy", "an archive of NumPy arrays, which has no program; it can be a model's input"),
    (rb"PK\x03\x04", rb"", "a zip archive; unpack it, and name the module's file"),
    (rb"\x89HDF\r\n", rb"", f"an HDF5 file, perhaps {_KERAS}"),
    (rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46", rb"", _PYTORCH),
    (rb"\x80[\x02-\x05]", rb"\.\Z", f"a Python pickle; unpickle the model in its framework, {_THROUGH_ONNX}"),
    (rb'.{4}\0{4}\{"', rb"", f"a safetensors file, {_WEIGHTS}"),
    (rb"GGUF", rb"", f"a GGUF file, {_WEIGHTS}"),
    (rb"\x93NUMPY", rb"", "a NumPy array, which has no program; it can be a model's input"),
    (rb"", rb"\x57\xfb\x80\x8b\x24\x75\x47\xdb\Z", f"the index of {_CHECKPOINT}"),
    (rb".{257}ustar", rb"", "a tar archive; unpack it, and name the module's file or folder"),
    (rb"\x28\xb5\x2f\xfd", rb"", "compressed with zstd; unpack it first"),
    (rb"version https://git-lfs", rb"", "a Git LFS pointer, which stands in for the file; get that with git lfs pull"),
    (rb'\s*\{.*"weightsManifest"', rb"", "a TensorFlow.js model; load the SavedModel that it was made from"),
    (rb"(?i)\s*<(!doctype )?html", rb"", "a web page; download the raw file that it shows"),
]
_FOLDERS = {
    "model.weights.h5": _KERAS,
    "*.safetensors": f"a folder of safetensors files, {_WEIGHTS}",
    "*.index": _CHECKPOINT,
    "pytorch_model*.bin": f"a PyTorch checkpoint, {_WEIGHTS}",
}


def describe(data: bytes) -> str | None:
    """What the data is and how to get a program from it, if it is of a known kind."""
    first, last = data[:_END_BYTES], data[-_END_BYTES:]
    matches = (what for start, end, what in _KINDS if re.match(start, first, re.DOTALL) and re.search(end, last))
    return next(matches, None)


def describe_path(path: Path) -> str | None:
    """`describe` for a file or a folder. Only a file's two ends are read."""
    try:
        if path.is_dir():
            return next((what for pattern, what in _FOLDERS.items() if any(path.glob(pattern))), None)
        if not path.is_file():
            return None
        with path.open("rb") as file:
            first = file.read(_END_BYTES)
            file.seek(max(len(first), path.stat().st_size - _END_BYTES))
            return describe(first + file.read())
    except OSError:
        return None
