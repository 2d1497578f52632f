"""Sizes for people. `spellBytes` in page.js must give the same text."""

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def spell_bytes(count: int) -> str:
    power = min((count.bit_length() - 1) // 10, len(_UNITS))
    return f"{count / 1024**power:.2f} {_UNITS[power - 1]}" if power > 0 else f"{count} B"
