"""A quick solution for large k: cluster a sample coarsely, cluster each part again, then label all rows."""

import math
from collections.abc import Callable

import numpy as np

from ..data.base import LocalPoints, Points
from ..driver import Observer, Rules, Run, converge
from ..kernels.vector import LANES
from ..seeding import METHODS
from ..seeding.random_rows import random_centers
from ..seeding.sample import search_sample, thinned
from .hartigan import improve_start

_ROWS_PER_CLUSTER = 64
_LEAST_ROWS = 32_768
_COARSE_ROWS_PER_CLUSTER = 256
_SEEDING_ROWS_PER_CLUSTER, _LEAST_SEEDING_ROWS = 8, 2048
_ITERATIONS = 4
_WIDE = 64
_PULL = 0.7
#: Below this k, or up to this width, one level is as quick as two, and better.
_TWO_LEVELS, _NARROW = 4 * LANES, 4


def draft_run(
    points: Points,
    k: int,
    start: str | Callable[[], np.ndarray],
    rules: Rules,
    rng: np.random.Generator,
    observe: Observer | None,
) -> Run:
    """One iteration over all rows ends it, so labels and inertia are exact. More follow if it empties a cluster."""
    sample = search_sample(points, max(_LEAST_ROWS, _ROWS_PER_CLUSTER * k), rng).points
    brief = Rules(min(_ITERATIONS, rules.max_iter), rules.shift)
    if not isinstance(start, str):
        centers = converge(sample.assigner(k), start(), points.space, brief).centers
    elif sample.is_sparse:
        centers = improve_start(sample, points.space.admissible(METHODS[start](sample, k, rng)), rng, "draft")
    elif k < _TWO_LEVELS or points.space.d <= _NARROW or sample.n < _SEEDING_ROWS_PER_CLUSTER * k:
        seeds = METHODS[start](thinned(sample, max(_LEAST_SEEDING_ROWS, _SEEDING_ROWS_PER_CLUSTER * k), rng), k, rng)
        centers = converge(sample.assigner(k), points.space.admissible(seeds), points.space, brief).centers
    else:
        centers = _two_levels(sample, k, start, brief, rng)
    run = converge(points.assigner(k), centers, points.space, rules._replace(max_iter=1), observe)
    while run.stop_reason == "max_iter" and len(run.history) < brief.max_iter and not run.totals.counts.all():
        one_more = rules._replace(max_iter=len(run.history) + 1)
        run = converge(run.assigner, run.centers, points.space, one_more, observe, run.history)
    return run


def _cluster(points: LocalPoints, k: int, method: str, rules: Rules, rng: np.random.Generator) -> Run:
    few = thinned(points, _SEEDING_ROWS_PER_CLUSTER * k, rng)
    if method == "k-means++" and points.space.d >= _WIDE and not points.is_sparse:
        # Among wide rows a seed is often nearest to itself alone. Seeds close to the mean share the rows evenly.
        seeds = random_centers(few, k, rng)
        seeds += (seeds.mean(axis=0) - seeds) * _PULL
    else:
        seeds = METHODS[method](few, k, rng)
    return converge(points.assigner(k), points.space.admissible(seeds), points.space, rules)


def _two_levels(points: LocalPoints, k: int, method: str, rules: Rules, rng: np.random.Generator) -> np.ndarray:
    n_cells = math.isqrt(k)
    coarse = _cluster(thinned(points, _COARSE_ROWS_PER_CLUSTER * n_cells, rng), n_cells, method, rules, rng)
    labels = points.nearest(coarse.centers)
    cells = np.split(np.argsort(labels, kind="stable"), np.cumsum(points.sizes(labels, n_cells))[:-1])
    # A cell's RSS falls about as a power of its centres, so centres go by a blend of its rows and its RSS.
    claims = np.sqrt(coarse.totals.rss * coarse.totals.weights)
    shares = _apportion(k, claims, np.array([len(rows) for rows in cells]))
    parts = ((points.part(rows), share) for rows, share in zip(cells, shares, strict=True) if share)
    return np.concatenate([_cluster(part, share, method, rules, rng).centers for part, share in parts])


def _apportion(total: int, claims: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Share out `total` by highest averages: at most `most` each, and one each to begin with."""
    owners = np.repeat(np.arange(len(most)), np.minimum(most, total))
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    averages = np.where(ranks == 0, np.inf, claims[owners] / (ranks + 0.5))
    return np.bincount(owners[np.argsort(-averages, kind="stable")[:total]], minlength=len(most))
