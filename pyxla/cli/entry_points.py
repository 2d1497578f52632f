"""The models of `pyxla export`: one, or several as ENTRY=MODEL, whose flags may be given to one as ENTRY:VALUE."""

from __future__ import annotations

import re
from argparse import Namespace
from pathlib import Path

from pyxla.errors import ArgumentError

_NAMED = re.compile(r"(\w+)=(.+)", re.DOTALL)
_LISTS = ("shapes", "outputs", "targets", "donate", "signature")


def split(options: Namespace) -> dict[str, Namespace]:
    """The options of each entry point, as if it were the only model. A lone MODEL has the name ""."""
    models: dict[str, str] = {}
    for text in options.model:
        named = None if Path(text).exists() else _NAMED.fullmatch(text)
        if not named and len(options.model) > 1:
            raise ArgumentError(f"with several models, name each one's entry point, as in ENTRY={text}")
        entry, model = named.groups() if named else ("", text)
        if entry in models:
            raise ArgumentError(f"the entry point {entry} is given twice")
        models[entry] = model

    found = {}
    for entry, model in models.items():
        own = {flag: _values_for(entry, models, getattr(options, flag) or []) for flag in _LISTS}
        found[entry] = chosen = Namespace(**vars(options) | {flag: values or None for flag, values in own.items()})
        chosen.model, chosen.shapes = model, own["shapes"]
        chosen.signature = own["signature"][-1] if own["signature"] else None
        try:
            chosen.donate = list(map(int, own["donate"])) or None
        except ValueError:
            raise ArgumentError(f"--donate takes N or ENTRY:N, not {' '.join(options.donate)}") from None
    return found


def _values_for(entry: str, models: dict[str, str], values: list[str]) -> list[str]:
    """Those that name this entry point, or none."""
    own = []
    for value in values:
        owner, colon, rest = value.partition(":")
        if not (owner and colon and owner in models):
            own.append(value)
        elif owner == entry:
            own.append(rest)
    return own
