"""Turning the chosen columns into a checked matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from fastkm.core.spill import release, spilled_array, write_rows

from .arrays import ArrayTable
from .columns import Column
from .errors import explained, quoted
from .numerals import is_ambiguous
from .table import Table, batch_rows


def feature_matrix(table: Table, columns: Sequence[Column], memory_limit: int) -> np.ndarray:
    """An array, or a memmap for a .npy file and for Parquet features beyond `memory_limit` bytes."""
    if isinstance(table, ArrayTable) and _is_usable_as_stored(table, columns):
        return table.array
    schema = table.frame.schema
    dtype = np.dtype("f4" if all(schema[column.name] == pl.Float32 for column in columns) else "f8")
    shape = (table.n_rows, len(columns))
    # Decoding once into an unnamed file spares every iteration of a fit from decoding again.
    spills = table.is_on_disk and shape[0] * shape[1] * dtype.itemsize > memory_limit
    matrix = spilled_array(shape, dtype) if spills else np.empty(shape, dtype)
    for start, block in _checked_blocks(table, columns, dtype):
        write_rows(matrix, start, block)
    return matrix


def cell_error(table: Table, index: int, name: str, problem: str) -> ValueError:
    return ValueError(f"{table.label}: row {table.row_number(index)}, column {quoted(name)}: {problem}")


def _is_usable_as_stored(table: ArrayTable, columns: Sequence[Column]) -> bool:
    array, step = table.array, batch_rows(len(columns))
    return (
        [column.name for column in columns] == table.columns
        and array.dtype in (np.float32, np.float64)
        and all(_is_finite(array[start : start + step]) for start in range(0, len(array), step))
    )


def _is_finite(mapped: np.ndarray) -> bool:
    finite = bool(np.isfinite(mapped).all())
    release(mapped)
    return finite


def _checked_blocks(table: Table, columns: Sequence[Column], dtype: np.dtype) -> Iterator[tuple[int, np.ndarray]]:
    start = 0
    for batch in table.batches([column.name for column in columns]):
        with explained(f"{table.label}: a chosen column does not hold numbers"):
            values = pl.DataFrame(
                {cells.name: column.style.parse(cells) for column, cells in zip(columns, batch, strict=True)}
            )
        block = values.to_numpy(order="c").astype(dtype, copy=False)
        if not np.isfinite(block).all():
            row, position = map(int, np.argwhere(~np.isfinite(block))[0])
            raise cell_error(table, start + row, columns[position].name, _problem(batch[row, position]))
        yield start, block
        start += len(block)


def _problem(cell: object) -> str:
    if cell is None or not str(cell).strip():
        return "the cell is empty; fill it, or leave the column out with --ignore"
    if is_ambiguous(str(cell)):
        return f"{quoted(cell)} could be a decimal or thousands; say which mark is decimal with --decimal"
    return f"{quoted(cell)} is not a finite number; correct it, or leave the column out with --ignore"
