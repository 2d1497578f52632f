"""Links ELF objects into an image, which `runtime/image.h` loads. Starting `ld` would take as long as a small compile.

    header, a slot for each function of the C library, their names | a jump through each slot, the objects' sections

Generated code is position independent and has no variables, so linking it is placing its sections and filling in the
distances between them. Objects that need more, as a sanitizer's do, are left to the system's linker.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence

from pyxla.provisional import system
from pyxla_cpu.rounding import round_up

_ELF = b"\x7fELF\x02\x01"  # of 64 bits, little-endian
_PROGBITS, _SYMTAB, _RELA, _NOTE = 1, 2, 4, 7  # types of sections
_WRITE, _ALLOC = 1, 2  # their flags
_UNDEFINED, _GLOBAL = 0, 1  # a symbol's section, and its binding
_HEADER, _SLOT_BYTES = struct.Struct("<8s4Q"), 8


class _DeclinedError(Exception):
    pass


def _signed(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise _DeclinedError
    return value % (1 << bits)


def _distance(target: int, place: int) -> int:
    return _signed(target - place, 32)


def _branch(target: int, place: int) -> int:
    return _signed(target - place >> 2, 26)


def _page(target: int, place: int) -> int:
    if place % 4096 >= 4088:  # where a Cortex-A53 gets this instruction wrong, and ld works around that
        raise _DeclinedError
    pages = _signed((target >> 12) - (place >> 12), 21)
    return pages % 4 << 29 | pages // 4 << 5


def _in_page(size: int) -> Callable[[int, int], int]:
    return lambda target, place: target % 4096 // size << 10


# For each processor: the bits that a relocation sets in the 32 at its place, by its type; and a jump through a slot.
_X86_64, _AARCH64 = 62, 183
_RELOCATIONS: dict[int, dict[int, Callable[[int, int], int]]] = {
    _X86_64: {2: _distance, 4: _distance},  # PC32, PLT32
    _AARCH64: {261: _distance, 275: _page, 282: _branch, 283: _branch}  # PREL32, ADR_PREL_PG_HI21, JUMP26, CALL26
    | {kind: _in_page(size) for kind, size in [(277, 1), (278, 1), (284, 2), (285, 4), (286, 8), (299, 16)]},  # LO12
}
_JUMPS: dict[int, Callable[[int], bytes]] = {
    _X86_64: lambda slot: struct.pack("<2si2x", b"\xff\x25", slot - 6),  # jmp *slot(%rip)
    _AARCH64: lambda slot: struct.pack("<2I", 0x58000010 | _signed(slot >> 2, 19) << 5, 0xD61F0200),  # ldr x16; br x16
}


class _Object:
    def __init__(self, content: bytes) -> None:
        if not content.startswith(_ELF):
            raise _DeclinedError
        self.processor, table, count = struct.unpack_from("<18xH20xQ12xH", content)
        headers = struct.iter_unpack("<4xIQ8xQQIIQ8x", content[table : table + 64 * count])
        # Each is its type, its flags, its content, two numbers of other sections, and its alignment.
        self.sections: list[tuple[int, int, bytes, int, int, int]] = [
            (kind, flags, content[at : at + size], link, info, alignment)
            for kind, flags, at, size, link, info, alignment in headers
        ]
        self.symbols: list[tuple[bytes, int, int, int]] = []  # name, binding, section, offset
        for kind, _, entries, link, _, _ in self.sections:
            for at, info, section, offset in struct.iter_unpack("<IBxHQ8x", entries if kind == _SYMTAB else b""):
                names = self.sections[link][2]
                self.symbols.append((names[at : names.index(0, at)], info >> 4, section, offset))
        self.starts: dict[int, int] = {}  # of its sections, in the image

    def place(self, image: bytearray) -> None:
        for number, (kind, flags, content, _, _, alignment) in enumerate(self.sections):
            if flags & _ALLOC and content and kind != _NOTE:
                if flags & _WRITE or kind != _PROGBITS or alignment > system.PAGE_BYTES:
                    raise _DeclinedError
                image += bytes(-len(image) % max(alignment, 1))
                self.starts[number] = len(image)
                image += content

    def relocations(self) -> Iterator[tuple[int, int, int, int]]:
        """The place in the image, the type, the symbol and the addend of each."""
        for kind, _, entries, _, section, _ in self.sections:
            if kind == _RELA and section in self.starts:
                for offset, *rest in struct.iter_unpack("<QIIq", entries):
                    yield self.starts[section] + offset, *rest


def link(objects: Sequence[bytes], entry: str) -> bytes | None:
    """None if the objects need a real linker, which will also say if something is wrong with them."""
    try:
        return _link([*map(_Object, objects)], entry.encode())
    except (_DeclinedError, LookupError, ValueError, struct.error):  # also a relocation or a symbol that is not known
        return None


def _link(objects: Sequence[_Object], entry: bytes) -> bytes:
    processor = objects[0].processor
    shared = [(each, *symbol) for each in objects for symbol in each.symbols if symbol[1] >= _GLOBAL]
    defined = [name for _, name, _, section, _ in shared if section != _UNDEFINED]
    imports = sorted({name for _, name, *_ in shared} - {*defined, b"_GLOBAL_OFFSET_TABLE_"})
    if len({*defined}) < len(defined) or not all(system.is_in_c_library(each.decode()) for each in imports):
        raise _DeclinedError

    image, addresses = bytearray(_HEADER.size + _SLOT_BYTES * len(imports)), {}
    slots = range(_HEADER.size, len(image), _SLOT_BYTES)
    for slot, name in zip(slots, imports, strict=True):
        struct.pack_into("<Q", image, slot, len(image))
        image += name + b"\0"
    image = image.ljust(code := round_up(len(image), system.PAGE_BYTES), b"\0")
    for slot, name in zip(slots, imports, strict=True):
        addresses[name] = len(image)
        image += _JUMPS[processor](slot - len(image))
    for each in objects:
        each.place(image)
    addresses |= {name: each.starts[section] + at for each, name, _, section, at in shared if section != _UNDEFINED}

    for each in objects:
        for place, kind, symbol, addend in each.relocations():
            name, _, section, offset = each.symbols[symbol]
            target = addresses[name] if section == _UNDEFINED else each.starts[section] + offset
            bits = _RELOCATIONS[processor][kind](target + addend, place)
            image[place : place + 4] = (int.from_bytes(image[place : place + 4], "little") | bits).to_bytes(4, "little")
    _HEADER.pack_into(image, 0, b"pyxlaimg", len(image), code, addresses[entry], len(imports))
    return bytes(image)
