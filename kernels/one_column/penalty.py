"""The search for the penalty whose cheapest path has exactly k clusters (Grønlund et al., arXiv 1701.07204).

The least RSS is convex in k, so such a penalty exists, though other counts may tie with k there.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.memory import at, put

from .paths import cheapest_paths, grow_run
from .scratch import (
    COUNT_OF,
    FEWER,
    FEWER_RECORD,
    IS_CHORD,
    LEAST_STEP,
    MORE,
    MORE_RECORD,
    N_ATOMS,
    PATH,
    PENALTY,
    PENALTY_OF,
    PREVIOUS,
    RIGHT_RUNS,
    RSS,
    RSS_OF,
)

# A penalty of more than this many times the RSS would round away the differences between paths.
_MOST_PENALTY = 1e3
_ROUNDING, _UNDERFLOW = 1e-11, 1e-290


@helper
def begin_search(floats: np.ndarray, state: np.ndarray, k: int) -> None:
    """Start from the penalty of the last search, or else from one that suits a smooth density.

    There, the cube roots of the RSS of any short runs have one sum, and the clusters share it equally.
    """
    if not state[PENALTY]:
        n_atoms, roots = int64(state[N_ATOMS]), 0.0
        size = max(n_atoms // k, 4)
        for cut in range(0, n_atoms, size):
            length, _ = grow_run(floats, cut, int64(1), min(size, n_atoms - cut), np.inf, int64(RIGHT_RUNS))
            roots += at(floats, (RIGHT_RUNS + RSS, length)) ** (1 / 3)
        state[PENALTY] = 2 * (roots / k) ** 3.0 + _UNDERFLOW
    state[FEWER_RECORD + COUNT_OF], state[MORE_RECORD + COUNT_OF] = 0, np.inf
    state[IS_CHORD], state[LEAST_STEP] = 0, 1 + 2 / k


@helper
def _trace_path(floats: np.ndarray, integers: np.ndarray, n_atoms: int) -> tuple[int, float]:
    """Write the cheapest path to PATH, and give its number of clusters and its RSS."""
    count, cut, rss = int64(0), n_atoms, 0.0
    while cut:
        count, cut = count + 1, int64(at(integers, (PREVIOUS, cut)))
    cut = n_atoms
    for c in range(count):
        put(integers, (PATH, count - c), cut)
        end, cut = cut, int64(at(integers, (PREVIOUS, cut)))
        grow_run(floats, cut, int64(1), end - cut, np.inf, int64(RIGHT_RUNS))
        rss += at(floats, (RIGHT_RUNS + RSS, end - cut))
    put(integers, (PATH, 0), 0)
    return count, rss


@helper
def _splice(integers: np.ndarray, n_fewer: int, k: int) -> None:
    """Make a PATH of k clusters from FEWER and MORE, which are equally cheap.

    It follows MORE to a cluster that lies within one of FEWER, and then FEWER. By the Monge property it costs no more.
    """
    shift, c = k - n_fewer, int64(0)
    while at(integers, (MORE, c + shift + 1)) > at(integers, (FEWER, c + 1)):
        c += 1
    for place in range(k + 1):
        cut = at(integers, (MORE, place)) if place <= c + shift else at(integers, (FEWER, place - shift))
        put(integers, (PATH, place), cut)


@helper
def _next_penalty(state: np.ndarray, k: int, count: int, rss: float, is_closer: bool) -> float:
    fewer, more = state[FEWER_RECORD + COUNT_OF], state[MORE_RECORD + COUNT_OF]
    if fewer == 0 or more == np.inf:  # On a smooth density, the penalty falls with the cube of the count.
        ratio = max(count / k, k / count)
        step = max(ratio * ratio * ratio, state[LEAST_STEP])
        state[LEAST_STEP] = min(state[LEAST_STEP] * state[LEAST_STEP], 1e20)
        return state[PENALTY] * step if count > k else min(state[PENALTY] / step, rss / (k - count))
    state[IS_CHORD] = not is_closer
    if is_closer:
        share = min(max((k - fewer) * more / ((more - fewer) * k), 0.02), 0.98)
        return state[FEWER_RECORD + PENALTY_OF] ** (1 - share) * state[MORE_RECORD + PENALTY_OF] ** share
    # At this penalty the two paths cost the same. So it finds a count between theirs, or shows that all those tie.
    return max(state[FEWER_RECORD + RSS_OF] - state[MORE_RECORD + RSS_OF], 0.0) / (more - fewer)


@subroutine
def try_penalty(floats: np.ndarray, integers: np.ndarray, state: np.ndarray, k: int) -> bool:
    """One step of the search. True once PATH is the best with k clusters; COST then belongs to the penalty."""
    n_atoms = int64(state[N_ATOMS])
    cheapest_paths(floats, integers, n_atoms, state[PENALTY])
    count, rss = _trace_path(floats, integers, n_atoms)
    if count == k:
        if state[PENALTY] <= _MOST_PENALTY * rss or rss < _UNDERFLOW:
            return True
        state[PENALTY], state[IS_CHORD] = 2 * rss, 0  # One more cluster cannot gain as much, so this also gives k.
        return False
    is_closer = state[FEWER_RECORD + COUNT_OF] < count < state[MORE_RECORD + COUNT_OF]
    record, path = (FEWER_RECORD, FEWER) if count < k else (MORE_RECORD, MORE)
    # A path that was found with a far larger penalty may have been the best only up to rounding.
    is_closer |= count == state[record + COUNT_OF] and rss < state[record + RSS_OF] * (1 - _ROUNDING)
    if is_closer:
        state[record + COUNT_OF], state[record + RSS_OF] = count, rss
        for c in range(count + 1):
            put(integers, (path, c), at(integers, (PATH, c)))
    state[record + PENALTY_OF] = state[PENALTY]
    is_tied = state[IS_CHORD] != 0 and not is_closer
    if count < k and rss < _UNDERFLOW:  # Nothing is left to gain, so a cluster for each atom ties.
        is_tied = True
        for c in range(n_atoms + 1):
            put(integers, (MORE, c), c)
    if is_tied:
        _splice(integers, int64(state[FEWER_RECORD + COUNT_OF]), k)
    else:
        state[PENALTY] = _next_penalty(state, k, count, rss, is_closer)
    return is_tied
