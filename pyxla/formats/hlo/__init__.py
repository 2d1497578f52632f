"""HLO as text and as protobuf.

`text_reader`, `text_writer`, `proto_reader` and `proto_writer` are the four directions. The fields of the op classes
drive them all: `attributes` pairs each field with a codec, from `codecs`, `geometry` or `devices`.
"""
