"""Sweep over random shapes.

The same-work and predict races on shapes drawn from a seed: d from 5 to 1,000 and k from 5 to 5,000, both on a
logarithmic scale, in float32 or float64. Half of the shapes take real rows, cut to width, if a workload is wide enough;
the others are clustered or uniform. Rows and iterations are set so that a peer takes about half a second.
"""

from argparse import ArgumentParser

import numpy as np

from .. import embeddings, jobs, report, workloads
from ..arena import Arena
from ..cache import cached
from ..cases import Case
from .predict import time_predict
from .same_work import ITERATIONS, check_agreement

WIDTHS, CLUSTERS = (5, 1000), (5, 5000)
#: The real workloads, with their widths.
REAL = {
    workloads.patches: 64,
    embeddings.sift: 128,
    workloads.tokens: 384,
    embeddings.states: 384,
    workloads.fashion: 784,
}
SECONDS, LEAST_ITERATIONS, LEAST_ROWS_PER_CLUSTER = 0.5, 10, 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--draws", type=int, default=16, metavar="N", help="shapes to draw (default: 16)")
    parser.add_argument("--draw-seed", type=int, default=0, metavar="SEED", help="draws the shapes (default: 0)")
    parser.add_argument("--first-draw", type=int, default=0, metavar="I", help="skip the first I shapes")


def row_seconds(d: int, k: int, dtype: str) -> float:
    """A rough model of a peer's time for one row in one iteration. It only sizes the shapes."""
    size = d * np.dtype(dtype).itemsize
    return 1e-8 + size / 1e10 + k * (3e-10 + size / 3e11)


def real_rows(n: int, d: int, name: str, dtype: str) -> np.ndarray:
    """Up to n rows of a workload, evenly spaced, and its middle d columns."""
    X = cached(name, next(make for make in REAL if make.__name__ == name))
    first = (X.shape[1] - d) // 2
    return X[:: max(1, len(X) // n)][:n, first : first + d].astype(dtype, order="C")


def draw_shape(rng: np.random.Generator) -> tuple[Case, int]:
    """Return a shape's data and its number of iterations."""
    d, k = (round(np.exp(rng.uniform(*np.log(limits)))) for limits in (WIDTHS, CLUSTERS))
    dtype = str(rng.choice(["float32", "float64"]))
    seconds = row_seconds(d, k, dtype)
    n = int(max(SECONDS / ITERATIONS / seconds, LEAST_ROWS_PER_CLUSTER * k))
    iterations = int(np.clip(round(SECONDS / (n * seconds)), LEAST_ITERATIONS, ITERATIONS))
    wide_enough = [make.__name__ for make, width in REAL.items() if width >= d]
    kind = str(rng.choice(wide_enough if rng.random() < 0.5 and wide_enough else ["clustered", "uniform"]))
    recipes = {"clustered": (workloads.blobs, (n, d, k, dtype)), "uniform": (workloads.noise, (n, d, dtype))}
    return Case(f"d{d}-k{k}-{dtype}-{kind}", k, *recipes.get(kind, (real_rows, (n, d, kind, dtype)))), iterations


def race_same_work(arena: Arena, names: list[str], case: Case, iterations: int) -> dict[str, float]:
    results = {}
    for name in names:
        results[name] = arena.fit(name, case, jobs.fixed_fit, patience=SECONDS, max_iter=iterations)
        # FAISS never stops early, so it gets only as many iterations as convergence took.
        iterations = min(iterations, results[name].n_iter or iterations)
    # With few rows per centre, one near-tie or empty cluster moves the RSS further.
    check_agreement(arena, case, results, drift=0.02)
    return {name: result.seconds for name, result in results.items()}


def run(arena: Arena) -> None:
    options, rng = arena.options, np.random.default_rng(arena.options.draw_seed)
    shapes = dict([draw_shape(rng) for _ in range(options.first_draw + options.draws)][options.first_draw :])
    names = arena.contestants("fastkm", "scikit-learn", "intelex", "faiss", "superkmeans")
    fits, predictions = {}, {}
    for case in sorted(arena.cases(shapes), key=lambda case: (case.args[1], case.k)):
        fits[case.name] = race_same_work(arena, names, case, shapes[case])
        predictions[case.name] = {
            name: time_predict(arena, name, case) for name in names if name in ("fastkm", "scikit-learn")
        }
    for title, seconds, each, mean in ("Same work", fits, 3.5, 6), ("predict", predictions, 2.5, 4):
        report.speed_table(title, seconds)
        report.lead_verdict(title, report.leads(seconds, "fastkm"), each, mean)
