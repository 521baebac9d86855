"""Groups of nearby centres, so that one lower bound can speak for a whole group."""

import numpy as np

from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.simd.vector import LANES
from fastkm.kernels.wide import ranking
from fastkm.kernels.wide.groups import Groups

from .screen import word_count


def new_groups(order: np.ndarray, size: int, d: int, in_bytes: bool) -> Groups:
    """Room for the encoded centres, with the ranker that suits them. Each run of `size` in their `order` is a group."""
    ranker = ranking.ranker_for(len(order), word_count(d, in_bytes))
    groups = unranked_groups(order, size, d, in_bytes, straight=ranker is ranking.along_rows)
    return groups._replace(ranker=ranking.address_of_ranker(ranker))


def unranked_groups(order: np.ndarray, size: int, d: int, in_bytes: bool, straight: bool) -> Groups:
    k, n_words = len(order), word_count(d, in_bytes)
    members, group_of = np.full(round_up(k), -1, np.int32), np.empty(k, np.int32)
    members[:k], group_of[order] = order, np.arange(k) // size
    return Groups(
        panels=aligned((-(-k // LANES), n_words, LANES), np.float32),
        straight=aligned((round_up(k, 2) * straight, round_up(n_words)), np.float32),
        terms=aligned((3, len(members)), np.float32),
        members=members,
        group_of=group_of,
        drift=np.zeros(len(members), np.float32),
        statistics=np.zeros((3, round_up(-(-k // size))), np.float32),
        values=aligned((k, round_up(d)), np.float32, np.empty),
        size=size,
        mark_mask=(1 << (size - 1).bit_length()) - 1,
        in_bytes=in_bytes,
        n_filled=-(-d // (4 if in_bytes else 2)),
        ranker=0,
    )


def group_centers(centers: np.ndarray, size: int) -> np.ndarray:
    """An order of `centers` in which each run of `size` lies close together."""
    order = np.arange(len(centers), dtype=np.int32)
    pending = [order]
    while pending:
        members = pending.pop()
        if len(members) <= size:
            continue
        cut = -(-len(members) // size) // 2 * size
        # Two-means with fixed sizes. einsum, because BLAS would leave its threads spinning.
        spread = centers[members]
        spread -= spread.mean(axis=0)
        direction = spread[np.argmax(np.einsum("ij,ij->i", spread, spread))]
        for _ in range(3):
            ranks = np.argsort(np.einsum("ij,j->i", spread, direction))
            direction = -spread[ranks[:cut]].sum(axis=0)
        members[:] = members[ranks]
        pending += members[:cut], members[cut:]
    return order
