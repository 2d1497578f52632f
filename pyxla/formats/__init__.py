"""Programs in files: HLO text and protobuf in and out, and StableHLO in."""

from pyxla.formats.hlo.proto_writer import to_proto
from pyxla.formats.hlo.text_writer import to_text
from pyxla.formats.loading import from_proto, load, parse

__all__ = ["from_proto", "load", "parse", "to_proto", "to_text"]
