"""Rows in a Dask collection. Jobs run where the blocks are, on whichever scheduler Dask would use."""

import functools
import operator
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from fastkm.backends.base import BlockJob, cluster_sizes
from fastkm.backends.totals import Totals
from fastkm.core.lazy import lazy
from fastkm.core.memory import UNPLANNED, MemoryPlan
from fastkm.core.validation import column_names
from fastkm.objectives.space import Space

from .assigner import Step
from .dask_arrays import as_chunks
from .points import BlockPoints, BlockSource, Job
from .resident import ResidentBlock

# Results that together outweigh this are merged on the workers, a few at a time.
GATHERED_BYTES = 1 << 25
_FAN_IN = 8


def _new_name(stem: str) -> str:
    return f"fastkm-{stem}-{uuid.uuid4().hex}"


# Bad input is a task's result and not its failure, so that the earliest block's error is the one raised.
def _load(*arguments: Any) -> ResidentBlock | ValueError:
    try:
        return ResidentBlock(*arguments)
    except ValueError as error:
        return error


def _attempt(job: Job, block: ResidentBlock | ValueError) -> Any:
    try:
        return _do(job, block)
    except ValueError as error:
        return error


def _attempt_each(jobs: list[Job], *blocks: ResidentBlock | ValueError) -> list[Any]:
    return list(map(_attempt, jobs, blocks))


def _merge(merge: Callable, *results: Any) -> Any:
    errors = (result for result in results if isinstance(result, ValueError))
    return next(errors, None) or functools.reduce(merge, results)


def _do(job: Job, block: ResidentBlock | ValueError) -> Any:
    return _unless_error(block).do(job)


def _with_labels(job: BlockJob, step: Step, block: ResidentBlock) -> Any:
    return job(block.points, block.rows.start, block.labels_at(step))


def _unless_error(result: Any) -> Any:
    if isinstance(result, ValueError):
        raise result
    return result


class DaskSource(BlockSource):
    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        rows, weights = as_chunks(X, sample_weight)
        self.names, self._rows = column_names(X), rows
        self.shape, self.is_weighted = rows.shape, weights is not None
        self.dtype = np.dtype(np.float32 if rows.dtype == np.float32 else np.float64)
        self._chunk_numbers = np.flatnonzero(rows.chunks[0]).tolist()
        self.starts = np.unique(np.cumsum((0, *rows.chunks[0])))
        self._name = _new_name("block")
        self._keys = [(self._name, b) for b in range(self.n_blocks)]
        layer = {
            key: Task(
                key,
                _load,
                TaskRef((rows.name, chunk, 0)),
                None if weights is None else TaskRef((weights.name, b)),
                int(self.starts[b]),
                self.names,
            )
            for b, (key, chunk) in enumerate(zip(self._keys, self._chunk_numbers, strict=True))
        }
        inputs = [rows] if weights is None else [rows, weights]
        self._graph = HighLevelGraph.from_collections(self._name, layer, inputs)
        self._get = get_scheduler(collections=[rows])
        self._client: Any = getattr(self._get, "__self__", None)  # A client's scheduler is its method `get`.

    @lazy
    def _loaded(self) -> dict:
        """The graph that passes start from. It holds the blocks, unless they would crowd this process."""
        blocks = da.Array(self._graph, self._name, ((1,) * self.n_blocks,), object)
        n, row_bytes = self.shape[0], self.shape[1] * self._rows.itemsize
        if self._client is not None or MemoryPlan.for_job(n * row_bytes).holds_rows(n, row_bytes):
            return dict(blocks.persist().dask)
        return dict(dask.optimize(blocks)[0].dask)

    def _bundles(self, numbers: list[int]) -> list[list[int]]:
        """The blocks that one task does: a share of those on one worker, since a task costs a millisecond."""
        if self._client is None:
            return [[b] for b in numbers]
        holders, on_worker = self._client.who_has([self._loaded[self._keys[b]] for b in numbers]), defaultdict(list)
        for b in numbers:
            on_worker[min(holders.get(self._keys[b], ()), default=None)].append(b)
        bundles = []
        for worker, held in on_worker.items():
            count = min(len(held), self._threads_of.get(worker, len(held)))
            bundles += [held[first::count] for first in range(count)]
        return bundles

    @lazy
    def _threads_of(self) -> dict[str | None, int]:
        return self._client.nthreads()

    def run(self, jobs: Mapping[int, Job]) -> Iterator[Any]:
        name, bundles, tasks = _new_name("pass"), self._bundles(list(jobs)), {}
        for bundle in bundles:
            key, blocks = (name, bundle[0]), (TaskRef(self._keys[b]) for b in bundle)
            tasks[key] = Task(key, partial(_attempt_each, [jobs[b] for b in bundle]), *blocks)
        results = dict(zip(chain(*bundles), chain(*self._get(self._loaded | tasks, list(tasks))), strict=True))
        yield from (_unless_error(results[b]) for b in jobs)

    def fold(self, job: Job, merge: Callable[[Any, Any], Any], result_bytes: int = 0) -> Any:
        if self.n_blocks * result_bytes <= GATHERED_BYTES:
            return super().fold(job, merge)
        name = _new_name("pass")
        tasks = {(name, b): Task((name, b), _attempt, job, TaskRef(key)) for b, key in enumerate(self._keys)}
        keys = list(tasks)
        while len(keys) > _FAN_IN:
            name = _new_name("merge")
            groups = {(name, first): keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)}
            tasks |= {key: Task(key, _merge, merge, *map(TaskRef, group)) for key, group in groups.items()}
            keys = list(groups)
        return _unless_error(_merge(merge, *self._get(self._loaded | tasks, keys)))

    def stack(self, job: Job, row_shape: tuple[int, ...], dtype: Any) -> da.Array:
        """Lazy, and in the chunks of X. It starts from X, so it holds no memory on the workers."""
        name, blocks = _new_name("rows"), dict(zip(self._chunk_numbers, self._keys, strict=True))
        layer = {}
        for chunk in range(self._rows.numblocks[0]):
            key = (name, chunk, *[0] * len(row_shape))
            call = (_do, job, TaskRef(blocks[chunk])) if chunk in blocks else (np.empty, (0, *row_shape), dtype)
            layer[key] = Task(key, *call)
        graph = HighLevelGraph.from_collections(name, layer, [Delayed(self._keys[0], self._graph, layer=self._name)])
        return da.Array(graph, name, (self._rows.chunks[0], *((size,) for size in row_shape)), dtype)

    def bind(self, space: Space, algorithm: str = "auto", memory: MemoryPlan = UNPLANNED) -> "DaskPoints":
        return DaskPoints(self, space, algorithm, memory)


class DaskPoints(BlockPoints):
    """It is its own tracker, because all that is remembered of a run lies in the blocks."""

    def __init__(self, source: DaskSource, space: Space, algorithm: str, memory: MemoryPlan) -> None:
        super().__init__(source, space, algorithm, memory)
        self._step_behind: dict[str, Step] = {}

    def tracker(self, k: int) -> "DaskPoints":
        return self

    @staticmethod
    def totals(step: Step, block: ResidentBlock) -> Totals:
        return block.totals_at(step)

    def labels(self, step: Step) -> da.Array:
        labels = self.nearest(step.centers)
        self._step_behind[labels.name] = step
        return labels

    def map_blocks(self, job: BlockJob, labels: Any = None) -> Iterable[Any]:
        if not isinstance(labels, da.Array):
            return super().map_blocks(job, labels)
        return self.source.run_on_all(self.bound(_with_labels, job, self._step_behind[labels.name]))

    def sizes(self, labels: da.Array, k: int) -> np.ndarray:
        if not isinstance(labels, da.Array):
            return cluster_sizes(labels, k)
        if labels.name not in self._step_behind:
            return cluster_sizes(labels, k).compute()
        return np.array(self.fold(partial(ResidentBlock.sizes_at, step=self._step_behind[labels.name]), operator.add))
