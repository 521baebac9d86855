"""Reading whole columns into a checked matrix, batch by batch."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastkm.core.spill import release, spilled_array, write_rows
from fastkm.tables.cells import as_text, is_text
from fastkm.tables.errors import explained, quoted
from fastkm.tables.libraries import LIBRARY_ERRORS, pa, pl
from fastkm.tables.numerals import are_ambiguous
from fastkm.tables.readers.arrays import ArrayTable
from fastkm.tables.table import Table, batch_rows, map_batches

from .kinds import VECTORS, describe_columns
from .values import numbers, vectors

#: A table on disk with more bytes of features than this keeps them in a temporary file.
MEMORY_LIMIT = 128 << 20

#: A block's first row, and its values. They are finite, or NaN for a missing cell.
Blocks = Iterator[tuple[int, np.ndarray]]


def number_blocks(table: Table, names: Sequence[str], width: int = 0) -> Blocks:
    """`width` is that of the matrix that the blocks will be part of."""
    columns, schema = describe_columns(table), table.rows.schema
    if (stored := stored_matrix(table, names)) is not None:
        blocks: Iterable[np.ndarray] = _slices(stored)
    else:
        is_single = names and all(schema.field(name).type == pa.float32() for name in names)
        job = partial(numbers, styles=[columns[name].style for name in names], dtype="f4" if is_single else "f8")
        blocks = map_batches(job, table.batches(names, width))
    yield from _checked(blocks, lambda row, at: _number_error(table, row, names[at]))
    table.checked.update(names)


def vector_blocks(table: Table, name: str, width: int) -> Blocks:
    def error(row: int, _: int) -> ValueError:
        return table.cell_error(row, name, f"expected a list of {width} finite numbers")

    with explained(f"{table.label}: column {quoted(name)} does not hold lists of numbers", *LIBRARY_ERRORS):
        yield from _checked(map_batches(partial(vectors, width=width), table.batches([name], width)), error)


def vector_width(table: Table, name: str) -> int:
    """The length of a column's first list."""
    kind = describe_columns(table)[name].kind
    if kind == VECTORS or hasattr(table.rows.schema.field(name).type, "value_type"):
        with explained(f"{table.label}: column {quoted(name)} does not hold lists of numbers", *LIBRARY_ERRORS):
            for batch in table.batches([name]):
                if width := vectors(batch.drop_null().slice(0, 100)).shape[1]:
                    return width
    raise ValueError(f"{table.label}: column {quoted(name)} does not hold lists of numbers")


def stored_matrix(table: Table, names: Sequence[str]) -> np.ndarray | None:
    """The table's own memory, if these columns are a matrix of floats there already."""
    if isinstance(table, ArrayTable):
        return table.array if names == table.columns and table.array.dtype in (np.float32, np.float64) else None
    if len(names) == 1 and not table.is_on_disk and describe_columns(table)[names[0]].kind == VECTORS:
        lists = table.rows.column(names[0])
        if lists.num_chunks == 1 and not lists.null_count and not is_text(lists.type):
            return vectors(table.rows.select(names))
    return None


def joined(table: Table, blocks: Blocks) -> np.ndarray:
    """An array, or a memmap for a table on disk with large features."""
    matrix = np.empty(0)
    for start, block in blocks:
        if start == 0:
            shape = table.n_rows, block.shape[1]
            # Decoding once into an unnamed file spares every iteration of a fit from decoding again.
            spills = table.is_on_disk and shape[0] * shape[1] * block.itemsize > MEMORY_LIMIT
            matrix = spilled_array(shape, block.dtype) if spills else np.empty(shape, block.dtype)
        write_rows(matrix, start, block)
    return matrix


def _slices(array: np.ndarray) -> Iterator[np.ndarray]:
    step = batch_rows(array.shape[1])
    for start in range(0, len(array), step):
        yield np.asarray(array[start : start + step])
        release(array[start : start + step])


def _checked(blocks: Iterable[np.ndarray], error: Callable[[int, int], ValueError]) -> Blocks:
    start = 0
    for block in blocks:
        if np.isinf(block).any():
            row, at = np.argwhere(np.isinf(block))[0].tolist()
            raise error(start + row, at)
        yield start, block
        start += len(block)


def _number_error(table: Table, row: int, name: str) -> ValueError:
    (cell,) = cells_at(table, name, [row])
    if are_ambiguous(pl.Series([cell])).item():
        problem = "could be a decimal or thousands; say which mark is decimal with decimal=..."
    elif describe_columns(table)[name].objection in ("text", "categories"):
        problem = "is not a finite number; for a column of categories, see categorical=..."
    else:
        problem = "is not a finite number; correct it, or leave the column out with ignore=..."
    return table.cell_error(row, name, f"{quoted(cell)} {problem}")


def cells_at(table: Table, name: str, rows: Sequence[int]) -> list[Any]:
    """A few cells of a column, as text."""
    found: dict[int, Any] = {}
    start = 0
    for batch in table.batches([name]):
        found |= {row: as_text(batch.slice(row - start, 1), 0)[0] for row in rows if 0 <= row - start < len(batch)}
        start += len(batch)
        if start > max(rows, default=0):
            break
    return [found[row] for row in rows]
