"""Samples and starting centres that know the limits. The best free clustering is often a poor start."""

import functools
from typing import Any

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.fitting.sampling import Draws, gather, pilot

from .sizes import SizeLimits

_POWER_STEPS = 3
_STRATA = 256


def stratified_sample(points: Points, total_weight: float, size: int, rng: np.random.Generator) -> LocalPoints:
    """About `size` rows of weight 1, drawn by weight. Each region gets its fair number, as a limit on sizes needs."""
    strata = pilot(points, _STRATA, rng)
    sampler = functools.partial(_draw_by_strata, strata.values(np.arange(strata.n)), total_weight / size, rng.random())
    return gather(points, sampler).points


def _draw_by_strata(strata: np.ndarray, step: float, offset: float, points: LocalPoints, *_: Any) -> Draws:
    order = np.argsort(points.nearest(points.space.aligned_copy(strata)).astype(np.uint16), kind="stable")
    running = np.cumsum(points.weights[order])
    indices = np.sort(
        order[np.searchsorted(running, np.arange(offset * step, running[-1], step), "right").clip(max=points.n - 1)]
    )
    return Draws(indices, np.ones(len(indices)), np.zeros(len(indices)))


def matched_to_limits(centers: np.ndarray, sizes: np.ndarray, limits: SizeLimits) -> tuple[np.ndarray, np.ndarray]:
    """The centres and their sizes, in an order that gives the larger clusters the larger limits."""
    order = np.arange(len(sizes))
    if not limits.are_uniform:
        order[np.lexsort((limits.lows, limits.lows + limits.highs))] = np.argsort(sizes, kind="stable")
    return centers[order], sizes[order]


def bisected_centers(points: LocalPoints, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The means of parts of these sizes, from cutting the rows again and again across a long axis."""
    values, weights, space = points.values(np.arange(points.n)), points.weights, points.space
    gains, centers = np.sqrt(space.weights), np.empty((len(sizes), values.shape[1]))
    pending = [(np.arange(points.n), rng.permutation(len(sizes)))]
    while pending:
        rows, clusters = pending.pop()
        centers[clusters] = mean = np.average(values[rows], axis=0, weights=weights[rows])
        if min(len(clusters), len(rows)) == 1:
            continue
        offsets = (values[rows] - mean) * gains
        positions = rng.normal(size=len(rows))
        for _ in range(_POWER_STEPS):  # einsum, because BLAS would leave its threads spinning.
            axis = np.einsum("i,ij->j", positions * weights[rows], offsets)
            positions = np.einsum("ij,j->i", offsets, axis / (np.abs(axis).max() or 1))
        order = np.argsort(positions, kind="stable")
        rows, running = rows[order], np.cumsum(weights[rows[order]])
        # Of the cuts that the sizes allow, take the one that separates the two sides best.
        shares = np.cumsum(sizes[clusters] + 1e-9 * sizes.max())
        cuts = np.searchsorted(running, shares[:-1] / shares[-1] * running[-1]).clip(0, len(rows) - 2)
        sums = np.cumsum(positions[order] * weights[rows])[cuts]
        best = np.argmax(np.square(sums / (np.abs(sums).max() or 1)) / (running[cuts] * (running[-1] - running[cuts])))
        pending += (rows[: cuts[best] + 1], clusters[: best + 1]), (rows[cuts[best] + 1 :], clusters[best + 1 :])
    return space.project_centers(centers)
