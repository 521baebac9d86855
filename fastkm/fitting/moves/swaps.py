"""Swaps and single-row moves, where the rows are few and narrow enough for thousands of trials."""

import numpy as np

from fastkm.backends.dense.points import DensePoints
from fastkm.fitting.driver import Run
from fastkm.kernels.dense import frame
from fastkm.kernels.moves import swaps
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.threads.limits import WORK_PER_CALL


def trial_cycles(points: DensePoints, k: int) -> float:
    """Roughly what one swap costs: a few passes over the rows of a few clusters."""
    d = points.space.d
    return points.n * (8 + min(3, 20 / k) * (24 + 2 * d + round_up(k) * (d + 4) / 8))


def swapped(points: DensePoints, run: Run, n_trials: int, budget: float, rng: np.random.Generator) -> np.ndarray:
    """Centres after up to `n_trials` swaps or `budget` cycles."""
    layout, n, k, d = points.layout, points.n, len(run.centers), points.space.d
    order = np.resize(np.argsort(run.assigner.labels, kind="stable"), round_up(n))
    rows = aligned((len(order), round_up(d)), np.float32)
    rows[:, :d] = layout.tiled.tiles.transpose(0, 2, 1).reshape(-1, d)[order]
    tiles = rows[:, :d].reshape(-1, LANES, d).transpose(0, 2, 1).copy()
    weights = (points.weights / points.weights.max()).astype(np.float32)[order]
    labels = np.tile(run.assigner.labels[order], (2, 1))
    while True:
        sums, means = np.zeros((2, k, round_up(d) + LANES)), np.zeros((k, round_up(d)), np.float32)
        clusters = swaps.Clusters(rows, tiles, weights, labels, sums, means, np.zeros((d + 1, round_up(k)), np.float32))
        allowance, draws = int(min(budget, WORK_PER_CALL)), rng.random((min(n_trials, 1 << 16), 3))
        n_trials -= swaps.swap_centers(clusters, n, draws, allowance, np.zeros(k, np.int32))
        budget -= allowance
        if n_trials <= 0 or budget < 1:
            break
    # Back from the frame. Columns of weight 0 stay as they were, until the driver's first update.
    origin, gain = layout.frame[frame.ORIGIN, :d], layout.frame[frame.GAIN, :d]
    centers = run.centers.copy()
    with np.errstate(all="ignore"):
        found = origin + means[:, :d] / gain
    np.copyto(centers[:, :d], found, where=np.isfinite(found))
    return points.space.project_centers(centers)
