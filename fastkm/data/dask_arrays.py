"""Dask arrays and dataframes as arrays with known chunks of whole rows."""

from typing import Any

import dask.array as da
import numpy as np

from ..validation import NotANumberError, check_shape, column_names, describe_column
from .blocked import as_sliceable_weights


def as_row_chunks(X: Any) -> da.Array:
    if not isinstance(X, da.Array):
        X = _frame_as_array(X)
    if X.ndim != 2:
        check_shape(X.shape)
    X = _with_known_chunks(X)
    check_shape(X.shape)
    if hasattr(X._meta, "tocsr"):
        raise TypeError("Expected a Dask array of dense chunks; use X.map_blocks(lambda chunk: chunk.toarray()).")
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def as_weight_chunks(sample_weight: Any, X: da.Array) -> da.Array | None:
    """The weights, cut where the rows of X are."""
    if hasattr(sample_weight, "to_dask_array"):
        sample_weight = sample_weight.astype(np.float64).to_dask_array(lengths=True)
    if isinstance(sample_weight, da.Array):
        sample_weight = _with_known_chunks(sample_weight)
    weights = as_sliceable_weights(sample_weight, X.shape[0])
    if weights is None:
        return None
    chunks = (tuple(size for size in X.chunks[0] if size),)
    return weights.rechunk(chunks) if isinstance(weights, da.Array) else da.from_array(weights, chunks, name=False)


def _with_known_chunks(array: da.Array) -> da.Array:
    # compute_chunk_sizes changes the array that it is called on.
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _frame_as_array(frame: Any) -> da.Array:
    if frame.ndim != 2:
        check_shape((len(frame),))
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            column = describe_column(j, column_names(frame))
            raise NotANumberError(f"X has values of type {dtype} in {column}: expected numbers.")
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    d, lengths = len(frame.columns), tuple(map(int, frame.map_partitions(len).compute()))
    parts = [
        da.from_delayed(part.to_numpy(dtype, na_value=np.nan), (length, d), dtype)
        for part, length in zip(frame.to_delayed(), lengths, strict=True)
    ]
    return da.concatenate(parts) if sum(lengths) else parts[0]
