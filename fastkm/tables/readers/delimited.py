"""CSV, TSV and their relatives. Arrow's parser splits all of them, and the first rows settle the separator."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from fastkm.tables.cells import stacked
from fastkm.tables.libraries import pa, pl
from fastkm.tables.memory import CELL_BYTES, PYTHON_CELL_BYTES, check_cells, count_lines
from fastkm.tables.numerals import looks_numeric
from fastkm.tables.table import Table

from .body import tidy_table
from .header import HEAD_COLUMNS, HEAD_ROWS, count_filled, find_layout
from .options import ReadOptions

_HEAD_BYTES, _LEAST_HEAD_LINES = 1 << 20, 8
_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 1 << 23, 1 << 30
_DECIMAL_COMMA = re.compile(rb"-?(\d*|\d{1,3}(\.\d{3})+)(,\d+)?\s*")
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")


class Dialect(NamedTuple):
    separator: str
    #: A run of separators counts as one.
    aligned: bool = False
    #: Spaces follow most separators.
    padded: bool = False

    def regular(self, text: bytes) -> bytes:
        """The text with one separator between cells, and no padding, after which a quote would not open a cell."""
        mark = re.escape(self.separator).encode()
        if self.aligned:
            return re.sub(rb'("[^"]*")|(?<![^\r\n])%b+|%b+(?=%b|[\r\n]|\Z)' % (mark, mark, mark), rb"\1", text)
        if self.padded:
            return re.sub(rb'("[^"]*")|(?<=%b) +' % mark, rb"\1", text)
        return text

    def with_padding_of(self, start: bytes) -> "Dialect":
        bare, mark = re.sub(rb'"[^"]*"', b"", start), self.separator.encode()
        return self._replace(padded=2 * bare.count(mark + b" ") > bare.count(mark))


# Commas come late because they also occur inside numbers and prose.
_DIALECTS = [*map(Dialect, "\t;,|"), Dialect("\t", aligned=True)]
_SPACES = Dialect(" ", aligned=True)
_ONE_COLUMN = Dialect("\t")


def read_delimited(label: str, text: bytes, options: ReadOptions) -> Table:
    """`text` is UTF-8."""
    n_head_rows = HEAD_ROWS + (options.skip_rows or 0)
    start = _first_lines(text, n_head_rows)
    if not re.search(rb"[^\s,;|]", start):
        raise ValueError(f"{label} has no data in its first {n_head_rows} rows")
    if options.separator is None:
        dialect = _find_dialect(start, options.skip_rows or 0)
    else:
        dialect = Dialect(options.separator, aligned=options.separator == " ")
    if dialect.separator == "\t" and _unmatched_quote(text, "\t") is not None:
        # Many programs write tabs without quoting, so a quote that opens a cell is part of its text.
        text = re.sub(rb'(?<![^\t\r\n])"[^\t\r\n]*', lambda cell: b'"%b"' % cell[0].replace(b'"', b'""'), text)
        start = _first_lines(text, n_head_rows)
    dialect = dialect.with_padding_of(start)
    head = _head_rows(start, dialect)
    layout = find_layout(label, head, options)
    width = len(head[layout.top])
    if not layout.has_header:
        width = max(width, mode(len(row) for row in head[layout.top :] if count_filled(row)))
        if options.header is None and layout.top and count_filled(head[layout.top - 1]) == width - 1 > 1:
            raise ValueError(f"{label}: row {layout.top} has {width - 1} names for {width} columns")

    n_lines = count_lines(text)
    # A row of another width passes through Python.
    is_ragged = any(len(row) != width and count_filled(row) for row in head[layout.body : -1])
    check_cells(label, len(text), n_lines * width, PYTHON_CELL_BYTES if is_ragged else CELL_BYTES)
    text = dialect.regular(text)
    cells, others = _split(text, dialect.separator, width)
    # Arrow lets a quote that is never closed swallow the rows below it.
    if cells.num_rows + len(others) < n_lines and (place := _unmatched_quote(text, dialect.separator)) is not None:
        raise ValueError(f"{label}: line {count_lines(text[: place + 1])} has an unmatched quote")
    at = layout.top - sum(row.number <= layout.top for row in others)
    header = [column[at].as_py() or "" for column in cells.columns] if layout.has_header else []
    cells, n_short = _with_other_rows(label, cells, others, dialect, layout.body)
    table = tidy_table(label, cells, header, layout)
    if n_short:
        table.notes.append(f"{n_short} row(s) end early, so their last cells count as empty")
    table.separator = dialect.separator
    return table


def _first_lines(text: bytes, count: int) -> bytes:
    end = 0
    for number, line in enumerate(_LINE.finditer(text), 1):
        end = line.end()
        if number >= count or (end > _HEAD_BYTES and number >= count - HEAD_ROWS + _LEAST_HEAD_LINES):
            break
    return text[:end]


def _find_dialect(start: bytes, n_skipped: int) -> Dialect:
    """The separator that gives the largest share of rows the same number of cells, and of those the most numbers."""
    if declared := re.match(rb'"?sep=([\t;,|])', start):
        return Dialect(declared[1].decode())
    lines = start.splitlines(keepends=True)[n_skipped:] or [b""]
    if not re.search(rb"[,;|\t]", lines[0]) and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return _ONE_COLUMN  # One name above numbers with decimal commas.
    start = b"".join(lines)
    scores = {dialect: _score(start, dialect) for dialect in _DIALECTS if dialect.separator.encode() in start}
    if any(share for share, _, _ in scores.values()):
        return max(scores, key=lambda dialect: scores[dialect][:2])
    share, n_numbers, n_cells = _score(start, _SPACES)
    return _SPACES if share > 0.5 and len(lines) > 1 and 3 * n_numbers >= n_cells else _ONE_COLUMN


def _score(start: bytes, dialect: Dialect) -> tuple[float, int, int]:
    """The share of rows that have the commonest width, the cells that are numbers, and all cells."""
    rows = [row for row in _head_rows(start, dialect.with_padding_of(start)) if count_filled(row[:HEAD_COLUMNS])]
    widths = list(map(len, rows))
    if not widths or (widths[0] == 1 and mode(reversed(widths)) == 1):
        return 0, 0, 0
    cells = [cell for row in rows for cell in row[:HEAD_COLUMNS]]
    n_regular = max(Counter(width for width in widths if width > 1).values())
    return n_regular / len(rows), sum(map(looks_numeric, cells)), len(cells)


def _head_rows(start: bytes, dialect: Dialect) -> list[list[str]]:
    """Each row as a list of its own length, in which only the first `HEAD_COLUMNS` cells are filled in."""
    single, others = _split(dialect.regular(start), dialect.separator, 1)
    widths = {row.number - 1: row.actual_columns for row in others}
    rows = dict.fromkeys(range(single.num_rows + len(others)), [""])
    rows |= zip(sorted(rows.keys() - widths), _as_lists(single), strict=True)
    for indices, cells in _by_width(others, dialect.separator, HEAD_COLUMNS):
        rest = [""] * (widths[indices[0]] - cells.num_columns)
        rows |= zip(indices, (row + rest for row in _as_lists(cells)), strict=True)
    return list(rows.values())


def _as_lists(cells: Any) -> list[list[str]]:
    flat = stacked(cells.columns).fill_null("").to_list()
    return [flat[row :: cells.num_rows] for row in range(cells.num_rows)]


def _split(text: bytes, separator: str, width: int, most_columns: int | None = None) -> tuple[Any, list[Any]]:
    """The rows of `width` cells as an Arrow table of text, and Arrow's records of all other rows."""
    from pyarrow import csv

    names, others = list(map(str, range(width))), []

    def parse(on_other_row: Any) -> Any:
        # Few blocks keep a wide table's chunks few. Only a serial parser numbers the rows.
        block_size = min(max(len(text) // 16, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
        return csv.read_csv(
            pa.BufferReader(text or b"\n"),
            csv.ReadOptions(column_names=names, block_size=block_size, use_threads=on_other_row is None),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_row,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=names[:most_columns],
                column_types=dict.fromkeys(names[:most_columns], pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def keep(row: Any) -> str:
        others.append(row)
        return "skip"

    if len(text) > _LEAST_BLOCK_BYTES:
        with suppress(pa.ArrowInvalid):
            return parse(None), []
    return parse(keep), others


def _by_width(others: list[Any], separator: str, most_columns: int | None = None) -> list[tuple[list[int], Any]]:
    """For each width, the indices and the cells of the rows that have it."""
    groups = defaultdict(list)
    for row in others:
        groups[row.actual_columns].append(row)
    parts = []
    for width, rows in groups.items():
        cells, _ = _split("\n".join(row.text for row in rows).encode(), separator, width, most_columns)
        parts.append(([row.number - 1 for row in rows], cells))
    return parts


def _with_other_rows(label: str, cells: Any, others: list[Any], dialect: Dialect, body: int) -> tuple[Any, int]:
    """The rows from index `body` on, with those of another width cut or padded, and how many were short."""
    width, n_above = cells.num_columns, sum(row.number <= body for row in others)
    cells, others = cells.slice(body - n_above), others[n_above:]
    if not others:
        return cells, 0
    parts, places, faults, n_short = [cells], [], [], 0
    for indices, part in _by_width(others, dialect.separator):
        is_short = part.num_columns < width
        checked = part.columns if is_short else part.columns[width:]
        is_filled = np.any([pl.Series(column).str.contains(r"[^\s`]").fill_null(False) for column in checked], axis=0)
        # Between aligned columns there is no telling which cell of a short row is the missing one.
        if is_filled.any() and (dialect.aligned or not is_short):
            faults.append((indices[is_filled.argmax()] + 1, part.num_columns))
        n_short += int(is_filled.sum())
        parts.append(part.select(range(min(width, part.num_columns))))
        places += indices
    if faults:
        raise ValueError(
            f"{label}: row {min(faults)[0]} has {min(faults)[1]} cells, but the table has {width} columns, "
            f"split at {dialect.separator!r}; correct the row, or see separator=... and skip_rows=..."
        )
    is_other = np.zeros(cells.num_rows + len(others), bool)
    is_other[np.array(places) - body] = True
    order = np.argsort(np.r_[np.flatnonzero(~is_other) + body, places], kind="stable")
    return pa.concat_tables(parts, promote_options="default").take(pl.Series(order).to_arrow()), n_short


def _unmatched_quote(text: bytes, separator: str) -> int | None:
    """The place of the first quote that opens a cell and does not close at its end."""
    inside = rb"[^%b\r\n]" % re.escape(separator).encode()
    well_formed = re.match(rb'(?:[^"]++|(?<=%b)"|"(?:[^"]++|"")*+" *+(?!%b))*+' % (inside, inside), text)
    return well_formed.end() if well_formed and well_formed.end() < len(text) else None
