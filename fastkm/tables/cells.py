"""Arrow columns of any type: building them from Python objects, and showing them as text."""

import json
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .libraries import pa, pl

#: A column of both numbers and text, as a workbook may have. Each cell has its text; a number also has its value.
MIXED = pa.struct([("cell as text", pa.large_string()), ("cell as number", pa.float64())])
_TEXT_TYPES = pa.large_string(), pa.string(), pa.string_view(), MIXED
_TIME_TESTS = pa.types.is_timestamp, pa.types.is_date, pa.types.is_time
_PERIOD_UNITS = {"Y-DEC": "Y", "A-DEC": "Y", "M": "M", "D": "D", "h": "h", "min": "m", "s": "s"}


def is_text(kind: Any) -> bool:
    return is_text(kind.value_type) if pa.types.is_dictionary(kind) else kind in _TEXT_TYPES


def is_number(kind: Any) -> bool:
    types = pa.types
    return (
        types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or kind in (pa.bool_(), pa.null())
    )


def is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def extension_name(field: Any) -> str:
    """The name of a type that only the library that wrote it knows, such as "pandas.period", or else ""."""
    return getattr(field.type, "extension_name", (field.metadata or {}).get(b"ARROW:extension:name", b"").decode())


def stacked(columns: Iterable[Any]) -> pl.Series:
    """Columns of one type, end to end. One call on these spares a wide table thousands of small ones."""
    chunks = [chunk for column in columns for chunk in column.chunks or [column.combine_chunks()]]
    return pl.Series(pa.concat_arrays(chunks) if len(chunks) > 1 else chunks[0])


def from_objects(cells: Sequence[Any]) -> Any:
    """A column from a workbook, JSON or pandas. None is an empty cell."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String).to_arrow()
    if kinds == {bool}:
        return pl.Series(cells, dtype=pl.Boolean).to_arrow()
    if kinds == {int} and all(cell is None or abs(cell) < 2**63 for cell in cells):
        return pl.Series(cells, dtype=pl.Int64).to_arrow()
    if float in kinds and kinds <= {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False).to_arrow()
    if kinds == {list} and all(type(item) in (int, float) for cell in cells for item in cell or ()):
        return pl.Series([cell and list(map(float, cell)) for cell in cells], dtype=pl.List(pl.Float64)).to_arrow()
    texts = pl.Series([_object_text(cell) for cell in cells], dtype=pl.String).to_arrow()
    if not any(issubclass(kind, numbers.Real) for kind in kinds):
        return texts
    values = [float(cell) if isinstance(cell, numbers.Real) else None for cell in cells]
    return pa.StructArray.from_arrays([texts, pl.Series(values, dtype=pl.Float64).to_arrow()], fields=list(MIXED))


def for_polars(column: Any, field: Any) -> pl.Series:
    """A column with a type that CSV can hold: its own, or else text."""
    kind = column.type
    if extension_name(field) == "pandas.period":
        return _periods(column, field)
    if isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type):
        column, kind = column.cast(kind.storage_type), kind.storage_type
    if kind == MIXED:
        return pl.Series(column.flatten()[0])
    if pa.types.is_dictionary(kind) and not isinstance(kind.value_type, pa.BaseExtensionType):
        return for_polars(column.cast(kind.value_type), field.with_type(kind.value_type))
    if pa.types.is_decimal(kind) or (pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-"))):
        return pl.Series(column.cast(pa.string()))
    if is_text(kind) or is_number(kind) or any(test(kind) for test in _TIME_TESTS):
        return pl.Series(column)
    return pl.Series([_object_text(cell) for cell in column.to_pylist()], dtype=pl.String)


def as_text(batch: Any, at: int) -> pl.Series:
    """A column of a batch as text, with null for an empty cell."""
    return for_polars(batch.column(at), batch.field(at)).cast(pl.String)


def _object_text(cell: Any) -> str | None:
    if isinstance(cell, list | tuple | dict | np.ndarray):
        return json.dumps(cell.tolist() if isinstance(cell, np.ndarray) else cell, ensure_ascii=False, default=str)
    return None if cell is None else str(cell)


def _periods(column: Any, field: Any) -> pl.Series:
    """pandas stores a period as a count of units since 1970. One of another frequency stays that count."""
    counts = pl.Series(column.cast(pa.int64()))
    frequency = getattr(field.type, "freq", None) or json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    if frequency == "Q-DEC":
        return (counts // 4 + 1970).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    if frequency not in _PERIOD_UNITS:
        return counts
    dates = counts.fill_null(0).to_numpy().astype(f"datetime64[{_PERIOD_UNITS[frequency]}]")
    return pl.Series(dates.astype(str)).set(counts.is_null(), None)
