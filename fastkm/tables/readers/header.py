"""Finding the header among the first rows of a CSV file or a sheet."""

from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

from fastkm.tables.errors import quoted
from fastkm.tables.numerals import is_missing, looks_numeric

from .options import ReadOptions

Row = Sequence[str]
#: The layout is judged from this corner of the file.
HEAD_ROWS, HEAD_COLUMNS = 200, 100
# With fewer, numbers are in order, or all whole, too easily by chance.
_MANY = 5
_LONGEST_UNIT = 6


class Layout(NamedTuple):
    """Rows are given by their index in the file."""

    #: The header, or without one the first row of data.
    top: int
    #: The first row of data.
    body: int

    @property
    def has_header(self) -> bool:
        return self.top < self.body


def count_filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def find_layout(label: str, head: Sequence[Row], options: ReadOptions) -> Layout:
    """`head` has the file's first rows."""
    first = options.skip_rows or 0
    rows = {at: row[:HEAD_COLUMNS] for at, row in enumerate(head) if at >= first and count_filled(row[:HEAD_COLUMNS])}
    if not rows:
        raise ValueError(f"{label} has no data in its first {len(head)} rows")
    numeric = _numeric_columns(list(rows.values())[len(rows) // 2 :])
    top = _find_top(rows, numeric) if options.skip_rows is None else min(rows)
    below = [row for at, row in rows.items() if at > top]
    has_header = options.header
    if has_header is None:
        is_like_data = _is_data(rows[top], numeric) or (numeric and not _words(rows[top], numeric))
        has_header = not is_like_data or _numbers_are_names(rows[top], below, f"{label}: row {top + 1}")
    if not has_header:
        return Layout(top, top)
    return Layout(top, top + 1 + (top + 1 in rows and len(below) > 1 and _is_units(below[0], numeric)))


def _find_top(rows: dict[int, Row], numeric: Sequence[int]) -> int:
    """The table's first row, below any title."""
    width = mode(map(count_filled, reversed(rows.values())))
    full = [at for at, row in rows.items() if count_filled(row) >= 0.75 * width]
    top = next((at for at in full if _is_data(rows[at], numeric)), None)
    if top is None:
        return full[0]
    # The header is the fullest row of the last paragraph of words above the data, which passes over group names.
    paragraph = [at for at in rows if at < top and _words(rows[at], numeric) and not _is_data(rows[at], numeric)]
    while any(at not in rows for at in range(min(paragraph, default=0), max(paragraph, default=0))):
        del paragraph[0]
    if paragraph:
        best = max(paragraph, key=lambda at: _likeness_to_header(rows[at]))
        count = count_filled(rows[best])
        if 2 * count > width or (len(rows[best]) > 1 and count == width - 1 and not rows[best][0].strip()):
            return best
    # The first rows may have gaps, or no number at all.
    while (row := rows.get(top - 1)) and (
        _is_data(row, numeric) or (count_filled(row) == len(rows[top]) and not _words(row, numeric))
    ):
        top -= 1
    return top


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    return [at for at, cells in enumerate(zip_longest(*rows, fillvalue="")) if _is_data(cells, range(len(cells)))]


def _words(row: Row, columns: Sequence[int]) -> list[str]:
    """The cells in these columns that are neither numbers nor missing."""
    return [row[at] for at in columns if at < len(row) and not (looks_numeric(row[at]) or is_missing(row[at]))]


def _is_data(row: Row, numeric: Sequence[int]) -> bool:
    return sum(looks_numeric(row[at]) for at in numeric if at < len(row)) > len(_words(row, numeric))


def _likeness_to_header(row: Row) -> tuple[int, bool]:
    return len(set(map(str.strip, row)) - {""}), not row[0].startswith("#")


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    """A row with no number, and with words where the numbers belong: mm, g; or (m); or only dashes."""
    if any(map(looks_numeric, row)):
        return False
    if all(cell.strip()[:1] in "([（" or cell.strip() == "-" for cell in row):
        return True
    # With text in the other columns too, it may be a row of data that says "unknown" where it has no number.
    words = _words(row, numeric)
    are_symbols = len(set(words)) > 1 and max(map(len, words)) <= _LONGEST_UNIT
    return bool(words) and (are_symbols or len(words) == len(_words(row, range(len(row)))))


def _numbers_are_names(row: Row, below: Sequence[Row], place: str) -> bool:
    """Whether a first row of numbers is a header, as years, wavelengths, or the 0, 1, 2 of pandas are."""
    columns = [at for at, cell in enumerate(row) if looks_numeric(cell)]
    names, rest = _values(row, columns), [_values(other, columns) for other in below]
    if not names or not rest or len(set(names)) < len(names):
        return False
    has_fractions = [any(value % 1 for value in values) for values in rest]
    if len(names) > 1 and names == list(range(len(names))) and all(row[at].strip().isdecimal() for at in columns):
        return len(names) > 3 or not row[0] or has_fractions[0]

    def is_alone(test: Callable[[Sequence[float]], bool]) -> bool:
        return test(names) and not any(map(test, rest))

    are_years, is_even = is_alone(_are_years), is_alone(_is_evenly_spaced)
    stands_out = all(has_fractions) and not any(value % 1 for value in names)
    if (are_years and _is_ordered(names)) or (is_even and stands_out):
        return True
    if len(names) >= _MANY and (is_even or is_alone(_is_ordered)):
        return True
    if are_years or (len(rest) >= _MANY and (is_even or (stands_out and min(names) > 1))):
        shown = quoted(",".join(row))
        raise ValueError(f"{place}, {shown}, could be names or data; say which with header=True or header=False")
    return False


def _values(row: Row, columns: Sequence[int]) -> list[float]:
    """The numbers in these columns, or none if one of them is not plainly written."""
    try:
        return [float(row[at].replace(",", ".")) for at in columns]
    except (ValueError, IndexError):
        return []


def _is_ordered(values: Sequence[float]) -> bool:
    return len({later > earlier for earlier, later in pairwise(values)}) == 1


def _is_evenly_spaced(values: Sequence[float]) -> bool:
    return len(values) > 2 and len({round(later - earlier, 9) for earlier, later in pairwise(values)}) == 1


def _are_years(values: Sequence[float]) -> bool:
    return bool(values) and all(1800 <= value <= 2100 and not value % 1 for value in values)
