"""Missing cells.

The default call on a table in which a fifth of the rows lack cells, against the same call on the complete table.
Each of those rows lacks a tenth of its cells, and at least one. The rows come from a mixture of k Gaussians,
or for "noise" from a single one, on which a fit takes many iterations.
"""

import time
from typing import NamedTuple

import numpy as np

from .. import report
from ..arena import Arena

LIMIT = 2.5


class Shape(NamedTuple):
    n: int
    d: int
    k: int
    dtype: str
    has_clusters: bool = True

    def __str__(self) -> str:
        return f"{self.n:,} × {self.d}, k={self.k:,}, {self.dtype}" + ", noise" * (not self.has_clusters)

    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        rng, (n, d, k, dtype, has_clusters) = np.random.default_rng(self[:3]), self
        X = rng.standard_normal((n, d), dtype)
        if has_clusters:
            X += (rng.standard_normal((k, d), dtype) * 2 * k ** (1 / d))[rng.integers(k, size=n)]
        gappy, rows = X.copy(), np.flatnonzero(rng.random(n) < 0.2)
        gappy[rows[:, None], rng.integers(d, size=(len(rows), max(1, d // 10)))] = np.nan
        return X, gappy


SHAPES = [
    Shape(5_000, 8, 5, "float64"),
    Shape(1_000_000, 3, 8, "float64"),
    Shape(500_000, 2, 256, "float64"),
    Shape(500_000, 12, 10, "float64"),
    Shape(200_000, 16, 200, "float64"),
    Shape(200_000, 100, 10, "float32"),
    Shape(100_000, 128, 1024, "float32"),
    Shape(300_000, 2, 1000, "float64", has_clusters=False),
    Shape(200_000, 20, 20, "float64", has_clusters=False),
    Shape(50_000, 200, 40, "float32", has_clusters=False),
]


def seconds(shape: Shape, n_seeds: int = 3) -> list[float]:
    """The mean time over some seeds, of the complete table and of that with gaps."""
    import fastkm

    means = []
    for X, missing in zip(shape.tables(), ("error", "ignore"), strict=True):
        times = []
        for seed in range(1 + n_seeds):  # The first call may compile.
            start = time.perf_counter()
            fastkm.kmeans(X, shape.k, missing=missing, random_state=seed)
            times.append(time.perf_counter() - start)
        means.append(float(np.mean(times[1:])))
    return means


def run(arena: Arena) -> None:
    pairs = [arena.call("fastkm", seconds, shape) for shape in SHAPES]
    ratios = [gappy / complete for complete, gappy in pairs]
    lines = zip(SHAPES, pairs, ratios, strict=True)
    report.table(
        ["Shape", "Complete", "With gaps", "Ratio"],
        [[shape, *map(report.duration, pair), report.times(ratio)] for shape, pair, ratio in lines],
    )
    report.limit_verdict("time with gaps over that without", ratios, LIMIT, report.times)
