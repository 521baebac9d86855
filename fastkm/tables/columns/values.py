"""A batch of cells as numbers, with NaN for a missing cell and infinity for one that cannot be read."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastkm.core.frames import list_values
from fastkm.tables.cells import MIXED, as_text, is_number, is_text, stacked
from fastkm.tables.libraries import pa, pl
from fastkm.tables.numerals import MISSING, UNREADABLE, NumberStyle


def numbers(batch: Any, styles: Sequence[NumberStyle], dtype: Any = np.float64) -> np.ndarray:
    """[row, column]. Columns that are alike are converted together."""
    columns, groups = batch.columns, defaultdict(list)
    for at, (column, style) in enumerate(zip(columns, styles, strict=True)):
        groups[column.type, style].append(at)
    block = np.empty((len(columns), batch.num_rows), dtype)
    for (kind, style), places in groups.items():
        block[places] = _values([columns[at] for at in places], kind, style).reshape(len(places), -1)
    return block.T


def vectors(batch: Any, width: int | None = None) -> np.ndarray:
    """The lists of a batch's only column as rows. One of another length than `width` is all infinity."""
    lists = batch.column(0)
    if is_text(lists.type):
        texts = as_text(batch, 0).str.strip_chars()
        texts = texts.set(texts.str.to_lowercase().is_in(MISSING), None)
        lists = texts.str.json_decode(pl.List(pl.Float64)).to_arrow()
    rows = list_values(lists, width, UNREADABLE)
    return rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)


def _values(columns: Sequence[Any], kind: Any, style: NumberStyle) -> np.ndarray:
    if pa.types.is_dictionary(kind):
        return _values([column.cast(kind.value_type) for column in columns], kind.value_type, style)
    if kind == MIXED:
        texts, values = stacked(columns).struct.unnest()
        return np.where(values.is_null(), style.parse(texts), values)
    if is_text(kind):
        return style.parse(stacked(columns))
    if pa.types.is_decimal(kind):  # Polars lacks the widest, and Arrow's own conversion rounds twice.
        return NumberStyle().parse(stacked(column.cast(pa.string()) for column in columns))
    if is_number(kind):
        return stacked(columns).cast(pl.Float32 if kind == pa.float32() else pl.Float64).to_numpy()
    return np.concatenate([np.where(pl.Series(column.is_null()), np.nan, UNREADABLE) for column in columns])
