"""Clusters that are not simply the nearest centres: those of centres with prices, and those of given labels."""

import functools
from typing import Any

import numpy as np

from .base import LocalPoints, Points
from .totals import Totals


def priced_labels(points: Points, centers: np.ndarray, prices: np.ndarray) -> Any:
    """Each row's centre of least squared distance plus price, the lowest index on a tie. It is lazy for Dask."""
    return points.map_rows(functools.partial(_cheapest, prices - prices.min()), centers, np.int32)


def _cheapest(prices: np.ndarray, points: LocalPoints, centers: np.ndarray) -> np.ndarray:
    return points.final_labels(points.cheapest_centers(centers, 1, prices)[0].reshape(-1))


def totals_of_labels(points: Points, centers: np.ndarray, labels: np.ndarray) -> Totals:
    """Of the clusters that `labels` name, with the RSS about `centers`."""
    parts = points.map_blocks(functools.partial(_totals_of_block, centers), labels)
    totals = functools.reduce(Totals.merge, parts)
    # What came over a network may be read-only.
    return totals if isinstance(points, LocalPoints) else Totals(*map(np.array, totals))


def _totals_of_block(centers: np.ndarray, points: Any, _: int, labels: np.ndarray) -> Totals:
    centers, rows = points.space.aligned_copy(centers), np.flatnonzero(labels >= 0)
    if not points.is_sparse:
        return points.totals_of(rows, labels[rows], centers)
    assigner = points.assigner(len(centers))
    assigner.labels[:] = labels
    return assigner.total(points.prepare(centers))
