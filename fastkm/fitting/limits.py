"""The largest work that fits the kernels and the memory. Anything larger is refused before it starts."""

from fastkm.backends import Source
from fastkm.core.memory import UNCHECKED_BYTES, MemoryPlan, peak_bytes
from fastkm.core.validation import MOST_DENSE_FEATURES, TooLargeError

from .efforts import Effort

#: Kernels hold row numbers and labels in int32, and pad both to whole tiles.
MOST_ROWS_IN_MEMORY = MOST_CLUSTERS = 2_000_000_000


def check_size(source: Source) -> None:
    n, d = source.shape
    if d > MOST_DENSE_FEATURES and not source.is_sparse:
        raise TooLargeError(
            f"Expected dense rows to have at most {MOST_DENSE_FEATURES:,} features; got {d:,}. "
            "A sparse matrix may have more."
        )
    if n > MOST_ROWS_IN_MEMORY and source.is_in_memory:
        raise TooLargeError(
            f"Expected at most {MOST_ROWS_IN_MEMORY:,} rows in memory; got {n:,}. "
            "A Zarr, HDF5 or Dask array may have more."
        )


def plan_fit(source: Source, k: int, effort: Effort) -> MemoryPlan:
    """The memory plan for fitting k clusters, unless the fit cannot be made at all."""
    if k > MOST_CLUSTERS:
        raise TooLargeError(f"Expected at most {MOST_CLUSTERS:,} clusters; got {k:,}.")
    source.check_memory(k)
    n, d = source.shape
    plan = MemoryPlan.for_job(peak_bytes(n, d * source.dtype.itemsize), 8 * effort.center_copies * k * d)
    if not source.is_sparse:
        needed, advice = plan.least_bytes(n * source.is_in_memory, d), "Use fewer clusters or features, or less effort."
        if needed > 2 * plan.center_bytes:
            advice = "Fit a sample, or pass rows that stay on disk: a memmap, or a Zarr or HDF5 array."
        _require(needed, plan, f"Fitting {k:,} clusters to {n:,} rows of {d:,} features", advice)
    return plan


def check_table(source: Source, k: int, in_memory: bool = False, with_labels: bool = False) -> None:
    """Of a value for each row and cluster. Rows in blocks get theirs on disk or lazily, unless `in_memory`."""
    cell_bytes = source.dtype.itemsize
    if with_labels:  # They are found together with float64 distances, which float32 rows then get a copy of.
        cell_bytes = 4 + 8 + 4 * (cell_bytes == 4)
    needed = source.shape[0] * k * cell_bytes
    if needed > UNCHECKED_BYTES and (in_memory or source.is_in_memory):
        work = f"A table of {source.shape[0]:,} rows by {k:,} clusters"
        _require(needed, MemoryPlan.for_job(needed), work, "Pass the rows in batches.")


def _require(needed: int, plan: MemoryPlan, work: str, advice: str) -> None:
    if needed > max(plan.free_bytes, UNCHECKED_BYTES):
        wanted, free = (f"{amount / 1e9:,.1f} GB" for amount in (needed, plan.free_bytes))
        raise TooLargeError(f"{work} needs about {wanted} of memory, but {free} are free. {advice}")
