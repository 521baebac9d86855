"""The largest work that fits the kernels and the memory. Anything larger is refused before it starts."""

from fastkm.backends import Points, Source
from fastkm.backends.dense.points import DensePoints, DenseSource
from fastkm.core.validation import MOST_DENSE_FEATURES, TooLargeError

from .efforts import Effort

#: Kernels hold row numbers and labels in int32, and pad both to whole tiles.
MOST_ROWS_IN_MEMORY = MOST_CLUSTERS = 2_000_000_000

# Too little to be worth the look at the free memory.
_UNCHECKED_BYTES = 1 << 26
# What a dense fit cannot do without. Narrow rows are also sorted into tiles.
_BYTES_PER_ROW, _BYTES_PER_NARROW_ROW, _NARROW = 20, 44, 4


def check_size(source: Source) -> None:
    n, d = source.shape
    if d > MOST_DENSE_FEATURES and not source.is_sparse:
        raise TooLargeError(
            f"Expected dense rows to have at most {MOST_DENSE_FEATURES:,} features; got {d:,}. "
            "A sparse matrix may have more."
        )
    if n > MOST_ROWS_IN_MEMORY and _is_in_memory(source):
        raise TooLargeError(
            f"Expected at most {MOST_ROWS_IN_MEMORY:,} rows in memory; got {n:,}. "
            "A Zarr, HDF5 or Dask array may have more."
        )


def check_fit(source: Source, k: int, effort: Effort) -> None:
    if k > MOST_CLUSTERS:
        raise TooLargeError(f"Expected at most {MOST_CLUSTERS:,} clusters; got {k:,}.")
    source.check_memory(k)
    needed = _fit_bytes(source, k, effort)
    if needed > _UNCHECKED_BYTES and not source.is_sparse:
        n, d = source.shape
        advice = 'Use fewer clusters or features, or effort="plain".'
        if needed > 2 * _center_bytes(d, k, effort):
            advice = "Fit a sample, or pass rows that stay on disk: a memmap, or a Zarr or HDF5 array."
        _require(needed, f"Fitting {k:,} clusters to {n:,} rows of {d:,} features", advice)


def trim_budget(points: Points, k: int, effort: Effort) -> None:
    """Keep the forms of the rows that only save time within the memory that is left. No result depends on them."""
    if isinstance(points, DensePoints) and (budget := points.layout.budget) > _UNCHECKED_BYTES:
        # The centres come out of the same allowance, but for a part that has room of its own.
        allowed = max(budget // 2, budget - _center_bytes(points.space.d, k, effort) * 3 // 4)
        spare = _free_bytes() - _fit_bytes(points.source, k, effort)
        points.layout.budget = max(0, min(allowed, spare * 3 // 4))


def check_table(source: Source, k: int, in_memory: bool = False) -> None:
    """Of a value for each row and cluster. Rows in blocks get theirs on disk or lazily, unless `in_memory`."""
    needed = source.shape[0] * k * source.dtype.itemsize
    if needed > _UNCHECKED_BYTES and (in_memory or _is_in_memory(source)):
        _require(needed, f"A table of {source.shape[0]:,} rows by {k:,} clusters", "Pass the rows in batches.")


def _is_in_memory(source: Source) -> bool:
    return isinstance(source, DenseSource) or source.is_sparse


def _center_bytes(d: int, k: int, effort: Effort) -> int:
    return 8 * effort.center_copies * k * d


def _fit_bytes(source: Source, k: int, effort: Effort) -> int:
    n, d = source.shape
    row_bytes = _BYTES_PER_NARROW_ROW if d <= _NARROW else _BYTES_PER_ROW
    return _center_bytes(d, k, effort) + n * row_bytes * isinstance(source, DenseSource)


def _free_bytes() -> int:
    from fastkm.core.memory import free_bytes  # Small calls need not import psutil.

    return free_bytes()


def _require(needed: int, work: str, advice: str) -> None:
    free = _free_bytes()
    if needed > free:
        raise TooLargeError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, but {free / 1e9:,.1f} GB are free. {advice}"
        )
