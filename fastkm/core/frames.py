"""Reading a pandas dataframe's numbers without making a Python object of each cell."""

from typing import Any

import numpy as np


def is_numeric_frame(X: Any) -> bool:
    """Whether X is a pandas dataframe of booleans and real numbers, be they nullable, sparse or in Arrow."""
    is_frame = hasattr(type(X), "iloc") and hasattr(type(X), "to_numpy") and X.ndim == 2
    return is_frame and all(dtype.kind in "biuf" for dtype in X.dtypes.tolist())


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
