"""Small batches, and the nearest few centres.

The shapes are drawn from `--shape-seed`: 5 to 1,000 features, 8 to 16,384 centres, and either dtype. Rows and centres
come from one mixture of Gaussians. `predict` gets 1 to 128 rows. "held" is `KMeans.predict` while the caller keeps a
reference to the centres, which are then compared with their copy at each call. `nearest` gets float32 rows and m = 8.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .. import report
from ..arena import Arena

M = 8
SECONDS = 0.08
# Of the rows of `nearest`: their products with the centres, and their number.
PRODUCTS, MOST_ROWS = 3e9, 50_000


class Shape(NamedTuple):
    n: int
    d: int
    k: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.n:,} × {self.d}, k={self.k:,}, {self.dtype}"

    def rows_and_centers(self) -> tuple[np.ndarray, np.ndarray]:
        rng, count = np.random.default_rng(self[:3]), self.n + self.k
        values = rng.standard_normal((count, self.d), np.float32)
        values += rng.standard_normal((32, self.d), np.float32)[rng.integers(32, size=count)]
        return values[: self.n].astype(self.dtype), values[self.n :].astype(self.dtype)


def add_arguments(parser: Any) -> None:
    parser.add_argument("--shape-seed", type=int, default=0, metavar="N", help="draws the shapes (default: 0)")
    parser.add_argument("--shapes", type=int, default=16, metavar="N", help="shapes in each table (default: 16)")


def draw_shapes(rng: np.random.Generator, count: int) -> list[Shape]:
    """A Latin hypercube on a logarithmic scale, so that a few shapes cover each range."""
    ranges = (1, 128), (5, 1000), (8, 16_384)
    sizes = [low * (high / low) ** ((rng.permutation(count) + rng.random(count)) / count) for low, high in ranges]
    dtypes = rng.permutation(np.resize(["float32", "float64"], count)).tolist()
    return [Shape(round(n), round(d), round(k), dtype) for n, d, k, dtype in zip(*sizes, dtypes, strict=True)]


def median_seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    result, times, end = call(), [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def time_predict(way: str, shape: Shape) -> tuple[float, np.ndarray]:
    X, centers = shape.rows_and_centers()
    if way == "scikit-learn":
        from sklearn.cluster import KMeans

        model = KMeans(1).fit(X[:1])
    else:
        import fastkm

        model = fastkm.KMeans()
    model.cluster_centers_ = centers
    if way == "held":
        centers = model.cluster_centers_
    predict = model.model_.predict if way == "Model" else model.predict
    return median_seconds(lambda: predict(X))


def time_nearest(way: str, shape: Shape) -> tuple[float, np.ndarray]:
    X, centers = shape.rows_and_centers()
    if way == "faiss":
        import faiss

        return median_seconds(lambda: faiss.knn(X, centers, M)[1])
    import fastkm

    model = fastkm.Model.from_centers(centers)
    return median_seconds(lambda: model.predict(X) if way == "predict" else model.nearest(X, int(way[2:]))[0])


def race(arena: Arena, timer: Callable, shapes: list[Shape], ways: list[str], peer: str) -> dict[str, dict[str, float]]:
    seconds: dict[str, dict[str, float]] = {str(shape): {} for shape in shapes}
    for shape in shapes:
        X, centers = shape.rows_and_centers()
        expected = cdist(X[:32], centers, "sqeuclidean").argsort(kind="stable")
        for way in ways:
            seconds[str(shape)][way], labels = arena.call("fastkm", timer, way, shape)
            labels = labels.reshape(shape.n, -1)[:32]
            arena.check(np.array_equal(labels, expected[:, : labels.shape[1]]), f"{way} on {shape}: wrong labels")
    for name in arena.contestants(peer):
        for shape in shapes:
            seconds[str(shape)][name], _ = arena.call(name, timer, name, shape)
    return seconds


def show(title: str, seconds: dict[str, dict[str, float]], judged: list[str], peer: str) -> None:
    report.grid_table(title, seconds, report.duration)
    for way in judged:
        report.lead_verdict(f"{title}, {way}", report.leads(seconds, way, [peer]), each=2, mean=2)


def run(arena: Arena) -> None:
    rng, count = np.random.default_rng(arena.options.shape_seed), arena.options.shapes
    ways = ["Model", "KMeans", "held"]
    show("predict", race(arena, time_predict, draw_shapes(rng, count), ways, "scikit-learn"), ways, "scikit-learn")
    shapes = [Shape(min(MOST_ROWS, int(PRODUCTS / (k * d))), d, k, "float32") for _, d, k, _ in draw_shapes(rng, count)]
    show("nearest", race(arena, time_nearest, shapes, ["predict", "m=1", f"m={M}"], "faiss"), [f"m={M}"], "faiss")
