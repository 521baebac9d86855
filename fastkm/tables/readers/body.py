"""From the cells below a header to a table: naming the columns, and dropping what is not data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkm.tables.cells import as_text, is_text
from fastkm.tables.errors import quoted
from fastkm.tables.libraries import pl
from fastkm.tables.names import positional_names
from fastkm.tables.numerals import NumberStyle, looks_numeric
from fastkm.tables.table import Table

from .header import HEAD_COLUMNS, Layout

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me|a)?|average|mean|gesamt|totale|итого|合计|总计|合計", re.IGNORECASE)


def tidy_table(label: str, cells: Any, header: Sequence[str], layout: Layout) -> Table:
    """`cells` is an Arrow table of the rows from `layout.body` on."""
    notes = [f"skipped {layout.top} row(s) above the table"] if layout.top else []
    if not layout.has_header:
        notes.append("found no header, so the columns are named column_1, column_2, ...; see header=True")
    elif 2 * sum(map(looks_numeric, header[:HEAD_COLUMNS])) > len(header[:HEAD_COLUMNS]):
        notes.append(f"took the numbers in row {layout.top + 1} for names; see header=False")
    if layout.body > layout.top + 1:
        notes.append(f"skipped the units in row {layout.body}")

    row_numbers, is_filled = None, _filled_rows(cells)
    if not is_filled.all():
        kept = np.flatnonzero(is_filled)
        cells = cells.slice(0, len(kept)) if is_filled[: len(kept)].all() else cells.filter(_mask(is_filled))
        row_numbers = kept + (layout.body + 1)
        if len(kept) and kept[-1] >= len(kept):
            notes.append(f"skipped {kept[-1] + 1 - len(kept)} empty row(s)")
    if (total := _total_label(cells)) and _ends_in_sums(cells):
        notes.append("skipped the totals in the last row")
        cells = cells.slice(0, cells.num_rows - 1)
    elif total:  # Total is also a company.
        notes.append(f"the last row says {quoted(total)}, but is not the sum of the others, so it counts as data")

    given = [cell.strip() for cell in header] if layout.has_header else []
    given += [""] * (cells.num_columns - len(given))
    defaults = positional_names(len(given))
    names = {
        at: name or (f"unnamed_{at + 1}" if layout.has_header else defaults[at])
        for at, name in enumerate(given)
        if name or _is_filled(cells, at).any()
    }
    rows = (cells if len(names) == len(given) else cells.select(list(names))).rename_columns(list(names.values()))
    return Table(label, rows, notes, row_numbers, layout.body + 1, is_typed=False)


def _mask(values: np.ndarray) -> Any:
    return pl.Series(values).to_arrow()


def _is_filled(cells: Any, at: int) -> np.ndarray:
    if not is_text(cells.field(at).type):
        return pl.Series(cells.column(at)).is_not_null().to_numpy()
    # A table that was copied from a web page may end in a code fence.
    return as_text(cells, at).str.contains(r"[^\s`]").fill_null(False).to_numpy()


def _filled_rows(cells: Any) -> np.ndarray:
    found = np.zeros(cells.num_rows, bool)
    for at in range(cells.num_columns):
        # Later columns are looked at only from the first row that is empty so far.
        start = int(found.argmin()) if len(found) else 0
        if found[start:].all():
            break
        found[start:] |= _is_filled(cells.select([at]).slice(start), 0)
    return found


def _total_label(cells: Any) -> str | None:
    if cells.num_rows < 3:
        return None
    last = cells.select(range(min(cells.num_columns, HEAD_COLUMNS))).slice(cells.num_rows - 1)
    labels = [cell for column in last.flatten().columns for cell in column.to_pylist() if isinstance(cell, str)]
    return next((cell for cell in labels if _TOTAL.fullmatch(cell.strip())), None)


def _ends_in_sums(cells: Any) -> bool:
    columns = (NumberStyle(mark, True).parse(as_text(cells, at)) for at in range(cells.num_columns) for mark in ".,")
    with np.errstate(all="ignore"):
        return any(abs(np.nansum(values) / values[-1] - 2) < 1e-3 for values in columns)
