"""Dask dataframes and series as Dask arrays whose rows have the same order on every compute."""

import uuid
import warnings
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.dataframe.dask_expr._merge import HashJoinP2P
from dask.dataframe.dask_expr._shuffle import DiskShuffle, P2PShuffle
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fastkm.core.validation import NotANumberError, check_shape, column_names, describe_column

# These fill a partition in the order in which its pieces arrive.
_UNORDERED_SHUFFLES = (DiskShuffle, P2PShuffle, HashJoinP2P)
# Tuning joins the partitions of Parquet files, and does so differently for each choice of columns.
_KEEP_PARTITIONS = {"optimization.tune.active": False}
_ORDERED_SHUFFLES = {"dataframe.shuffle.method": "tasks"}


def frame_as_array(frame: Any, sample_weight: Any) -> tuple[da.Array, Any]:
    """The rows, and the weights. Weights from the same shuffle as the rows become an array in the same order."""
    if frame.ndim != 2:
        check_shape((len(frame),), "X", frame)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            column = describe_column(j, column_names(frame))
            raise NotANumberError(f"X has values of type {dtype} in {column}: expected numbers.")
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    d, is_series = len(frame.columns), hasattr(sample_weight, "to_dask_array") and sample_weight.ndim == 1
    if is_series and are_co_aligned(frame.expr, sample_weight.expr) and _is_unordered(frame):
        partitions = _Partitions(frame.assign(**{"fastkm-sample-weight": sample_weight}), "X")
        return partitions.array(slice(d), (d,), dtype), partitions.array(d, (), np.float64)
    return _Partitions(frame, "X").array(slice(d), (d,), dtype), sample_weight


def weights_as_array(weights: Any) -> da.Array:
    return _Partitions(weights, "sample_weight").array(None, tuple(weights.shape[1:]), np.float64)


class _Partitions:
    """One fixed plan for computing a frame, from which both the lengths and the values of its partitions come."""

    def __init__(self, frame: Any, name: str) -> None:
        if _is_unordered(frame):
            warnings.warn(
                f"{name} comes from a Dask shuffle, which may order its rows differently on each compute. To match "
                "labels or separate weights to the rows by position, call persist() on the frame first.",
                stacklevel=2,
            )
        with dask.config.set(_KEEP_PARTITIONS | _ORDERED_SHUFFLES):
            frame = frame.optimize()
            if _is_unordered(frame):  # The caller chose the method, so only computing it once fixes the order.
                frame = frame.persist()
            self._parts = frame.to_delayed(optimize_graph=False)
        self._lengths = dask.compute(*map(dask.delayed(len), self._parts))

    def array(self, columns: slice | int | None, row_shape: tuple[int, ...], dtype: Any) -> da.Array:
        """The columns at these positions, or all for None, with one chunk for each partition."""
        name = f"fastkm-frame-{uuid.uuid4().hex}"
        keys = [(name, i, *[0] * len(row_shape)) for i in range(len(self._parts))]
        layer = {
            key: Task(key, _values, TaskRef(part.key), columns, dtype)
            for key, part in zip(keys, self._parts, strict=True)
        }
        graph = HighLevelGraph.from_collections(name, layer, self._parts[:1])  # All parts share one graph.
        return da.Array(graph, name, (self._lengths, *((size,) for size in row_shape)), dtype)


def _values(partition: Any, columns: slice | int | None, dtype: Any) -> np.ndarray:
    return (partition if columns is None else partition.iloc[:, columns]).to_numpy(dtype, na_value=np.nan)


def _is_unordered(frame: Any) -> bool:
    with dask.config.set(_KEEP_PARTITIONS):
        return any(isinstance(step, _UNORDERED_SHUFFLES) for step in frame.optimize(fuse=False).expr.walk())
