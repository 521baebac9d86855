"""Predict and transform.

Every library holds the same centres. `transform` gets as many rows as keep its result within 256 MB.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .. import contestants, report
from ..arena import Arena
from ..cases import IRIS, Case, rows, start_rows
from ..contestants import Fit, is_ours

CALLS = 1000


def fitted(name: str, X: np.ndarray, k: int) -> Any:
    # Fitting the centres to themselves leaves them in place. intelex needs more rows than centres.
    centers = start_rows(X, k)
    model = contestants.build(name, n_clusters=k, init=centers, n_init=1, max_iter=1)
    return model.fit(np.repeat(centers, 2, axis=0))


def predict(name: str, X: np.ndarray, k: int) -> Callable[[], Fit]:
    model = fitted(name, X, k)
    return lambda: Fit(model.cluster_centers_, model.predict(X))


def transform(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    model, head = fitted(name, X, k), X[: 2**28 // (k * X.itemsize)]
    return lambda: model.transform(head)[:100]


def one_row(name: str, X: np.ndarray, k: int) -> Callable[[], list[np.ndarray]]:
    model, row = fitted(name, X, k), X[:1]
    return lambda: [model.predict(row) for _ in range(CALLS)]


def time_predict(arena: Arena, name: str, case: Case) -> float:
    seconds, fit = arena.time(name, case, predict)
    if is_ours(name):
        arena.check_labels(name, case, fit)
    return seconds


def time_transform(arena: Arena, name: str, case: Case) -> float:
    seconds, distances = arena.time(name, case, transform)
    if is_ours(name):
        exact = cdist(rows(case)[: len(distances)], start_rows(rows(case), case.k))
        close = np.allclose(distances, exact, rtol=1e-3, atol=1e-3 * exact.mean())
        arena.check(close, f"{name} on {case.name}: transform is off")
    return seconds


def time_one_row(arena: Arena, name: str, case: Case) -> float:
    return arena.time(name, case, one_row).seconds / CALLS


def run(arena: Arena) -> None:
    names = arena.contestants("fastkm", "scikit-learn", "intelex")
    for title, timer, cases, peers, target in (
        ("predict", time_predict, arena.cases(), ["scikit-learn"], {"each": 2.5, "mean": 4}),
        ("transform", time_transform, arena.cases(), None, {"mean": 1.5}),
        ("predict, one row", time_one_row, [IRIS], ["scikit-learn"], {"each": 2}),
    ):
        seconds = {case.name: {name: timer(arena, name, case) for name in names} for case in cases}
        report.speed_table(title, seconds, peers)
        report.lead_verdict(title, report.leads(seconds, "fastkm", peers), **target)
