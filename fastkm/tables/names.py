"""Matching the column names that a user types to those in a file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from fastkm.core.lazy import lazy

from .errors import listed, quoted


def positional_names(width: int) -> list[str]:
    return [f"column_{position}" for position in range(1, width + 1)]


class ColumnFinder:
    """Looks up the columns of one table, each in constant time."""

    def __init__(self, names: Sequence[str], label: str) -> None:
        self._names, self._exact, self._label = names, set(names), label

    @lazy
    def _similar(self) -> dict[str, list[str]]:
        similar = defaultdict(list)
        for name in self._names:
            similar[_folded(name)].append(name)
        return similar

    def __call__(self, wanted: object, by_position: bool = True) -> str:
        """The exact name, else the only one that differs in case or spacing, else a position from 1."""
        wanted = str(wanted)
        if wanted in self._exact:
            return wanted
        similar = self._similar[_folded(wanted)]
        if len(similar) > 1:
            raise ValueError(f"{self._label}: column {quoted(wanted)} could be any of {listed(similar)}")
        if similar:
            return similar[0]
        if by_position and wanted.strip().isdecimal() and 1 <= int(wanted) <= len(self._names):
            return self._names[int(wanted) - 1]
        raise ValueError(f"{self._label} has no column {quoted(wanted)}; its columns are {listed(self._names)}")


def unused_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, or the first of wanted_2, wanted_3, ... that resembles no taken name."""
    folded = set(_folded("\0".join(taken)).replace("\0'", "\0").split("\0"))  # One call for thousands of names.
    name, number = wanted, 1
    while _folded(name) in folded:
        number += 1
        name = f"{wanted}_{number}"
    return name


def _folded(name: str) -> str:
    # The apostrophe is the one that CSV output puts before a name that looks like a formula.
    return re.sub(r"^'|[\s_]+|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())
