"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

import polars as pl

from .header import HEAD_ROWS, count_filled, find_top, table_below, text_frame
from .memory import POLARS_CELL_BYTES, PYTHON_CELL_BYTES, check_cells, count_lines
from .numerals import looks_numeric
from .table import Table, source_label

_HEAD_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Dialect:
    separator: str
    aligned: bool = False  # A run of separators counts as one.
    padded: bool = False  # Spaces follow each separator.

    def rows(self, text: str, strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(2**31 - 1)  # A cell may hold a whole document.
        lines = io.StringIO(text, newline="")
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=self.padded, strict=strict)
        return (list(filter(None, row)) for row in rows) if self.aligned else rows

    def head(self, text: str) -> list[list[str]]:
        return list(islice(self.rows(text[:_HEAD_CHARACTERS]), HEAD_ROWS))


# Commas come late because they also occur inside numbers and prose.
_DIALECTS = [*map(Dialect, "\t;,|"), Dialect("\t", aligned=True)]
_SPACES = Dialect(" ", aligned=True)
_ONE_COLUMN = Dialect("\t")


def read_delimited(source: str, text: str, header: bool | None) -> Table:
    dialect = _find_dialect(text[:_HEAD_CHARACTERS])
    head = dialect.head(text)
    if not any(re.search(r"[^\s,;|]", cell) for row in head for cell in row):
        raise ValueError(f"{source_label(source)} has no data in its first {HEAD_ROWS} rows")
    top, found_header = find_top(head)
    if len(head[top]) > 1 and all(cell.startswith(" ") for cell in head[top][1:] if cell):
        dialect = replace(dialect, padded=True)
    width = len(head[top])
    if not found_header and header is None and top and count_filled(head[top - 1]) == width - 1 > 1:
        raise ValueError(f"{source_label(source)}: row {top} has {width - 1} names for {width} columns")

    n_cells = count_lines(text) * width
    check_cells(source_label(source), len(text), n_cells, POLARS_CELL_BYTES)
    cells = _split_quickly(text, dialect, head[:top], width)
    if cells is None:
        check_cells(source_label(source), len(text), n_cells, PYTHON_CELL_BYTES)
        cells = text_frame(list(_checked_rows(source_label(source), text, dialect, top, width)))
    table = table_below(source, cells, top, found_header if header is None else header)
    table.separator = dialect.separator
    return table


def _find_dialect(head: str) -> Dialect:
    """The separator that gives the most rows the same number of cells."""
    if declared := re.match(r'"?sep=([\t;,|])', head):
        return Dialect(declared[1])
    name, *lines = head.splitlines()[:HEAD_ROWS]
    if re.fullmatch(r"[^,;|\t]+", name) and all(re.fullmatch(r"-?\d*(,\d+)?", line) for line in lines):
        return _ONE_COLUMN  # One name above numbers with decimal commas.
    best = max(_DIALECTS, key=lambda dialect: _regular_rows(dialect.head(head)))
    if _regular_rows(best.head(head)):
        return best
    words = _SPACES.head(head)
    are_numbers = [looks_numeric(word) for row in words for word in row]
    return _SPACES if _regular_rows(words) > 1 and 3 * sum(are_numbers) >= len(are_numbers) else _ONE_COLUMN


def _regular_rows(rows: list[list[str]]) -> int:
    widths = [len(row) for row in rows if count_filled(row)]
    if not widths or (widths[0] == 1 and mode(reversed(widths)) == 1):
        return 0
    return max(Counter(width for width in widths if width > 1).values())


def _split_quickly(text: str, dialect: Dialect, title: list[list[str]], width: int) -> pl.DataFrame | None:
    """The cells by Polars' parallel reader, or None for the hand-typed forms that it does not take."""
    if dialect.aligned or dialect.padded or any("\n" in cell for row in title for cell in row):
        return None
    if "\n" not in text or _has_stray_quote(text, dialect.separator):
        return None
    with suppress(pl.exceptions.PolarsError):
        return pl.read_csv(
            text.encode(),
            has_header=False,
            separator=dialect.separator,
            skip_lines=len(title),
            schema={f"column_{at + 1}": pl.String for at in range(width)},
            truncate_ragged_lines=False,
        )
    return None


def _has_stray_quote(text: str, separator: str) -> bool:
    """A quote inside a cell, as in 5" disk, can make Polars join rows."""
    inside = f'[^"{separator}\r\n]'
    return '"' in text and pl.Series([text]).str.contains(f'{inside}"{inside}').item()


def _checked_rows(label: str, text: str, dialect: Dialect, top: int, width: int) -> Iterator[list[str]]:
    number = top
    try:
        for number, row in enumerate(islice(dialect.rows(text, strict=True), top, None), top + 1):
            # Between aligned columns there is no telling which cell of a short row is the missing one.
            if count_filled(row[width:]) or (dialect.aligned and 0 < count_filled(row) < width):
                raise ValueError(f"{label}: row {number} has {len(row)} cells, but the table has {width} columns")
            yield row[:width]
    except csv.Error as error:
        raise ValueError(f"{label}: row {number + 1} has an unmatched quote ({error})") from error
