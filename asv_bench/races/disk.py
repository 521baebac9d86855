"""On disk.

An iteration on a memmap in the page cache, block by block, against the scan in memory (`algorithm="lloyd"`):
the mean of 25 iterations from the same rows.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from .. import report
from ..arena import Arena
from ..cases import Case, rows, start_rows
from .same_work import ITERATIONS


def iteration_times(case: Case) -> tuple[float, float, bool]:
    """Seconds in memory and on disk, and whether the labels agree."""
    from fastkm import kmeans
    from fastkm.data.disk import DiskSource

    X = rows(case)
    options = {"init": start_rows(X, case.k), "max_iter": ITERATIONS, "tol": 0}

    def timed(data: object, algorithm: str) -> tuple[float, np.ndarray]:
        ticks: list[float] = []
        model = kmeans(
            data, case.k, algorithm=algorithm, callback=lambda _: ticks.append(time.perf_counter()), **options
        )
        return float(np.diff(ticks).mean()), model.labels

    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "X.npy"), X)
        # A file that fits would be read as any array is, so name the source of one that does not.
        on_disk, labels = timed(DiskSource(np.load(Path(folder, "X.npy"), mmap_mode="r")), "auto")
    in_memory, expected = timed(X, "lloyd")
    return in_memory, on_disk, bool((labels == expected).all())


def run(arena: Arena) -> None:
    lines, ratios = [], []
    for case in arena.cases():
        in_memory, on_disk, agree = arena.call("fastkm", iteration_times, case)
        arena.check(agree, f"{case.name}: the labels on disk are not those in memory")
        ratios.append(on_disk / in_memory)
        lines.append([case.name, report.duration(in_memory), report.duration(on_disk), report.times(ratios[-1])])
    report.table(["Workload", "Scan in memory", "On disk", "Ratio"], lines)
    report.limit_verdict("an iteration on disk against the scan", ratios, 1.5, report.times)
