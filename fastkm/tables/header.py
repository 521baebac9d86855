"""Finding the header among a sheet's first rows, and the data below it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from statistics import mode

import polars as pl

from .errors import quoted
from .names import positional_names
from .numerals import NumberStyle, looks_numeric
from .table import Table, source_label

Row = Sequence[str]
HEAD_ROWS = 200

_UNIT = re.compile(r"[(\[（].*[)\]）]")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|合计|总计", re.IGNORECASE)


def count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_top(rows: Sequence[Row]) -> tuple[int, bool]:
    """The index of the table's first row, below any title, and whether that row is a header."""
    used = [index for index, row in enumerate(rows) if count_filled(row)]
    width = mode(count_filled(rows[index]) for index in reversed(used))
    numeric = _numeric_columns([rows[index] for index in used[len(used) // 2 :]])
    full = [index for index in used if count_filled(rows[index]) >= 0.75 * width]
    first_data = next((index for index in full if _is_data(rows[index], numeric)), None)
    if first_data is None:
        return full[0], True

    # The header is the fullest row of the paragraph above the data, which passes over group names.
    above = [index for index in used if index < first_data]
    paragraph = [index for count, index in enumerate(reversed(above)) if index == above[-1] - count]
    best = max(reversed(paragraph), key=lambda index: _likeness_to_header(rows[index]), default=None)
    if best is not None:
        count = count_filled(rows[best])
        if 2 * count > width or (len(rows[best]) > 1 and count == width - 1 and not rows[best][0].strip()):
            return best, True
    below = [rows[index] for index in used if index > first_data]
    return first_data, _has_numbers_as_names(rows[first_data], below)


def table_below(source: str, cells: pl.DataFrame, top: int, has_header: bool) -> Table:
    """Name the columns of text cells that start at row index `top`, and drop what is not data."""
    notes = [f"skipped {top} row(s) above the table"] if top else []
    cells.columns = positional_names(cells.width)
    header = [(cell or "").strip() for cell in cells.row(0)] if has_header else [""] * cells.width
    keep = _filled_rows(cells)
    if has_header:
        keep[0] = False
        if cells.height > 1 and _is_units(cells.row(1)):
            keep[1] = False
            notes.append(f"skipped the units in row {top + 2}")
    else:
        notes.append("found no header, so the columns are named column_1, column_2, ...")
    row_numbers = keep.arg_true() + (top + 1)
    cells = cells.tail(len(row_numbers)) if keep.is_sorted() else cells.filter(keep)  # A slice copies nothing.
    if _ends_in_total(cells):
        notes.append(f"skipped the totals in row {row_numbers[-1]}")
        cells = cells.head(-1)

    columns = [
        column.alias(name or (f"unnamed_{position}" if has_header else column.name))
        for position, (name, column) in enumerate(zip(header, cells, strict=True), 1)
        if name or _is_filled(column).any()
    ]
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise ValueError(f"{source_label(source)}: {count} columns are named {quoted(name)}; rename them")
    return Table(source, pl.DataFrame(columns), notes, row_numbers)


def text_frame(rows: Sequence[Row]) -> pl.DataFrame:
    columns = zip_longest(*rows, fillvalue="")
    return pl.DataFrame([pl.Series(str(at), cells, pl.String).replace("", None) for at, cells in enumerate(columns)])


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return [at for at, cells in columns if 2 * sum(map(looks_numeric, cells)) > count_filled(cells)]


def _likeness_to_header(row: Row) -> tuple[int, bool]:
    is_comment = row[0].startswith("# ")
    return len(set(map(str.strip, row)) - {""}), not is_comment


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row[at] for at in numeric if at < len(row)]
    return 2 * sum(map(looks_numeric, cells)) > count_filled(cells)


def _has_numbers_as_names(row: Row, below: Sequence[Row]) -> bool:
    """Years in order, or the 0, 1, 2 that pandas writes above unnamed columns."""
    numbers = [cell.strip() for cell in row if looks_numeric(cell)]
    if not below or len(numbers) < 2 or not all(map(str.isdecimal, numbers)):
        return False
    if numbers == [str(at) for at in range(len(numbers))]:
        return len(numbers) > 3 or not row[0] or not "".join(below[0]).isdecimal()
    return _are_years(row) and not any(map(_are_years, below))


def _are_years(row: Row) -> bool:
    years = [int(cell) for cell in row if cell.strip().isdecimal()]
    steps = {later > earlier for earlier, later in pairwise(years)}
    return len(steps) == 1 and all(1800 <= year <= 2100 for year in years)


def _is_units(row: Sequence[str | None]) -> bool:
    cells = [cell.strip() for cell in row if cell]
    return bool(cells) and all(_UNIT.fullmatch(cell) and not looks_numeric(cell) for cell in cells)


def _is_filled(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"\S").fill_null(False)


def _filled_rows(cells: pl.DataFrame) -> pl.Series:
    found = pl.repeat(False, cells.height, eager=True)
    for column in cells:
        found |= _is_filled(column)
        if found.all():
            break
    return found


def _ends_in_total(cells: pl.DataFrame) -> bool:
    """The label alone is not enough: Total is also a company."""
    if cells.height < 3 or not any(cell and _TOTAL.fullmatch(cell.strip()) for cell in cells.row(-1)):
        return False
    columns = (NumberStyle(mark, grouped=True).parse(column) for column in cells for mark in ".,")
    return any(values[-1] and abs(values.sum() / values[-1] - 2) < 1e-3 for values in columns)
