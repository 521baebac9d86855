"""Silhouette.

The exact mean silhouette of 50,000 × 32 rows in 10 clusters.
"""

from collections.abc import Callable
from importlib import import_module

import numpy as np

from .. import report, workloads
from ..arena import Arena
from ..cases import Case, start_rows

CASES = [Case(dtype, 10, workloads.blobs, (50_000, 32, 10, dtype)) for dtype in ("float64", "float32")]
FUNCTIONS = {"fastkm": ("fastkm.metrics", "silhouette"), "scikit-learn": ("sklearn.metrics", "silhouette_score")}


def score(name: str, X: np.ndarray, k: int) -> Callable[[], float]:
    labels = np.argmin([np.square(X - row).sum(axis=1) for row in start_rows(X, k)], axis=0)
    module, function = FUNCTIONS[name]
    return lambda: getattr(import_module(module), function)(X, labels)


def run(arena: Arena) -> None:
    seconds = {}
    for case in arena.cases(CASES):
        timings = {name: arena.time(name, case, score) for name in arena.contestants(*FUNCTIONS)}
        values = [timing.result for timing in timings.values()]
        arena.check(np.ptp(values) < 1e-6, f"{case.name}: the silhouettes differ: {values}")
        seconds[case.name] = {name: timing.seconds for name, timing in timings.items()}
    report.speed_table("Time", seconds)
    report.lead_verdict("silhouette", report.leads(seconds, "fastkm"), each=5)
