"""Swaps and single-row moves, where the rows are few and narrow enough for thousands of trials."""

import numpy as np

from ..data.dense import DensePoints
from ..driver import Run
from ..kernels import frame, swaps
from ..kernels.memory import round_up
from ..kernels.threads import WORK_PER_CALL


def trial_cycles(points: DensePoints, k: int) -> float:
    """Roughly what one swap costs: a few passes over the rows of a few clusters."""
    d = points.space.d
    return points.n * (8 + min(3, 20 / k) * (24 + 2 * d + round_up(k) * (d + 4) / 8))


def swapped(points: DensePoints, run: Run, n_trials: int, budget: float, rng: np.random.Generator) -> np.ndarray:
    """Centres after up to `n_trials` swaps or `budget` cycles."""
    layout, (k, _), d = points.layout, run.centers.shape, points.space.d
    rows = layout.tiled.tiles.transpose(0, 2, 1).reshape(-1, d)[: points.n]
    rows, labels = np.ascontiguousarray(rows), run.assigner.labels.copy()
    weights = (points.weights / points.weights.max()).astype(np.float32)
    stamps, log = np.zeros(k, np.int64), np.empty((4 * points.n + 4, 2), np.int32)
    while True:
        sums, sizes = np.zeros((k, d)), np.zeros((k, 2))
        clusters = swaps.Clusters(rows, weights, labels, sums, sizes, np.zeros((d + 1, round_up(k)), np.float32))
        allowance = int(min(budget, WORK_PER_CALL))
        n_trials -= swaps.swap_centers(clusters, rng.random((min(n_trials, 1 << 16), 3)), allowance, stamps, log)
        budget, stamps[:] = budget - allowance, 0
        if n_trials <= 0 or budget < 1:
            break
    # Back from the frame. Columns of weight 0 stay as they were, until the driver's first update.
    origin, gain = layout.frame[frame.ORIGIN, :d], layout.frame[frame.GAIN, :d]
    centers = run.centers.copy()
    with np.errstate(all="ignore"):
        means = origin + clusters.centers[:d, :k].T / gain
    np.copyto(centers[:, :d], means, where=np.isfinite(means))
    return points.space.admissible(centers)
