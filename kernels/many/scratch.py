"""The plan of a fit, and the working memory of its threads.

Rows lie in *slots*, TILE to a tile. A slot without a row has weight 0.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.memory import aligned, round_up

# Rows of `floats`, for each slot: its weight, its squared distance to its centre, and the product of both.
# A sampled row also has the weight that it had before it was drawn.
WEIGHT, SQUARES, COST, OWN_WEIGHT = range(4)
# Rows of `integers`, for each slot: its label, and its row.
LABEL, ROW = range(2)


class Plan(NamedTuple):
    draws: np.ndarray  # [cluster, 1 + trial] in [0, 1). All problems use the same.
    sample_size: int
    n_neighbours: int  # 0 if rows try all centres.
    max_iter: int
    least_gain: float


class Slots(NamedTuple):
    tiles: np.ndarray  # [tile, feature, lane]: float32, in the frame.
    floats: np.ndarray  # [row, slot]
    integers: np.ndarray  # [row, slot]


class Clusters(NamedTuple):
    centers: np.ndarray  # [cluster, feature and norm]: float32, in the frame.
    sums: np.ndarray  # [cluster, padded feature], and then k rows for a point of each cluster, such as its last mean.
    weights: np.ndarray  # [cluster]
    counts: np.ndarray  # [cluster]: of rows of positive weight.
    places: np.ndarray  # [cluster]: its next slot, while rows are regrouped.
    #: The first k items are 0, 1, 2, ... The rest is room for each cluster's list of neighbours.
    indices: np.ndarray
    #: [tile, 2]: the range of `indices` that the tile is measured against.
    lists: np.ndarray


class Scratch(NamedTuple):
    """Each array has a first axis for the thread. The two sets of slots take turns when rows are regrouped."""

    slots: Slots
    spare: Slots
    clusters: Clusters
    frames: np.ndarray  # [thread, ORIGIN or GAIN, padded feature]


def new_scratch(n_threads: int, n_slots: int, n_spare: int, d: int, k: int, n_neighbours: int) -> Scratch:
    def new(dtype: type, *shape: int) -> np.ndarray:
        return aligned((n_threads, *shape), dtype)

    def new_slots(count: int) -> Slots:
        return Slots(new(np.float32, count // TILE, d, TILE), new(np.float32, 4, count), new(np.int32, 2, count))

    padded = round_up(k, TILE) + TILE  # So that no two threads write to one cache line.
    clusters = Clusters(
        centers=new(np.float32, padded, d + 1),
        sums=new(np.float64, k + padded, round_up(d, 8)),
        weights=new(np.float64, padded),
        counts=new(np.int64, padded),
        places=new(np.int64, padded),
        indices=new(np.int32, padded * (1 + n_neighbours)),
        lists=new(np.int64, n_slots // TILE + 8, 2),
    )
    clusters.indices[:, :k] = np.arange(k)
    return Scratch(new_slots(n_slots), new_slots(n_spare), clusters, new(np.float64, 2, round_up(d)))


@helper
def slots_of(slots: Slots, thread: int) -> Slots:
    return Slots(slots.tiles[thread], slots.floats[thread], slots.integers[thread])


@helper
def clusters_of(clusters: Clusters, thread: int) -> Clusters:
    return Clusters(
        clusters.centers[thread], clusters.sums[thread], clusters.weights[thread],
        clusters.counts[thread], clusters.places[thread], clusters.indices[thread], clusters.lists[thread],
    )  # fmt: skip
