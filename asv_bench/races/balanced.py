"""Size limits.

Equal sizes on 20,000 rows against k-means-constrained with `n_init=1`, and on 200,000 wide rows against FAISS's
balanced e-means, whose sizes are only near equal. The RSS is that of each library's labels about their means.
Then fastkm on a million rows, against its own free fit and against a tenth of the rows.
"""

from collections.abc import Callable

import numpy as np

from .. import contestants, jobs, report
from ..arena import Arena
from ..cases import EMBEDDINGS, WORKLOADS, Case, rows
from ..contestants import CONTESTANTS, Contestant

CONTESTANTS["constrained"] = Contestant("k-means-constrained", "k_means_constrained", estimator="KMeansConstrained")
CONTESTANTS["e-means-balanced"] = Contestant("faiss-cpu", "faiss.contrib.e_means", estimator="NumpyEmeansBalanced")


def some_rows(case: Case, n: int) -> np.ndarray:
    X = rows(case)
    return X[np.sort(np.random.default_rng(1).choice(len(X), n, replace=False))]


def cut(name: str, n: int, k: int) -> Case:
    return Case(f"{name}-{n}", k, some_rows, ((WORKLOADS | EMBEDDINGS)[name], n))


SMALL = cut("cities", 20_000, 32), cut("table", 20_000, 16), cut("pixels", 20_000, 25)
WIDE = cut("sift", 200_000, 320), cut("states", 200_000, 200), cut("patches", 200_000, 250)
LONG = cut("table", 100_000, 100), cut("table", 1_000_000, 100)


def equal_sizes(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    if name == "constrained":
        size = len(X) // k
        return lambda: contestants.build(name, k, size_min=size, size_max=size, n_init=1, random_state=0).fit(X).labels_
    if name == "e-means-balanced":
        return lambda: contestants.build(name, X.shape[1], k).train(X)[1]
    return lambda: contestants.module(name).BalancedKMeans(k, random_state=0).fit(X).labels_


def scatter(X: np.ndarray, labels: np.ndarray) -> float:
    return sum(
        float(len(part) * part.var(axis=0, dtype=np.float64).sum()) for part in (X[labels == c] for c in set(labels))
    )


def run(arena: Arena) -> None:
    chosen = arena.cases([*SMALL, *WIDE, *LONG])
    for cases, peer, lead, excess in (SMALL, "constrained", 50, 0), (WIDE, "e-means-balanced", 2, 2e-3):
        seconds: report.Grid = {}
        rss: report.Grid = {}
        for case in (case for case in cases if case in chosen):
            for name in arena.contestants("fastkm", peer):
                time, labels = arena.time(name, case, equal_sizes, repeat=3 if name == "fastkm" else 1)
                arena.check(name == peer or np.ptp(np.bincount(labels)) <= 1, f"{case.name}: unequal sizes")
                seconds.setdefault(case.name, {})[name] = time
                rss.setdefault(case.name, {})[name] = scatter(rows(case), labels)
        report.speed_table(f"Against {peer}", seconds)
        report.rss_table(rss, peer)
        report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=lead)
        report.rss_verdict(rss, "fastkm", peer, excess)
    if all(case in chosen for case in LONG):
        tenth, whole = (arena.time("fastkm", case, equal_sizes, repeat=2).seconds for case in LONG)
        free = arena.fit("fastkm", LONG[1], jobs.default_fit).seconds
        report.table(["A tenth", "A million rows", "Free fit"], [list(map(report.duration, (tenth, whole, free)))])
        report.limit_verdict("over the free fit", [whole / free], 10, report.times)
        report.limit_verdict("over a tenth of the rows", [whole / tenth], 15, report.times)
