"""What each column of a table holds, judged from a sample of its cells."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fastkm.tables.cells import MIXED, extension_name, is_list, is_number, is_text, stacked
from fastkm.tables.libraries import pa, pl
from fastkm.tables.numerals import UNREADABLE, NumberStyle, are_ambiguous, without_unit
from fastkm.tables.table import Table

from .identifiers import doubts, earlier_results, identifier_reason
from .values import numbers

NUMBERS, TEXT, VECTORS, EMPTY, OTHER = "numbers", "text", "vectors", "empty", "other"

_LONGEST_NUMBER = 100
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^\s*{_OCTET}(\.{_OCTET}){{3}}\s*$"
_DATE = r"^\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -]\w{3,9}[ -]\d{2,4}|\w{3,9} \d{1,2}, \d{4})($|[ T]\d)"
# One letter straight after a number is more often part of a code than a unit.
_WITH_UNIT = r"^\s*[-+−]?\d[\d.,]*(\s+\p{L}|\s*(?:[gm℃]|[\p{L}°][\p{L}/²³]{1,7}\d?))\s*$"
_VECTOR = r"^\[\s*-?\d[-+\d.eE]*\s*,[-+\d.eE,\s]*\]?$"


class Column(NamedTuple):
    kind: str
    #: Why it is no numeric feature unless the user names it.
    objection: str | None = None
    style: NumberStyle = NumberStyle()
    #: What its values alone suggest that it holds, which only earns a note.
    doubt: str | None = None


class _Counts(NamedTuple):
    """The cells of a text column's sample that are of each sort."""

    filled: int
    numbers: int
    #: Readable only with a decimal point, only with a decimal comma, or with both but differently.
    point: int
    comma: int
    ambiguous: int
    ending_in_zero: int
    with_point: int
    with_comma: int
    #: With two marks, which proves that one separates thousands.
    grouped: int
    zero_padded: int
    as_long_as_longest: int
    addresses: int
    dates: int
    with_unit: int
    vectors: int


_described: WeakKeyDictionary[Table, dict[str, Column]] = WeakKeyDictionary()


def describe_columns(table: Table) -> dict[str, Column]:
    if table not in _described:
        columns = _describe(table, table.sample)
        # A column that is empty in the sample may be filled further down.
        empty = [name for name, column in columns.items() if column.kind == EMPTY]
        for batch in table.batches(empty) if empty and table.sample.num_rows < table.n_rows else ():
            unknown = batch.select([name for name in empty if columns[name].kind == EMPTY])
            columns |= _describe(table, unknown)
        for name, reason in (dict.fromkeys(earlier_results(columns), "an earlier result") | table.keys).items():
            if name in columns:
                columns[name] = columns[name]._replace(objection=reason)
        _described[table] = columns
    return _described[table]


def _describe(table: Table, sample: Any) -> dict[str, Column]:
    fields, cells = list(sample.schema), dict(zip(sample.column_names, sample.columns, strict=True))
    texts = [field.name for field in fields if is_text(field.type) and not extension_name(field)]
    counts = dict(zip(texts, _count_cells([cells[name] for name in texts]), strict=True))
    units = {name: _unit(cells[name]) for name, count in counts.items() if 2 * count.with_unit > count.filled}
    for name, unit in units.items():
        bare = without_unit(pl.Series(_unparsed_text(cells[name])), unit)
        (counts[name],) = _count_cells([pa.chunked_array([bare.to_arrow()])])
    marks = {_own_mark(count) for count in counts.values() if _text_objection(count) is None} - {None}
    table_mark = marks.pop() if len(marks) == 1 else None

    columns = {}
    for field in fields:
        if field.name not in counts:
            columns[field.name] = _typed_column(field, cells[field.name])
            continue
        count = counts[field.name]
        kind, objection = _text_objection(count) or (NUMBERS, None)
        if pa.types.is_dictionary(field.type) and kind == NUMBERS:
            kind, objection = TEXT, "categories"
        style = _number_style(table, count, table_mark)
        columns[field.name] = Column(kind, objection, style._replace(unit=units.get(field.name, "")))

    names = [name for name, column in columns.items() if column.kind == NUMBERS]
    values = numbers(sample.select(names), [columns[name].style for name in names]).T
    for name, column_values, doubt, is_empty in zip(
        names, values, doubts(values), np.isnan(values).all(axis=1), strict=True
    ):
        reason = identifier_reason(name, column_values)
        columns[name] = Column(EMPTY, EMPTY) if is_empty else Column(NUMBERS, reason, columns[name].style, doubt)
    return columns


def _typed_column(field: Any, cells: Any) -> Column:
    kind, extension = field.type, extension_name(field)
    if extension == "arrow.fixed_shape_tensor" or (is_list(kind) and _are_vectors(cells)):
        return Column(VECTORS, VECTORS)
    if pa.types.is_dictionary(kind):
        return Column(TEXT, "categories")
    if is_list(kind) and cells.null_count == len(cells):
        return Column(EMPTY, EMPTY)
    if is_number(kind) and not extension:
        return Column(NUMBERS)
    name = extension.rpartition(".")[2] or re.sub(r"large_|fixed_size_|[\d\[<(].*", "", str(kind))
    return Column(OTHER, f"{name} values")


def _are_vectors(lists: Any) -> bool:
    """Lists of several numbers that mostly have one length. Those of whole numbers must all have it."""
    item = lists.type.value_type
    if not (pa.types.is_floating(item) or pa.types.is_integer(item)):
        return False
    lengths = pl.Series(lists.cast(pa.large_list(item))).list.len().drop_nulls()
    usual: Any = lengths.mode().max() or 0
    n_usual = (lengths == usual).sum()
    return usual > 1 and (2 * n_usual >= len(lengths) if pa.types.is_floating(item) else n_usual == len(lengths))


def _text_objection(count: _Counts) -> tuple[str, str] | None:
    """The kind of a text column that does not hold numbers, and the reason to give."""
    if not count.filled:
        return EMPTY, EMPTY
    if 2 * count.vectors > count.filled:
        return VECTORS, VECTORS
    if 2 * count.addresses > count.filled:
        return TEXT, "network addresses"
    if 2 * count.numbers < count.filled:
        return (OTHER, "dates") if 2 * count.dates > count.filled else (TEXT, TEXT)
    if count.zero_padded and count.as_long_as_longest == count.filled:
        return TEXT, "codes with leading zeros"
    return None


def _unit(cells: Any) -> str:
    """The unit that a column's numbers share, or "". With several, they cannot be compared."""
    units = pl.Series(_unparsed_text(cells)).str.extract(_WITH_UNIT).str.strip_chars().drop_nulls().unique()
    return units[0] if len(units) == 1 else ""


def _own_mark(count: _Counts) -> str | None:
    return None if count.point == count.comma else "." if count.point > count.comma else ","


def _number_style(table: Table, count: _Counts, table_mark: str | None) -> NumberStyle:
    """How a column writes numbers, judged by its own cells and failing that by the table's."""
    if table.decimal:
        return NumberStyle(table.decimal, grouped=True)
    mark = _own_mark(count) or table_mark
    if mark is None:
        # Semicolons go with decimal commas, and a program that writes 950 would write 1.2, not 1.200.
        is_mixed = 0 < count.ambiguous < count.filled and (count.ending_in_zero or table.separator not in (",", None))
        is_doubtful = table.separator == ";" or is_mixed
        return NumberStyle(None if is_doubtful else ".")
    with_mark, with_other = (count.with_point, count.with_comma)[:: 1 if mark == "." else -1]
    # 5,763 among 5.554 and 5.291 is more likely a slip than five thousand, so ask for proof.
    return NumberStyle(mark, grouped=bool(count.grouped or (with_other and not with_mark)))


def _count_cells(columns: Sequence[Any]) -> list[_Counts]:
    if not columns:
        return []
    cells = stacked(map(_unparsed_text, columns)).str.head(_LONGEST_NUMBER)

    def having(pattern: str) -> np.ndarray:
        return cells.str.contains(pattern).fill_null(False).to_numpy()

    # Most cells are plain numbers, and need not be searched for what no such number has.
    unplain = cells.cast(pl.Float64, strict=False).is_null().to_numpy()
    others = cells.filter(unplain)

    def others_having(pattern: str) -> np.ndarray:
        found = unplain.copy()
        found[unplain] = others.str.contains(pattern).fill_null(False).to_numpy()
        return found

    as_point, ambiguous = NumberStyle(".", True).parse(cells), are_ambiguous(cells).to_numpy()
    with_point, with_comma = having(r"\."), others_having(",")
    # Only a cell with a comma, or with points between groups of three digits, can have a decimal comma.
    doubtful = np.flatnonzero(with_comma | having(r"^\D*[1-9]\d{0,2}(\.\d{3})+\D*$"))
    as_comma = np.where(with_point, UNREADABLE, as_point)
    as_comma[doubtful] = NumberStyle(",", True).parse(cells.gather(doubtful))
    point, comma = np.isfinite(as_point), np.isfinite(as_comma)
    lengths = cells.str.len_bytes().fill_null(0).to_numpy().reshape(len(columns), -1)
    sorts = dict(
        filled=~np.isnan(as_point),
        numbers=point | comma,
        point=point & ~comma,
        comma=comma & ~point,
        ambiguous=ambiguous,
        ending_in_zero=having(r"\.\d\d0"),
        with_point=with_point & (point | comma),
        with_comma=with_comma & (point | comma),
        grouped=others_having(r"[.,]\d{2,3}[.,]\d"),
        zero_padded=having(r"^\s*0\d+\s*$"),
        as_long_as_longest=(lengths == lengths.max(axis=1, keepdims=True)).ravel() & ~np.isnan(as_point),
        addresses=others_having(_ADDRESS),
        dates=others_having(_DATE),
        with_unit=others_having(_WITH_UNIT),
        vectors=others_having(_VECTOR),
    )
    totals = np.reshape([sorts[name] for name in _Counts._fields], (len(sorts), len(columns), -1)).sum(axis=2)
    return list(map(_Counts._make, totals.T.tolist()))


def _unparsed_text(column: Any) -> Any:
    """A cell that is a number already says nothing about how the others are written."""
    if column.type != MIXED:
        return column if column.type == pa.large_string() else column.cast(pa.large_string())
    texts, values = map(pl.Series, column.flatten())
    return pa.chunked_array([texts.set(values.is_not_null(), "0").to_arrow()])
