"""The limits on what pyxla reads. Each is far above what real programs need, and beyond it the refusal is fast."""

MAX_RANK = 64
"""Dimensions of one array; NumPy has the same limit."""

MAX_TUPLE_DEPTH = 100
"""Tuples inside tuples."""

MAX_TILES = 8
"""Levels of tiling in one layout."""

MAX_BYTES = 2**63 - 1
"""Bytes of one array, and so also the length of one dimension."""

MAX_INLINED_INSTRUCTIONS = 1_000_000
"""Instructions that compiling may add to a module by giving each caller its own copy of what it calls."""

MAX_CALL_DEPTH = 100
"""Computations that call computations: loops, branches, calls and fusions inside one another."""

MAX_IN_PLACE_DEPTH = 50
"""Operands and computations that HLO text writes in place, inside one another."""

MAX_BRACKET_DEPTH = 100
"""Regions, lists, dictionaries and tuple types of StableHLO, inside one another."""

MAX_DEVICES = 2**20
"""Devices in the replica groups of one instruction."""

MAX_UNPACKED_BYTES = 2**30
"""Bytes that a compressed file may unpack to."""
