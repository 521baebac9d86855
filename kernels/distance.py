"""The exact distance, which defines every label: float64 arithmetic on differences.

Centres and weights are float64, padded with zeros to a multiple of LANES columns.
"""

import numpy as np

from .across import total
from .jit import helper, kernel, subroutine
from .memory import load
from .rows import EXACT_LANES, Row, Rows, locate, read
from .tasks import ceil_div, fork, share
from .vector import zeros

_BLOCK = 256


@subroutine
def squared_distance(row: Row, centers: np.ndarray, c: int, weights: np.ndarray) -> float:
    # Multiply and add are not fused, so that every CPU rounds alike and mirror images tie.
    sums = zeros(np.float64, EXACT_LANES)
    for j in range(0, row[1], EXACT_LANES):
        difference = read(row, j, EXACT_LANES) - load(centers, (c, j), EXACT_LANES)
        sums += load(weights, j, EXACT_LANES) * difference * difference
    return total(sums)


@helper
def is_nearer(distance: float, c: int, best_distance: float, best: int) -> bool:
    """The rule for ties: the lowest index wins."""
    return (distance < best_distance) | ((distance == best_distance) & (c < best))


@kernel
def own_distances(
    team: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i] = the squared distance from row i to centre labels[i]."""
    crew = fork(team)
    for block in share(crew, ceil_div(rows.n, _BLOCK)):
        for i in range(block * _BLOCK, min(rows.n, (block + 1) * _BLOCK)):
            out[i] = squared_distance(locate(rows, i), centers, np.int64(labels[i]), weights)


@kernel
def label_directly(rows: Rows, centers: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> bool:
    """Label a few rows, too few to repay any set-up. Says whether every row had a finite distance."""
    finite = True
    for i in range(rows.n):
        best_distance, best = np.inf, np.int64(0)
        for c in range(len(centers)):
            distance = squared_distance(locate(rows, i), centers, c, weights)
            if is_nearer(distance, c, best_distance, best):
                best_distance, best = distance, c
        labels[i] = best
        finite &= best_distance < np.inf
    return finite
