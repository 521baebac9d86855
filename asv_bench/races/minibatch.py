"""Mini-batch.

`MiniBatchKMeans` with its defaults: `fit`, and `partial_fit` on up to 100 shuffled batches of 1,024 rows.
Times and RSS are means over the seeds, of which there are at most 3.
"""

from collections.abc import Callable
from statistics import fmean

import numpy as np

from .. import contestants, jobs, report, verify
from ..arena import Arena
from ..cases import rows
from ..contestants import CONTESTANTS, Contestant

OURS, PEER = "fastkm-minibatch", "scikit-learn-minibatch"
CONTESTANTS[OURS] = Contestant("fastkm", "fastkm", estimator="MiniBatchKMeans")
CONTESTANTS[PEER] = Contestant("scikit-learn", "sklearn.cluster", estimator="MiniBatchKMeans")

BATCH_ROWS, MOST_BATCHES = 1024, 100


def whole(name: str, X: np.ndarray, k: int, random_state: int) -> Callable[[], contestants.Fit]:
    """Defined here, so that a contestant's process imports this module and learns the contestants."""
    return jobs.default_fit(name, X, k, random_state)


def stream(name: str, X: np.ndarray, k: int, random_state: int) -> Callable[[], np.ndarray]:
    order = np.random.default_rng(random_state).permutation(len(X))[: BATCH_ROWS * MOST_BATCHES]
    batches = np.array_split(X[order], max(1, len(order) // BATCH_ROWS))

    def call() -> np.ndarray:
        model = contestants.build(name, k, random_state=random_state)
        for batch in batches:
            model.partial_fit(batch)
        return model.cluster_centers_

    return call


def run(arena: Arena) -> None:
    seeds, names = range(min(3, arena.options.seeds)), arena.contestants(OURS, PEER)

    def fit(name: str, case: jobs.Case, seed: int) -> tuple[float, float]:
        return arena.fit(name, case, whole, repeat=1, random_state=seed)[:2]

    def partial_fit(name: str, case: jobs.Case, seed: int) -> tuple[float, float]:
        seconds, centers = arena.time(name, case, stream, repeat=1, random_state=seed)
        return seconds, verify.cost(rows(case), centers)

    for method in fit, partial_fit:
        seconds, rss = {}, {}
        for case in arena.cases():
            seconds[case.name], rss[case.name] = {}, {}
            for name in names:
                results = [method(name, case, seed) for seed in seeds]
                seconds[case.name][name], rss[case.name][name] = map(fmean, zip(*results, strict=True))
        report.speed_table(f"`{method.__name__}`", seconds)
        report.rss_table(rss, PEER)
        if method is fit:
            report.lead_verdict(OURS, report.leads(seconds, OURS), each=3)
        report.rss_verdict(rss, OURS, PEER, 0)
