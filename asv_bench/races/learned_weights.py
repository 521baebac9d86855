"""Learned feature weights.

The whole fit with `feature_weights="learned"`, against the default fit of the same rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .. import contestants, report
from ..arena import Arena
from ..cases import IRIS, WORKLOADS, Case
from ..contestants import Fit


def noisy_iris() -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.hstack([IRIS.make(*IRIS.args), rng.normal(size=(150, 20)), rng.random((150, 20))])


CASES = [
    IRIS,
    Case("noisy-iris", 3, noisy_iris),
    *(WORKLOADS[name] for name in ("pixels", "table", "patches", "fashion10")),
]


def fit(name: str, X: np.ndarray, k: int, *, weights: str | None) -> Callable[[], Fit]:
    return partial(contestants.fit, name, X, k, feature_weights=weights, random_state=0)


def run(arena: Arena) -> None:
    lines, costs = [], []
    for case in arena.cases(CASES):
        default, learned = (arena.time("fastkm", case, fit, weights=weights).seconds for weights in (None, "learned"))
        costs.append(learned / default)
        lines.append([case.name, report.duration(default), report.duration(learned), report.times(costs[-1])])
    report.table(["Workload", "Default", "Learned", "Cost"], lines)
    report.limit_verdict("cost of learned weights", costs, 5, report.times)
