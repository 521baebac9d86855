"""Growth.

The mean of iterations 2 to 11, in the best of three fits, on uniform noise and on ten times as many rows.
The smaller is large enough that its float32 copy does not stay in the cache either.
"""

import time
from dataclasses import replace

import numpy as np

from .. import report, workloads
from ..arena import Arena
from ..cases import Case, rows, start_rows

CASES = [
    Case("d4", 64, workloads.noise, (4_000_000, 4, "float64")),
    Case("d16", 8, workloads.noise, (1_000_000, 16, "float64")),
    Case("d128", 256, workloads.noise, (125_000, 128, "float32")),
]


def iteration_time(case: Case) -> float:
    from fastkm import kmeans

    X, best = rows(case), np.inf
    options = {"init": start_rows(X, case.k), "max_iter": 11, "tol": 0}
    for _ in range(3):
        ticks: list[float] = []
        kmeans(X, case.k, callback=lambda _, ticks=ticks: ticks.append(time.perf_counter()), **options)
        best = min(best, float(np.diff(ticks).mean()))
    return best


def run(arena: Arena) -> None:
    lines, ratios = [], []
    for case in arena.cases(CASES):
        n, d, dtype = case.args
        for name in arena.contestants("fastkm"):
            small = arena.call(name, iteration_time, case)
            large = arena.call(name, iteration_time, replace(case, args=(10 * n, d, dtype)))
            ratios.append(large / small)
            shape = f"{n:,} × {d}, {dtype}, k={case.k}"
            lines.append([shape, *map(report.duration, (small, large)), report.times(ratios[-1])])
    report.table(["Shape", "n rows", "10 n rows", "Ratio"], lines)
    report.limit_verdict("ratio", ratios, 11, report.times)
