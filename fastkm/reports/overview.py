"""What a command has to say, as plain text that the terminal and the report lay out in their own ways."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


@dataclasses.dataclass
class Grid:
    title: str
    header: Sequence[str]
    #: Cells are text or numbers.
    cells: Sequence[Sequence[Any]]
    omitted: str = ""
    #: The first columns, which say what a row is about, and so are repeated when a wide grid is split.
    n_headings: int = 1
    #: Whether the report's cards say all of it.
    is_on_cards: bool = False

    @property
    def rows(self) -> list[list[str]]:
        return [[cell if isinstance(cell, str) else number(cell) for cell in row] for row in self.cells]

    @property
    def is_numeric(self) -> list[bool]:
        return [any(not isinstance(cell, str) for cell in column) for column in zip(*self.cells, strict=True)]

    def head(self, n_rows: int, n_columns: int) -> "Grid":
        excess = {"more row": len(self.cells) - n_rows, "more column": len(self.header) - n_columns}
        omitted = " and ".join(counted(count, unit) for unit, count in excess.items() if count > 0)
        cells = [row[:n_columns] for row in self.cells[:n_rows]]
        return dataclasses.replace(self, header=self.header[:n_columns], cells=cells, omitted=omitted)


class Card(NamedTuple):
    """One cluster in the report."""

    title: str
    size: str
    share: float
    facts: list[tuple[str, str]]


@dataclasses.dataclass
class Overview:
    title: str
    facts: list[tuple[str, str]]
    grids: list[Grid]
    notes: list[str]
    #: What the report opens with. The terminal has the same in its facts and grids.
    findings: list[str] = dataclasses.field(default_factory=list)
    cards: list[Card] = dataclasses.field(default_factory=list)


class Share(float):
    """A number that is shown as a percentage."""


def number(value: Any, digits: int = 5) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, Share):
        return f"{value:.1%}"
    if value != value:
        return "-"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e15 else f"{value:.{digits}g}"


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def some_of(items: Iterable[str], most: int = 20) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
