"""Dask arrays and dataframes as arrays with known chunks of whole rows."""

from typing import Any

import dask.array as da
import numpy as np

from fastkm.core.validation import check_shape

from .points import as_sliceable_weights


def as_chunks(X: Any, sample_weight: Any) -> tuple[da.Array, da.Array | None]:
    """The rows, and their weights cut at the same places."""
    if not isinstance(X, da.Array):
        from .dask_frames import frame_as_array  # Dask's arrays work without pandas.

        X, sample_weight = frame_as_array(X, sample_weight)
    rows = _as_row_chunks(X)
    return rows, _as_weight_chunks(sample_weight, rows)


def _as_row_chunks(X: da.Array) -> da.Array:
    if X.ndim != 2:
        check_shape(X.shape)
    X = _with_known_chunks(X)
    check_shape(X.shape)
    if hasattr(X._meta, "tocsr"):
        raise TypeError("Expected a Dask array of dense chunks; use X.map_blocks(lambda chunk: chunk.toarray()).")
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _as_weight_chunks(sample_weight: Any, X: da.Array) -> da.Array | None:
    if hasattr(sample_weight, "to_dask_array"):
        from .dask_frames import weights_as_array

        sample_weight = weights_as_array(sample_weight)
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
