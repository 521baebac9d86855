"""Matching the column names that a user types to those in a file."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from .errors import listed, quoted


def positional_names(width: int) -> list[str]:
    return [f"column_{position}" for position in range(1, width + 1)]


def find_column(wanted: str, names: Sequence[str], source: str, by_position: bool = True) -> str:
    """The exact name, else the only one that differs in case or spacing, else a 1-based position."""
    if wanted in names:
        return wanted
    similar = [name for name in names if _folded(name) == _folded(wanted)]
    if len(similar) > 1:
        raise ValueError(f"{source}: column {quoted(wanted)} could be any of {listed(similar)}")
    if similar:
        return similar[0]
    if by_position and wanted.strip().isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"{source} has no column {quoted(wanted)}; its columns are {listed(names)}")


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, or the first of wanted_2, wanted_3, ... that resembles no taken name."""
    folded = set(map(_folded, taken))
    name, number = wanted, 1
    while _folded(name) in folded:
        number += 1
        name = f"{wanted}_{number}"
    return name


def _folded(name: str) -> str:
    # The apostrophe is the one that CSV output puts before a name that looks like a formula.
    return re.sub(r"^'|[\s_]+|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())
