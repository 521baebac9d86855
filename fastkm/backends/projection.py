"""Rows as plain coordinates, and their principal axes."""

from typing import Any, NamedTuple, cast

import numpy as np

from .base import LocalPoints

_BLOCK_CELLS = 1 << 22
# Up to this many columns, the whole covariance matrix is cheaper than iterating.
_EXACT_WIDTH = 256
_POWER_STEPS = 4
_SPARE_AXES = 10


def coordinates(points: LocalPoints) -> Any:
    """A float64 copy in which Euclidean distance is the space's internal one. Sparse rows stay sparse."""
    if points.is_sparse:
        layout = cast(Any, points).layout  # Naming its class would import scipy.sparse for dense rows too.
        return layout.euclidean_matrix * np.sqrt(layout.rows.squares.max())
    d = points.space.d
    gains = np.sqrt(points.space.weights[:d])
    blocks = np.array_split(np.arange(points.n), min(points.n, 1 + points.n * d // _BLOCK_CELLS))
    # Shifting first keeps the digits of rows that lie far from zero.
    origin, result = points.values(np.argmax(points.weights, keepdims=True))[:, :d], np.empty((points.n, d))
    for block in blocks:
        result[block] = (points.values(block)[:, :d] - origin) * gains
    return result


class Projection(NamedTuple):
    #: [row, axis], about the weighted mean. The axis of largest variance comes first.
    scores: np.ndarray
    #: [column, axis], orthonormal.
    axes: np.ndarray
    variances: np.ndarray


def project(rows: Any, weights: np.ndarray, count: int) -> Projection:
    """Dense or sparse rows on up to `count` principal axes. Axes without variance are left out."""
    shares, d = weights / weights.sum(), rows.shape[1]
    mean = rows.T @ shares

    def scores_on(basis: np.ndarray) -> np.ndarray:
        return rows @ basis - mean @ basis

    if d <= _EXACT_WIDTH:
        basis = np.eye(d)
    else:  # Subspace iteration (Halko, Martinsson and Tropp, 2011).
        sketch = np.random.default_rng(0).standard_normal((rows.shape[0], count + _SPARE_AXES))
        for _ in range(_POWER_STEPS):
            sketch = np.linalg.qr(sketch)[0] * shares[:, None]
            basis = rows.T @ sketch - np.outer(mean, sketch.sum(axis=0))
            sketch = scores_on(basis)
        basis = np.linalg.qr(basis)[0]
    scores = scores_on(basis)
    variances, turn = np.linalg.eigh(scores.T @ (scores * shares[:, None]))
    kept = np.flatnonzero(variances > 1e-13 * max(variances[-1], 0))[::-1][:count]
    return Projection(scores @ turn[:, kept], basis @ turn[:, kept], variances[kept])
