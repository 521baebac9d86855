"""Rows on disk: a memmap, or anything that slices by rows. One block is worked on while the next is read."""

import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastkm.backends.base import BlockJob, cluster_sizes
from fastkm.backends.dense.choice import least_budget
from fastkm.backends.totals import Assigner, Totals
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.core.spill import disk_reads, file_behind, release, spillable_array, write_rows
from fastkm.core.validation import as_matrix, check_shape, column_names
from fastkm.kernels.dense.reduce import slab_count
from fastkm.kernels.threads.limits import thread_count
from fastkm.objectives.space import Space

from .assigner import Step, Tracker
from .block import Block
from .points import BlockPoints, BlockSource, Job, as_sliceable_weights

# Blocks depend on the array alone, never on the free memory, so that sums do not either.
MAPPED_BLOCK_BYTES = 1 << 26
READ_BLOCK_BYTES = 1 << 24
# Touching one byte in this many is enough for the system's read-ahead to bring the rest.
_TOUCH_BYTES = 1 << 17
# What an assigner keeps for each row: its label, twice. Weights and normalising add theirs.
_LABEL_BYTES, _WEIGHT_BYTES, _FACTOR_BYTES = 8, 8, 16
_ASSIGNER_BYTES_PER_CELL, _TOTALS_BYTES_PER_CELL = 40, 24
_ASSIGNER_BYTES_PER_THREAD = 600_000


def _block_rows(X: Any, block_bytes: int, row_bytes: int, most_rows: int) -> int:
    rows = min(most_rows, max(1, block_bytes // row_bytes))
    # Zarr and HDF5 decode whole chunks, so a block should not end inside one.
    chunks = getattr(X, "chunks", None)
    chunk = chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1
    return max(1, rows // chunk) * chunk if chunk <= 4 * rows else math.ceil(chunk / math.ceil(chunk / (4 * rows)))


class DiskSource(BlockSource):
    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        self.shape = tuple(X.shape)
        check_shape(self.shape, "X", X)
        (n, d), first_row = self.shape, as_matrix(X[0:1])
        self._X, self.names = X, column_names(X)
        self.dtype = np.dtype(np.float32 if first_row.dtype == np.float32 else np.float64)
        self._weights = as_sliceable_weights(sample_weight, n)
        self.is_weighted = self._weights is not None
        #: Whether the kernels read the file's own pages, so that holding on to a block takes no memory.
        self.is_mapped = file_behind(first_row) is not None and isinstance(X, np.ndarray)
        #: Mapped blocks that need not be opened again, by their first row.
        self.kept: dict[int, Block] = {}
        self._was_cached = False
        block_bytes = MAPPED_BLOCK_BYTES if self.is_mapped else READ_BLOCK_BYTES
        block_rows = _block_rows(X, block_bytes, d * first_row.itemsize, MemoryPlan.for_job(0).most_block_rows)
        self.starts = np.append(np.arange(0, n, block_rows), n)

    def _open(self, start: int, end: int) -> Block:
        rows, weights = self._X[start:end], self._weights[start:end] if self.is_weighted else None
        block = Block(rows, weights, start, self.names)
        if block.source.shape != (end - start, self.shape[1]):
            raise ValueError(f"X has shape {self.shape}, but X[{start}:{end}] has shape {block.source.shape}.")
        release(weights)
        if file_behind(block.source.X) is None:
            release(rows)
        return block

    def _read(self, b: int) -> Block:
        start, end = self.starts[b : b + 2].tolist()
        block = self.kept.get(start) or self._open(start, end)
        if self.is_mapped and not self._was_cached:
            X = block.source.X
            X[tuple(slice(None, None, 1 + _TOUCH_BYTES // max(1, abs(stride))) for stride in X.strides)].copy()
        return block

    def run(self, jobs: Mapping[int, Job]) -> Iterator[Any]:
        # If the last pass found all in the page cache, a reader would only get in the kernels' way.
        numbers, reads_before = list(jobs), disk_reads()
        followers = [None] * len(numbers) if self._was_cached else [*numbers[1:], None]
        with ThreadPoolExecutor(1, "fastkm-reader") as reader:
            coming = None
            for b, following in zip(numbers, followers, strict=True):
                block = self._read(b) if coming is None else coming.result()
                coming = None if following is None else reader.submit(self._read, following)
                result = jobs[b](block)
                release(block.source.X)
                del block
                yield result
        self._was_cached = self.is_mapped and disk_reads() == reads_before

    def stack(self, job: Job, row_shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        out = spillable_array((self.shape[0], *row_shape), dtype)
        for start, result in zip(self.starts[:-1].tolist(), self.run_on_all(job), strict=True):
            write_rows(out, start, result)
        return out

    def parts(self, array: np.ndarray) -> Iterator[np.ndarray]:
        """An array's rows block by block, each part released after its turn."""
        for part in np.split(array, self.starts[1:-1]):
            yield part
            release(part)

    def bind(self, space: Space, algorithm: str = "auto", memory: MemoryPlan = UNPLANNED) -> "DiskPoints":
        return DiskPoints(self, space, algorithm, MemoryPlan.for_job() if memory is UNPLANNED else memory)


class DiskPoints(BlockPoints):
    source: DiskSource

    def tracker(self, k: int) -> Tracker:
        source, (n, d) = self.source, self.source.shape
        fixed = source.n_blocks * (_ASSIGNER_BYTES_PER_CELL * k * d + _ASSIGNER_BYTES_PER_THREAD * thread_count())
        row_bytes = _LABEL_BYTES + _WEIGHT_BYTES * source.is_weighted
        objective = self.space.objective
        row_bytes += _FACTOR_BYTES * (objective.normalizes_rows or objective.missing == "ignore")
        row_bytes += 8 * (objective.embedded_width or 0)
        spare = (self.memory.free_bytes / 2 - fixed) / n - row_bytes
        if source.is_mapped and spare >= least_budget(d):
            return AssignerTracker(source, MemoryPlan(most_cache_bytes_per_row=spare))
        totals_bytes = source.n_blocks * slab_count(int(source.starts[1]), d, k) * _TOTALS_BYTES_PER_CELL * k * (d + 8)
        return TotalsTracker(source, keeps_totals=totals_bytes <= self.memory.free_bytes / 3)

    def map_blocks(self, job: BlockJob, labels: Any = None) -> Iterator[Any]:
        # Labels may be a memmap too, whose pages would otherwise add up in this process.
        parts = [None] * self.source.n_blocks if labels is None else self.source.parts(labels)
        return (result for _, result in zip(parts, super().map_blocks(job, labels), strict=True))

    def sizes(self, labels: np.ndarray, k: int) -> np.ndarray:
        return np.sum([cluster_sizes(part, k) for part in self.source.parts(labels)], axis=0)


class AssignerTracker:
    """Keeps an assigner for each block of a memmap, with the bounds and compact rows that `memory` allows."""

    def __init__(self, source: DiskSource, memory: MemoryPlan) -> None:
        self._source, self._memory = source, memory
        self._assigners: dict[int, Assigner] = {}

    def totals(self, step: Step, block: Block) -> Totals:
        if not step.serial:
            self._source.kept[block.rows.start] = block
            points = block.source.bind(block.points.space, block.points.algorithm, self._memory)
            self._assigners[block.rows.start] = points.assigner(len(step.centers))
        return self._assigners[block.rows.start].step(step.centers)

    def labels(self, step: Step) -> np.ndarray:
        out = spillable_array(self._source.shape[:1], np.int32)
        for start, assigner in self._assigners.items():
            write_rows(out, start, self._source.kept[start].points.final_labels(assigner.labels.copy()))
        return out


class TotalsTracker:
    """Scans every row. It keeps the labels, and if `keeps_totals`, each block's running totals."""

    def __init__(self, source: DiskSource, keeps_totals: bool) -> None:
        self._labels, self._keeps_totals = spillable_array(source.shape[:1], np.int32), keeps_totals
        self._kept: dict[int, Any] = {}

    def totals(self, step: Step, block: Block) -> Totals:
        start, before = block.rows.start, self._labels[block.rows] if step.serial else None
        labels, totals, kept = block.points.step_once(block.own(step.centers), before, self._kept.get(start))
        if self._keeps_totals:
            self._kept[start] = kept
        release(before)
        write_rows(self._labels, start, block.points.final_labels(labels))
        return totals

    def labels(self, step: Step) -> np.ndarray:
        return self._labels
