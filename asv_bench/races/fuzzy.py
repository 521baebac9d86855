"""Fuzzy c-means.

The whole call for 20 iterations from the same start, against scikit-fuzzy. That starts from memberships, which are
made beforehand. Where centres collapse, fastkm's time includes its search for a lower m.
"""

import warnings
from collections.abc import Callable

import numpy as np

from .. import contestants, report
from ..arena import Arena
from ..cases import EMBEDDINGS, WORKLOADS, Case, start_rows

ITERATIONS = 20

contestants.CONTESTANTS["scikit-fuzzy"] = contestants.Contestant("scikit-fuzzy", "skfuzzy")


def first_rows(workload: str, n_rows: int, dtype: str) -> np.ndarray:
    case = (WORKLOADS | EMBEDDINGS)[workload]
    return case.make(*case.args)[:n_rows].astype(dtype)


CASES = [
    Case(f"{workload}-{dtype}", k, first_rows, (workload, n_rows, dtype))
    for workload, n_rows, k, dtype in [
        ("pixels", 100_000, 8, "float32"),
        ("table", 100_000, 10, "float64"),
        ("sift", 50_000, 16, "float64"),
        ("fashion10", 20_000, 10, "float32"),
        ("fashion10", 20_000, 10, "float64"),
    ]
]


def fit(name: str, X: np.ndarray, k: int, *, m: float) -> Callable[[], np.ndarray]:
    library, start = contestants.module(name), start_rows(X, k)
    if name == "scikit-fuzzy":
        memberships = library.cmeans_predict(X.T, start, m, error=0, maxiter=1)[0]
        return lambda: library.cmeans(X.T, k, m, error=0, maxiter=ITERATIONS, init=memberships)[0]
    warnings.filterwarnings("ignore", ".*collapsed")
    return lambda: library.FuzzyCMeans(k, m=m, init=start, max_iter=ITERATIONS, tol=0).fit(X).cluster_centers_


def run(arena: Arena) -> None:
    seconds = {}
    for case in arena.cases(CASES):
        for m in 2.0, 1.1:
            timings = {name: arena.time(name, case, fit, m=m) for name in arena.contestants("fastkm", "scikit-fuzzy")}
            centers, title = np.array([timing.result for timing in timings.values()]), f"{case.name}, m = {m}"
            arena.check(np.ptp(centers, axis=0).max() <= 1e-5 * np.ptp(centers), f"{title}: the centres differ")
            seconds[title] = {name: timing.seconds for name, timing in timings.items()}
    report.speed_table("Time", seconds)
    report.lead_verdict("fuzzy c-means", report.leads(seconds, "fastkm"), each=10)
