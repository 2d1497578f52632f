"""HLO as text and as protobuf. The fields of the op classes drive all four directions, through `attributes`."""
