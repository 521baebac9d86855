"""Reading the numbers of a dataframe, or of a column of vectors, without making a Python object of each."""

from typing import Any

import numpy as np


def is_pandas_frame(X: Any) -> bool:
    return hasattr(type(X), "iloc") and hasattr(type(X), "to_numpy") and X.ndim == 2


def is_frame(X: Any) -> bool:
    """Whether X is a table of pandas, Polars or Arrow. Their single columns have a type instead of a schema."""
    kind = type(X)
    is_stream = hasattr(kind, "__arrow_c_stream__") and not (hasattr(kind, "dtype") or hasattr(kind, "type"))
    return is_stream or is_pandas_frame(X) or hasattr(kind, "collect_schema")


def is_numeric_frame(X: Any) -> bool:
    """Whether X is a pandas dataframe of booleans and real numbers, be they nullable, sparse or in Arrow."""
    return is_pandas_frame(X) and all(dtype.kind in "biuf" for dtype in X.dtypes.tolist())


def dense_values(frame: Any) -> np.ndarray:
    """The frame as an array, with NaN for a missing cell. Columns of one NumPy type are not copied."""
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(_float_type(dtypes) if len(dtypes) > 1 else None)
    values = np.empty(frame.shape, _float_type(dtypes), order="F")
    for j, (_, column) in enumerate(frame.items()):
        values[:, j] = _column_values(column.array, values.dtype)
    return values


def sparse_values(frame: Any) -> Any:
    """The frame as a CSC matrix, or None unless at least half of its columns are sparse with a fill value of 0."""
    dtypes = frame.dtypes.tolist()
    omits_zeros = [_omits_zeros(dtype) for dtype in dtypes]
    if not dtypes or 2 * sum(omits_zeros) < len(dtypes):
        return None
    from scipy import sparse  # Most fits need not import this.

    dtype, rows, values = _float_type(set(dtypes)), [], []
    for (_, column), is_sparse in zip(frame.items(), omits_zeros, strict=True):
        if is_sparse:
            rows.append(column.array.sp_index.to_int_index().indices)
            values.append(column.array.sp_values)
        else:
            cells = _column_values(column.array, dtype)
            rows.append(np.flatnonzero(cells))
            values.append(cells[rows[-1]])
    starts = np.cumsum([0, *map(len, rows)])
    index_type = np.int32 if max(starts[-1], *frame.shape) < 2**31 else np.int64
    parts = np.concatenate(values, dtype=dtype), np.concatenate(rows, dtype=index_type), starts.astype(index_type)
    return sparse.csc_array(parts, shape=frame.shape)


def vector_values(X: Any) -> np.ndarray | None:
    """The rows of a column of lists, or of a table that has only that column. None if X is anything else.

    A column of Arrow or Polars in one chunk and without nulls is not copied. A null becomes NaN.
    """
    if is_frame(X) and getattr(X, "shape", ())[1:] == (1,):
        X = X.iloc[:, 0] if is_pandas_frame(X) else X.to_series() if hasattr(X, "to_series") else X.column(0)
    library = type(X).__module__.partition(".")[0]
    if library == "pandas" and getattr(X, "ndim", 0) == 1:
        if hasattr(X.dtype, "pyarrow_dtype"):
            return vector_values(X.array.__arrow_array__())
        cells: Any = X.dropna().to_numpy() if X.dtype == object else ()
        if not (len(cells) and isinstance(cells[0], list | tuple | np.ndarray)):
            return None
        rows, is_present = np.stack(list(cells)), X.notna().to_numpy()
        return rows if is_present.all() else _spread(rows, is_present)
    if library == "polars" and hasattr(getattr(X, "dtype", None), "inner"):
        if hasattr(X.dtype, "size"):
            return X.to_numpy()
        lengths = X.list.len().drop_nulls().unique(maintain_order=True).to_list() or [0]
        if lengths[1:]:
            raise ValueError(f"some have {lengths[0]} values, and some {lengths[1]}")
        return X.list.to_array(lengths[0]).to_numpy()
    kind = getattr(X, "type", None) if library == "pyarrow" else None
    return list_values(X) if hasattr(getattr(kind, "storage_type", kind), "value_field") else None


def list_values(lists: Any, width: int | None = None, misfit: float | None = None) -> np.ndarray:
    """An Arrow column of lists as rows. A list without `width` items is refused, or becomes a row of `misfit`."""
    import pyarrow as pa
    from pyarrow import compute

    if isinstance(lists, pa.ChunkedArray):
        lists = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    lists = getattr(lists, "storage", lists)
    lengths = np.nan_to_num(_arrow_values(compute.list_value_length(lists))).astype(np.intp)
    if width is None:
        width = int(lengths[np.argmax(lengths > 0)]) if len(lengths) else 0
    items, fits = _arrow_values(lists.flatten()), lengths == width
    if fits.all():
        return items.reshape(len(lists), width)
    rows = _spread(items[np.repeat(fits, lengths)].reshape(-1, width), fits)
    if (misfits := np.flatnonzero(~fits & (lengths > 0))).size:
        if misfit is None:
            raise ValueError(f"row {misfits[0]} has {lengths[misfits[0]]} values, not {width}")
        rows[misfits] = misfit
    return rows


def _arrow_values(array: Any) -> np.ndarray:
    """With NaN for a null. Arrow's own `to_numpy` imports pandas."""
    if array.null_count:
        is_present = np.from_dlpack(array.is_valid().cast("uint8")).view(bool)
        return _spread(_arrow_values(array.drop_null()), is_present)
    return np.from_dlpack(array if str(array.type) not in ("bool", "null") else array.cast("uint8"))


def _spread(values: np.ndarray, is_present: np.ndarray) -> np.ndarray:
    """The values in the places that are present, and NaN in the others."""
    result = np.full((len(is_present), *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    result[is_present] = values
    return result


def _omits_zeros(dtype: Any) -> bool:
    fill_value = getattr(dtype, "fill_value", None)
    return isinstance(fill_value, int | float | np.number | np.bool_) and bool(fill_value == 0)


def _column_values(array: Any, dtype: np.dtype) -> np.ndarray:
    # Without a value for them, missing cells would turn a column into Python objects.
    return array.to_numpy(dtype, na_value=np.nan) if array.isna().any() else np.asarray(array)


def _float_type(dtypes: set[Any]) -> np.dtype:
    """float32 if NumPy would promote the columns to it, else float64."""
    plain = (getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) for dtype in dtypes)
    return np.dtype(np.float32 if np.result_type(*plain) == np.float32 else np.float64)
