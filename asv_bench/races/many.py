"""Many problems.

Product quantisation of 65,536 vectors in 16 parts of 8 features with k=256, against `faiss.ProductQuantizer.train`,
and 10,000 one-column problems of 4,096 values with k=16, against a loop of `ckmeans`. Only fastkm also gives labels.
"""

from collections.abc import Callable

import numpy as np

from .. import contestants, report
from ..arena import Arena
from ..cases import EMBEDDINGS, Case, rows
from .breaks import Classes

N_PARTS = 16


def vectors(name: str) -> np.ndarray:
    if name == "normal":
        return np.random.default_rng(0).standard_normal((65_536, 128), np.float32)
    X = rows(EMBEDDINGS[name])
    return np.ascontiguousarray(X[:: len(X) // 65_536][:65_536, :128], np.float32)


def layer_weights() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((10_000, 4096), np.float32)


QUANTISERS = [Case(name, 256, vectors, (name,)) for name in ("normal", "sift", "states")]
COLUMNS = Case("columns", 16, layer_weights)


def parts(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), N_PARTS, -1).swapaxes(0, 1)


def train(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    library = contestants.module(name)

    def with_faiss() -> np.ndarray:
        quantiser = library.ProductQuantizer(X.shape[1], N_PARTS, k.bit_length() - 1)
        quantiser.train(X)
        return library.vector_to_array(quantiser.centroids).reshape(N_PARTS, k, -1)

    return with_faiss if name == "faiss" else lambda: library.kmeans_many(parts(X), k, random_state=0).centers


def solve_each(name: str, X: np.ndarray, k: int) -> Callable[[], np.ndarray]:
    """The call gives the RSS of every hundredth problem."""
    library = contestants.module(name)

    def with_ckmeans() -> np.ndarray:
        return np.array([Classes(found).inertia for found in [library.ckmeans(x, k) for x in X][::100]])

    return with_ckmeans if name == "ckmeans" else lambda: library.kmeans_many(X[:, :, None], k).inertia[::100]


def error(case: Case, codebooks: np.ndarray) -> float:
    from scipy.cluster.vq import vq

    pairs = zip(parts(rows(case)), codebooks, strict=True)
    return sum(np.square(vq(part.astype(float), centers.astype(float))[1]).sum() for part, centers in pairs)


def run(arena: Arena) -> None:
    seconds, rss = {}, {}
    for case in arena.cases([*QUANTISERS, COLUMNS]):
        peer, job = ("ckmeans", solve_each) if case is COLUMNS else ("faiss", train)
        timings = {name: arena.time(name, case, job) for name in arena.contestants("fastkm", peer)}
        seconds[case.name] = {name: timing.seconds for name, timing in timings.items()}
        if case is not COLUMNS:
            rss[case.name] = {name: error(case, timing.result) for name, timing in timings.items()}
        elif len(timings) == 2:
            is_optimal = np.all(timings["fastkm"].result <= timings[peer].result * (1 + 1e-9))
            arena.check(bool(is_optimal), "some one-column problem is not optimal")
    report.speed_table("Time", seconds)
    if rss:
        report.rss_table(rss, "faiss")
    report.lead_verdict("product quantisation", report.leads(seconds, "fastkm", ["faiss"]), each=4)
    report.rss_verdict(rss, "fastkm", "faiss", 0)
    report.lead_verdict("one-column problems", report.leads(seconds, "fastkm", ["ckmeans"]), each=5)
