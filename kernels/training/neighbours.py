"""The trainer's index: for each centre, a list of other centres that may win its rows.

The first places hold its nearest, kept up by neighbour descent (Dong, Charikar and Li, 2011): a neighbour's
neighbours are likely neighbours. The other places take turns among the centres beyond those. A round compares
each centre with a bounded number of others, so its time grows only with k.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, on_stack, put
from fastkm.kernels.simd.vector import LANES, fma, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .codebook import Codebook

MOST_NEIGHBOURS = 256
_CENTERS_PER_TASK = 16
_NEAR, _FAR = range(2)


class Round(NamedTuple):
    n_near: int
    #: The places of the neighbours whose own near ones are looked at.
    visits: np.ndarray
    #: It is the turn of the centres whose index has these low bits under the mask.
    turn: int
    turn_mask: int
    #: Some of those centres, which every centre looks at.
    drawn: np.ndarray
    #: [centre]: multiplies the distance to it among the farther ones. An isolated centre is nobody's neighbour,
    #: yet it wins rows from far away, so it has a low factor.
    factors: np.ndarray


@helper
def _squared_distance(means: np.ndarray, a: int, b: int) -> float:
    """In two running sums, so that neither waits for its last addition."""
    squares = others = zeros(np.float32, LANES)
    for j in range(0, means.shape[1], LANES):
        difference = load(means, (a, j)) - load(means, (b, j))
        squares, others = others, fma(difference, difference, squares)
    return total(squares + others)


@subroutine
def _insert(other: int, key: float, found: np.ndarray, keys: np.ndarray, first: int, end: int) -> None:
    """Put a centre in its place in found[first:end], which ascends by key. The last one drops out."""
    place = end - 1
    while place > first and key < at(keys, place - 1):
        put(found, place, at(found, place - 1))
        put(keys, place, at(keys, place - 1))
        place -= 1
    put(found, place, other)
    put(keys, place, key)


@helper
def _consider(
    means: np.ndarray,
    c: int,
    other: int,
    factor: float,
    seen: np.ndarray,
    found: np.ndarray,
    keys: np.ndarray,
    first: int,
    end: int,
) -> None:
    if at(seen, other) != c:
        put(seen, other, c)
        key = _squared_distance(means, c, other) * factor
        if key < at(keys, end - 1):
            _insert(other, key, found, keys, first, end)


@kernel
def improve_neighbours(
    pool: np.ndarray,
    codebook: Codebook,  # in
    k: int,
    this_round: Round,
    all_seen: np.ndarray,  # Scratch [thread, near or far, centre], all -1.
    improved: np.ndarray,  # out [centre, place]
    spreads: np.ndarray,  # out [centre]: the sum of its squared distances to its near ones.
    first: int,
    end: int,
) -> None:
    """One round for a range of centres."""
    worker = parallel_region(pool)
    means, neighbours, size = codebook.means, codebook.neighbours, codebook.neighbours.shape[1]
    n_near, visits, turn, turn_mask, drawn, factors = this_round
    seen, keys = all_seen[worker[THREAD]], on_stack(np.float32, MOST_NEIGHBOURS)
    seen_near, seen_far = seen[_NEAR], seen[_FAR]
    for task in tasks(worker, ceil_div(end - first, _CENTERS_PER_TASK)):
        for c in range(first + task * _CENTERS_PER_TASK, min(end, first + (task + 1) * _CENTERS_PER_TASK)):
            found, spread = improved[c], 0.0
            for place in range(size):
                put(found, place, len(means) if place else c)
                put(keys, place, np.inf if place else 0.0)
            put(seen_near, c, c)
            for visit in range(len(visits)):
                via = at(neighbours, (c, at(visits, visit)))
                for slot in range(2 * (n_near if visit else size) if via < k else 0):
                    other = int64(at(neighbours, (via, slot >> 1)))
                    other = int64(at(codebook.twins, other)) if slot & 1 else other
                    if other < k:
                        _consider(means, c, other, 1.0, seen_near, found, keys, int64(1), n_near)
            for place in range(n_near):
                if at(found, place) < k:
                    put(seen_far, at(found, place), c)
                    spread += at(keys, place)
            put(spreads, c, spread)
            for visit in range(-1, n_near if n_near < size else -1):
                others = drawn if visit < 0 else neighbours[min(at(found, visit), k - 1)]
                for place in range(len(others)):
                    other = int64(at(others, place))
                    if other < k and other & turn_mask == turn:
                        _consider(means, c, other, at(factors, other), seen_far, found, keys, n_near, size)
