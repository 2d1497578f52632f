"""Telling a program's format by its content, and reading it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyxla import native, registry
from pyxla.errors import ArgumentError, ParseError
from pyxla.formats import foreign, unwrapping
from pyxla.formats.hlo import proto_reader, search
from pyxla.ir import Module, verifier
from pyxla.plugin import Reader

_Content = str | bytes

_CONTROL_CHARACTER = re.compile(r"[\x00-\x06\x10-\x19]")


def from_proto(data: bytes, *, verify: bool = True) -> Module:
    """The module in a serialized `HloModuleProto`, or in one of the messages that wrap it."""
    module = _read_proto(data, "")
    if module is None:
        raise ParseError("these bytes are not a serialized HloModuleProto, or they are cut short")
    return verifier.verify(module) if verify else module


def parse(text_or_bytes: str | bytes) -> Module:
    """The verified module in HLO or StableHLO, as text or binary."""
    if not isinstance(text_or_bytes, str | bytes | bytearray | memoryview):
        raise ArgumentError(f"parse takes text or bytes, not {type(text_or_bytes).__name__}; to read a file, use load")
    return _parse(text_or_bytes if isinstance(text_or_bytes, str) else bytes(text_or_bytes), "", list(_FORMATS))


def load(path: str | os.PathLike[str], *, format: str | None = None, **options: Any) -> Module:
    """The verified module in a file or a folder. `options` go to the plugin that reads it.

    The content tells the format, unless `format` names one: "hlo", "proto", "stablehlo", or a plugin's reader.
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"load takes a path, not {type(path).__name__}; to read text or bytes, use parse")
    path = Path(path)
    _require_present(path)
    if format is not None and format not in _FORMATS:
        return _read_with(_reader_named(format), path, options)
    if path.is_dir() or options:
        if format is None and (reader := _reader_for(path)):
            return _read_with(reader, path, options)
        if kind := foreign.describe_path(path):
            raise ParseError(f"{path} is {kind}")
        if path.is_dir():
            raise ParseError(f"{path} is a folder, in a format that no plugin recognizes; name a file in it")
        if options.keys() != {"inputs"}:
            raise ArgumentError(f"{path} is not in a format that takes the options {', '.join(options)}")
    try:
        native.require_memory(3 * path.stat().st_size, f"reading {path}")
        data = path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _parse(data, str(path), [format] if format else list(_FORMATS), options.get("inputs"))
    except ParseError:
        if format is None and (reader := _reader_for(path)):
            return _read_with(reader, path, options)
        raise


def _require_present(path: Path) -> None:
    try:
        path.stat()
    except (OSError, ValueError) as error:
        hint = "; to read text, use parse" if "\n" in str(path) else ""
        raise ArgumentError(f"cannot read {str(path)[:300]}: {getattr(error, 'strerror', error)}{hint}") from None


def _reader_named(name: str) -> Reader:
    for reader in registry.readers():
        if reader.name == name:
            return reader
    known = [*_FORMATS, *(each.name for each in registry.readers())]
    raise ArgumentError(f"there is no format called {name!r}; there are {', '.join(known)}")


def _reader_for(path: Path) -> Reader | None:
    return next((each for each in registry.readers() if each.recognizes(path)), None)


def _read_with(reader: Reader, path: Path, options: dict[str, Any]) -> Module:
    return verifier.verify(replace(reader.read(path, **options), file=str(path)))


def _parse(content: _Content, file: str, formats: list[str], inputs: Any = None) -> Module:
    subject = file or "the input"
    try:
        content = unwrapping.decompress(content) if isinstance(content, bytes) else content
    except ParseError as error:
        raise ParseError(f"{subject}: {error}") from None
    readers = [_FORMATS[name] for name in formats]
    if inputs is not None:
        readers = [partial(_read_stablehlo, inputs=inputs)] if "stablehlo" in formats else []
    for form in _forms(content):
        for read in readers:
            if module := read(form, file):
                return verifier.verify(module)
    if not form.strip():
        raise ParseError(f"{subject} is empty")
    if inputs is not None:
        raise ArgumentError(f"{subject} is not in a format that takes the option inputs")
    if isinstance(content, bytes) and (kind := foreign.describe(content)):
        raise ParseError(f"{subject} is {kind}")
    if len(formats) == 1:
        raise ParseError(f"{subject} is not in the format {formats[0]!r}, or it is cut short or damaged")
    if isinstance(form, bytes):
        raise ParseError(f"{subject} is not in a binary format that pyxla recognizes, or it is cut short or damaged")
    hint = "; to read a file, use load" if not file and "\n" not in form and os.path.exists(form) else ""
    raise ParseError(f"{subject} is not in a format that pyxla recognizes: it has no HLO or StableHLO module{hint}")


def _forms(content: _Content) -> Iterator[_Content]:
    """The content for the binary readers, and then for those of text."""
    if isinstance(content, bytes):
        yield content
        # A model's weights would take seconds to search for a module, and about 6% of their bytes are such characters.
        sample = unwrapping.decode(content[: 1 << 16])
        if len(_CONTROL_CHARACTER.findall(sample)) > len(sample) / 100 or content.startswith(b"PK\x03\x04"):
            return
        content = unwrapping.decode(content)
    yield unwrapping.clean(content)


def _read_hlo(content: _Content, file: str) -> Module | None:
    if isinstance(content, bytes) or (start := search.find_module(content)) is None:
        return None
    from pyxla.formats.hlo import text_reader  # JAX's programs do not come this way.

    return text_reader.read_text(content, file, start)


def _read_proto(content: _Content, file: str) -> Module | None:
    if isinstance(content, bytes):
        found = proto_reader.find_module(content)
    else:
        found = proto_reader.find_module_in_text(content)
    return None if found is None else proto_reader.read_module(found, file)


def _read_stablehlo(content: _Content, file: str, inputs: Any = None) -> Module | None:
    from pyxla.formats import stablehlo  # It is large, and most programs come another way.

    if isinstance(content, bytes):
        is_ours = stablehlo.looks_like_bytecode(content)
        return stablehlo.read_bytecode(content, file=file, inputs=inputs) if is_ours else None
    return stablehlo.read_text(content, file=file, inputs=inputs) if stablehlo.looks_like_stablehlo(content) else None


_FORMATS: dict[str, Callable[[_Content, str], Module | None]] = {
    "hlo": _read_hlo,
    "proto": _read_proto,
    "stablehlo": _read_stablehlo,
}
"""Each gives None for content that is not its own."""
