"""Sparse rows.

TF-IDF of 20 Newsgroups as scikit-learn's vectoriser gives it, with Euclidean distance, which is all
that the peers have. The same work is 15 Lloyd iterations from the same rows. sparsekmeans takes no
start, so its seeding is replaced for that. It runs its Lloyd variant, the faster one, on all cores.
scikit-learn needs minutes at k=500.
"""

import gzip
import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

from .. import contestants, machine, report
from ..arena import Arena, Result
from ..contestants import CONTESTANTS, Contestant, Fit, is_ours

CONTESTANTS["sparsekmeans"] = Contestant("sparsekmeans", "sparsekmeans", estimator="LloydKmeans")

ITERATIONS = 15
PATIENCE = 3.0
# Rows that share no term with any start are ties, which each library breaks by its own rounding.
DRIFT = 2e-3


def newsgroups(folder: Path) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    with gzip.open(folder / "text" / "20newsgroups.jsonl.gz", "rt", encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    return TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True).fit_transform(texts)


def fit(name: str, X: Any, k: int, start: Any) -> Fit:
    if name != "sparsekmeans":
        fixed = {} if start is None else {"init": start, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
        return contestants.fit(name, X, k, random_state=0, **fixed)
    fixed = {} if start is None else {"max_iter": ITERATIONS, "tol": 0}
    model = contestants.build(name, n_clusters=k, n_threads=machine.cores(), random_state=0, **fixed)
    if start is not None:
        from graphblas.io import from_scipy_sparse

        model._initialize_centroids = lambda _: from_scipy_sparse(start)
    labels = model.fit(X)
    return Fit(model.centroids, labels)


def rss(X: Any, result: Fit) -> float:
    centers = result.centers if isinstance(result.centers, np.ndarray) else result.centers.to_dense(fill_value=0)
    own = centers[np.repeat(result.labels, np.diff(X.indptr)), X.indices]
    return float(np.einsum("ij,ij->i", centers, centers)[result.labels].sum() + (X.data * (X.data - 2 * own)).sum())


def measure(name: str, X: Any, k: int, same_work: bool, repeat: int) -> tuple[Result, float | None]:
    """Runs in the contestant's process. Also returns the inertia that it claims."""

    def start(rows: Any, count: int) -> Any:
        chosen = rows[np.random.default_rng(0).choice(rows.shape[0], count, replace=False)]
        return None if not same_work else chosen if name == "sparsekmeans" else chosen.toarray()

    fit(name, X[:500], 4, start(X[:500], 4))
    centers = start(X, k)
    seconds: list[float] = []
    while not seconds or (len(seconds) < repeat and sum(seconds) < PATIENCE):
        began = time.perf_counter()
        result = fit(name, X, k, centers)
        seconds.append(time.perf_counter() - began)
    return Result(min(seconds), rss(X, result), result.n_iter), result.inertia


def run(arena: Arena) -> None:
    X = newsgroups(arena.options.data)
    print(f"{X.shape[0]:,} × {X.shape[1]:,}, {X.nnz:,} stored values.\n")
    results: dict[str, dict[str, Result]] = {}
    for k in 20, 500:
        for kind in "same", "default":
            case = f"{kind}{k}"
            if case not in (arena.options.only or [case]):
                continue
            row = results[case] = {}
            for name in arena.contestants("fastkm", "scikit-learn", "sparsekmeans"):
                row[name], claim = arena.call(name, measure, name, X, k, kind == "same", arena.options.repeat)
                if is_ours(name):
                    arena.check(math.isclose(claim, row[name].rss, rel_tol=1e-9), f"{case}: wrong inertia {claim}")
            values = [result.rss for result in row.values()]
            arena.check(kind != "same" or max(values) < min(values) * (1 + DRIFT), f"{case}: unequal work {row}")

    seconds = report.pluck(results, "seconds")
    report.speed_table("Time", seconds)
    report.rss_table(report.pluck(results, "rss"), "sparsekmeans")
    report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=3)
