"""Protobuf message classes built from a table of the fields that we need.

A table maps each message's name to its fields, and each field's name to its number and its type, spelled much as in a
.proto file:

    "NodeDef": {"name": (1, "string"), "input": (3, "repeated string"), "attr": (5, "map string AttrValue")}

`optional T` lets `HasField` tell zero from absent, and `oneof GROUP T` puts a field in a group. The classes live in a
private pool, so they cannot clash with TensorFlow's or anyone else's. Fields that a table leaves out are skipped.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from pyxla.errors import ParseError

Fields = Mapping[str, tuple[int, str]]


class Schema:
    """A set of messages and enums. Their classes are built when the first of them is used."""

    def __init__(self, messages: Mapping[str, Fields], enums: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self.messages = messages
        self.enums = enums or {}

    def __getitem__(self, name: str) -> Any:
        """The class of the message `name`."""
        return self._classes[name]

    def parse(self, name: str, data: bytes | memoryview) -> Any:
        """Decode the wire format as the message `name`."""
        try:
            return self[name].FromString(data)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ParseError(f"these bytes are not a serialized {name}: they are cut short or damaged") from error

    def parse_text(self, name: str, text: str) -> Any:
        """Read protobuf's text format as the message `name`."""
        from google.protobuf import text_format  # It is slow to import, and few files need it.

        try:
            return text_format.Parse(text, self[name](), allow_unknown_field=True, allow_unknown_extension=True)
        except (text_format.Error, ValueError) as error:
            raise ParseError(f"this text is not a {name}: {str(error)[:300]}") from error
        except RecursionError:
            raise ParseError(f"this text nests too deeply to be a {name}") from None

    @functools.cached_property
    def _classes(self) -> dict[str, Any]:
        file = descriptor_pb2.FileDescriptorProto(name="pyxla.proto", package="pyxla", syntax="proto3")
        for name, values in self.enums.items():
            # The names of an enum's values belong to the scope around it, so each enum gets its own.
            enum = file.message_type.add(name=name).enum_type.add(name="Value")
            for value_name, number in sorted(values.items(), key=lambda item: item[1]):  # zero must come first
                enum.value.add(name=value_name, number=number)
        for name, fields in self.messages.items():
            self._declare(file.message_type.add(name=name), fields)
        pool = descriptor_pool.DescriptorPool()
        declared = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
        return {name: message_factory.GetMessageClass(declared[name]) for name in self.messages}

    def _declare(self, message: Any, fields: Fields) -> None:
        groups: dict[str, int] = {}
        for name, (number, spelling) in fields.items():
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_OPTIONAL
            *modifiers, type_name = spelling.split()
            match modifiers:
                case ["repeated"]:
                    field.label = field.LABEL_REPEATED
                case ["map", key_type]:
                    entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
                    entry.options.map_entry = True
                    self._declare(entry, {"key": (1, key_type), "value": (2, type_name)})
                    field.label, type_name = field.LABEL_REPEATED, f"{message.name}.{entry.name}"
                case ["optional"] | ["oneof", _]:
                    group = modifiers[1] if modifiers[1:] else f"_{name}"
                    field.oneof_index = groups.setdefault(group, len(groups))
                case _:
                    assert not modifiers, spelling
            if type_name in self.enums:
                field.type, field.type_name = field.TYPE_ENUM, f".pyxla.{type_name}.Value"
            elif type_name.islower():
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".pyxla.{type_name}"
        for group in groups:
            message.oneof_decl.add(name=group)
