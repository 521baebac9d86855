"""Feature weights.

Time per iteration over 10 iterations, whole call included. The unweighted fit runs on columns
multiplied by √w beforehand, so that both follow the same path.
"""

import math
from collections.abc import Callable

import numpy as np

from .. import contestants, jobs, report
from ..arena import Arena
from ..cases import start_rows
from ..contestants import Fit

ITERATIONS = 10


def weighted_fit(name: str, X: np.ndarray, k: int, *, in_advance: bool) -> Callable[[], Fit]:
    weights = np.linspace(0.5, 1.5, X.shape[1])
    if not in_advance:
        return jobs.fixed_fit(name, X, k, max_iter=ITERATIONS, feature_weights=weights)
    roots = np.sqrt(weights).astype(X.dtype)
    scaled, start = X * roots, start_rows(X, k) * roots
    return lambda: contestants.fit(name, scaled, k, init=start, n_init=1, max_iter=ITERATIONS, tol=0)


def run(arena: Arena) -> None:
    lines, costs = [], []
    for case in arena.cases():
        for name in arena.contestants("fastkm", "fastkm-lloyd"):
            runs = [arena.time(name, case, weighted_fit, in_advance=flag) for flag in (True, False)]
            inertias = [fit.inertia for _, fit in runs]
            arena.check(math.isclose(*inertias, rel_tol=1e-3), f"{name} on {case.name}: RSS {inertias}")
            plain, weighted = (seconds / fit.n_iter for seconds, fit in runs)
            costs.append(weighted / plain - 1)
            lines.append([case.name, name, *map(report.duration, (plain, weighted)), f"{costs[-1]:+.1%}"])
    report.table(["Workload", "Contestant", "Unweighted", "Weighted", "Cost"], lines)
    report.limit_verdict("cost of weights", costs, 0.1, "{:+.1%}".format)
