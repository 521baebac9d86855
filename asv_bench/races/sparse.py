"""Sparse rows.

`shapes` are drawn at random: rows of three values, one-hot or of unit length, which are tied between
many seeds, and longer rows in about ten clusters. They have from 30 to a million columns.

`text` is TF-IDF of 20 Newsgroups as scikit-learn's vectoriser gives it, with Euclidean distance, which is all
that the peers have. The same work is 15 Lloyd iterations from the same rows. sparsekmeans takes no
start, so its seeding is replaced for that. It runs its Lloyd variant, the faster one, on all cores.
scikit-learn needs minutes at k=500.
"""

import gzip
import itertools
import json
import math
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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


class Shape(NamedTuple):
    """Each of a row's values lies in a range of columns of its own, whose first columns are the most common."""

    kind: str
    n: int
    d: int
    per_row: int
    k: int
    dtype: str
    seed: int

    def __str__(self) -> str:
        return f"{self.kind} {self.dtype}, {self.n:,} × {self.d:,}, {self.per_row} a row, k={self.k}"

    def matrix(self) -> Any:
        rng, size, levels = np.random.default_rng(self.seed), (self.n, self.per_row), self.d // self.per_row
        columns = np.arange(self.per_row) * levels + (rng.random(size) ** 2 * levels).astype(int)
        values = np.ones(size) if self.kind == "one-hot" else rng.random(size)
        if self.kind == "unit":
            values /= np.linalg.norm(values, axis=1, keepdims=True)
        starts = np.arange(self.n + 1, dtype=np.int32) * self.per_row
        return sparse.csr_array(
            (values.astype(self.dtype).ravel(), columns.astype(np.int32).ravel(), starts), (self.n, self.d)
        )


def draw_shapes(seed: int) -> list[Shape]:
    """For each kind and dtype, one shape in each third of the range of widths, on a logarithmic scale."""
    rng, shapes = np.random.default_rng(seed), []
    for kind, dtype, third in itertools.product(("one-hot", "unit", "few"), ("float32", "float64"), range(3)):
        d = int(30 * (1e6 / 30) ** ((third + rng.random()) / 3))
        per_row = min(int(5 * 12 ** rng.random()), d // 4) if kind == "few" else 3
        k = int(rng.integers(8, 13) if kind == "few" else min(8 * 8 ** rng.random(), 1e7 / d))
        n = int(rng.uniform(1e6, 3e6) / (per_row + 3))
        shapes.append(Shape(kind, n, d, per_row, k, dtype, int(rng.integers(2**31))))
    return shapes


def measure_shape(name: str, shape: Shape, max_iter: int, repeat: int) -> tuple[Result, dict[str, float]]:
    """Runs in the contestant's process. Returns the fit, and the seconds of `predict` on all rows and on a few."""
    X = shape.matrix()
    start = X[np.random.default_rng(0).choice(shape.n, shape.k, replace=False)].toarray()
    model = contestants.build(name, n_clusters=shape.k, init=start, n_init=1, max_iter=max_iter, tol=0)
    result = Result(least_seconds(partial(model.fit, X), repeat, 0.5), model.inertia_, model.n_iter_)
    batches = {"all rows": X, "1 row": X[:1], "128 rows": X[:128]}
    return result, {size: least_seconds(partial(model.predict, rows), 5, 0.1) for size, rows in batches.items()}


def least_seconds(call: Callable[[], Any], repeat: int, patience: float) -> float:
    """The best of at least two calls, since the first may load or compile code."""
    seconds = timeit.repeat(call, number=1, repeat=2)
    while len(seconds) < repeat and sum(seconds) < patience:
        seconds.append(timeit.timeit(call, number=1))
    return min(seconds)


def add_arguments(group: Any) -> None:
    group.add_argument("--sparse-seed", type=int, default=0, help="draws the shapes of the case `shapes`")


def run(arena: Arena) -> None:
    only = arena.options.only or ["shapes", "text"]
    if "shapes" in only:
        race_shapes(arena)
    if set(only) != {"shapes"}:
        race_text(arena)


def race_shapes(arena: Arena) -> None:
    grids: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for shape in draw_shapes(arena.options.sparse_seed):
        measured: dict[str, Any] = {}
        names, n_iter = arena.contestants("fastkm", "scikit-learn"), ITERATIONS
        for name in names + names:  # Ties can end one run sooner. The other then runs again, for as long.
            if name not in measured or measured[name][0].n_iter > n_iter:
                measured[name] = arena.call(name, measure_shape, name, shape, n_iter, arena.options.repeat)
                n_iter = measured[name][0].n_iter
        for name, (result, predictions) in measured.items():
            grids["Same work"][f"{shape}, {n_iter} iterations"][name] = result.seconds
            for size, seconds in predictions.items():
                grids[f"predict, {size}"][str(shape)][name] = seconds
    for title, seconds in grids.items():
        report.speed_table(title, seconds)
        report.lead_verdict("fastkm", report.leads(seconds, "fastkm"), each=3 if title == "Same work" else 2)


def race_text(arena: Arena) -> None:
    X = newsgroups(arena.options.data)
    print(f"{X.shape[0]:,} × {X.shape[1]:,}, {X.nnz:,} stored values.\n")
    results: dict[str, dict[str, Result]] = {}
    for k in 10, 20, 500:
        for kind in "same", "default":
            case = f"{kind}{k}"
            if not {case, "text"} & set(arena.options.only or [case]):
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
