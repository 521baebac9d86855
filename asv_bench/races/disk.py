"""On disk.

An iteration on a memmap in the page cache, when the fit is told that a quarter of the file's size is free, against
the scan in memory (`algorithm="lloyd"`): the mean of 25 iterations from the same rows. In memory the scan reads a
compact copy of the rows, so it is also timed with no room for one. The last two shapes are of the hardest kind.
"""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from .. import report
from ..arena import Arena
from ..cases import WORKLOADS, Case, rows, start_rows
from .same_work import ITERATIONS
from .width import skewed

NARROW = Case("900,000 × 27", 13, skewed, (900_000, 27)), Case("3,000,000 × 9", 5, skewed, (3_000_000, 9))
ROUNDS = 3


def iteration_times(case: Case) -> tuple[list[float], bool]:
    """Seconds in memory, in memory without a copy, and on disk; and whether the labels agree."""
    from fastkm import kmeans
    from fastkm.backends.blocks.disk import DiskSource

    X, found = rows(case), []
    options = {"init": start_rows(X, case.k), "max_iter": ITERATIONS, "tol": 0}

    def timed(data: Any, algorithm: str) -> float:
        ticks: list[float] = []
        model = kmeans(
            data, case.k, algorithm=algorithm, callback=lambda _: ticks.append(time.perf_counter()), **options
        )
        found.append(np.array(model.labels))
        return float(np.diff(ticks).mean())

    def without_copy() -> float:
        with patch("fastkm.core.memory.MemoryPlan.cache_bytes", lambda *_: 0):
            return timed(X, "lloyd")

    def on_disk(path: Path) -> float:
        with patch("fastkm.core.memory.free_bytes", lambda: X.nbytes // 4):
            return timed(DiskSource(np.load(path, mmap_mode="r")), "auto")  # Or a small file would count as an array.

    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        seconds = np.min([(timed(X, "lloyd"), without_copy(), on_disk(path)) for _ in range(ROUNDS)], axis=0)
    return seconds.tolist(), all((labels == found[0]).all() for labels in found)


def run(arena: Arena) -> None:
    lines, ratios = [], []
    for case in arena.cases([*WORKLOADS.values(), *NARROW]):
        seconds, agree = arena.call("fastkm", iteration_times, case)
        arena.check(agree, f"{case.name}: the labels on disk are not those in memory")
        both = [seconds[2] / in_memory for in_memory in seconds[:2]]
        ratios.append(both[0])
        lines.append([case.name, *map(report.duration, seconds), *map(report.times, both)])
    report.table(["Workload", "Scan in memory", "Without a copy", "On disk", "Ratio", "Ratio without a copy"], lines)
    report.limit_verdict("an iteration on disk against the scan", ratios, 1.5, report.times)
