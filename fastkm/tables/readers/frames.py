"""A pandas, Polars or Arrow table that is already in memory."""

from typing import Any

import numpy as np

from fastkm.core.frames import is_frame, is_pandas_frame
from fastkm.tables.cells import from_objects
from fastkm.tables.libraries import pa, pl
from fastkm.tables.table import Table

from .arrays import ArrayTable

_LABEL = "the table"


def frame_table(frame: Any) -> Table:
    """Messages count its rows from 0. Columns of numbers are not copied."""
    if isinstance(frame, np.ndarray):
        return ArrayTable("the array", frame)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        rows = pa.Table.from_arrays(list(map(_from_polars, frame)), frame.columns)
    elif is_pandas_frame(frame):
        rows = pa.Table.from_arrays([_from_pandas(column) for _, column in frame.items()], list(map(str, frame)))
    elif is_frame(frame):
        rows = frame if isinstance(frame, pa.Table) else pa.RecordBatchReader.from_stream(frame).read_all()
    else:
        raise ValueError(f"Expected a pandas, Polars or Arrow table, or a file's path; got {type(frame).__name__}.")
    return Table(_LABEL, rows, first_row=0, is_pandas=is_pandas_frame(frame))


def _from_polars(column: pl.Series) -> Any:
    is_foreign = column.dtype in (pl.Object, pl.Int128, pl.UInt128)  # Arrow has no such types.
    return from_objects(column.to_list()) if is_foreign else column.to_arrow()


def _from_pandas(column: Any) -> Any:
    if hasattr(column.array, "to_dense"):
        column = column.sparse.to_dense()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Cells of several types.
        return from_objects(column.astype(object).where(column.notna(), None).tolist())
