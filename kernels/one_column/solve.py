"""The clusters of least RSS for sorted values.

A search on a penalty for each cluster finds them in a few passes, whatever k is (`penalty.py`, `paths.py`).
Where the values far outnumber k squared, it first runs on ever finer bins, and each time rules out most
of the places that are left for a cut (`bins.py`).
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.memory import at, put
from fastkm.kernels.threads.parallel import THREAD, parallel_region, tasks

from .bins import Column, close_bins, make_atoms, set_bin, split_bins, sums_between, value_at
from .penalty import begin_search, try_penalty
from .scratch import N_ATOMS, N_BINS, NEW, ON_BINS, ON_VALUES, ORIGIN, PATH, PENALTY, SOLVED, STAGE, Scratch

# Each round has this many times the bins that the last left open. It is skipped if they would hold few values each.
_REFINEMENT, _LEAST_VALUES_PER_BIN, _LEAST_BINS = 4, 4, 64


class Columns(NamedTuple):
    """For each column, the fields of a `Column`."""

    values: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    scales: np.ndarray


@subroutine
def _begin_round(
    column: Column, k: int, floats: np.ndarray, integers: np.ndarray, state: np.ndarray, n_open: int, n_values: int
) -> None:
    # About k squared bins stay open, however fine they are, so fewer would rule out nothing.
    wanted, n_bins = max(_REFINEMENT * n_open, 2 * k * k, _LEAST_BINS), int64(state[N_BINS])
    of_values = n_values // _LEAST_VALUES_PER_BIN <= wanted
    if not of_values:
        state[N_BINS] = split_bins(column, floats, integers, n_bins, wanted - n_open)
        of_values = state[N_BINS] < n_bins + wanted - n_open
    state[N_ATOMS] = make_atoms(column, floats, integers, of_values)
    if state[N_ATOMS] <= k and not of_values:
        of_values = state[N_ATOMS] > 0
        state[N_ATOMS] = make_atoms(column, floats, integers, of_values)
    state[STAGE] = ON_VALUES if of_values else ON_BINS
    n_atoms = int64(state[N_ATOMS])
    if n_atoms > k:
        begin_search(floats, state, k)
        return
    for c in range(k + 1):
        put(integers, (PATH, c), min(c, n_atoms))
    state[STAGE] = SOLVED


@helper
def _advance(column: Column, k: int, floats: np.ndarray, integers: np.ndarray, state: np.ndarray) -> None:
    """About one pass over the atoms. Once SOLVED, cluster c starts at the value ORIGIN[PATH[c]]."""
    if state[STAGE] == NEW and k == 1:
        for c in range(2):
            put(integers, (PATH, c), c)
            put(integers, (ORIGIN, c), c * column.n)
        state[STAGE] = SOLVED
    elif state[STAGE] == NEW:
        last = column.n - 1  # It has a bin of its own, which ends the list.
        set_bin(column, floats, integers, int64(0), int64(0), last, int64(1 if last else -1))
        set_bin(column, floats, integers, int64(1), last, last, int64(-1))
        state[N_BINS], state[PENALTY] = 2, 0
        _begin_round(column, k, floats, integers, state, int64(1), column.n)
    elif try_penalty(floats, integers, state, k):
        if state[STAGE] == ON_VALUES:
            state[STAGE] = SOLVED
        else:
            n_open, n_values = close_bins(floats, integers, int64(state[N_ATOMS]), k, state[PENALTY])
            _begin_round(column, k, floats, integers, state, n_open, n_values)


@helper
def _write_centers(column: Column, k: int, integers: np.ndarray, centers: np.ndarray) -> float:
    """Gives the RSS, in scaled units. Clusters without values repeat the last centre."""
    rss = mean = 0.0
    for c in range(k):
        first = int64(at(integers, (ORIGIN, at(integers, (PATH, c)))))
        end = int64(at(integers, (ORIGIN, at(integers, (PATH, c + 1)))))
        if first < end:
            anchor = (first + end) >> 1  # Sums about the heaviest value cancel least.
            for i in range(first, end if len(column.weights) else first):
                anchor = i if at(column.weights, i) > at(column.weights, anchor) else anchor
            mean, squares = value_at(column, anchor), 0.0
            for _ in range(2):  # The second time corrects the rounding of the first.
                weight, above, _, product = sums_between(column, first, end, mean, mean)
                mean, squares = mean + above / weight, -product - above * (above / weight)
            rss += max(squares, 0.0)
        put(centers, c, mean / column.scale)
    return rss


@kernel
def solve_columns(
    pool: np.ndarray,
    columns: Columns,  # in [problem], or one column for all problems.
    ks: np.ndarray,  # in [problem]
    scratch: Scratch,  # A slot for each thread.
    centers: np.ndarray,  # out [problem, cluster]: ascending.
    rss: np.ndarray,  # in and out [problem]: in scaled units. Negative until the problem is solved.
    first: int,
    end: int,
    most_atoms: int,
) -> None:
    """Solve a range of problems. If each has a slot, they pause after `most_atoms`, and go on at the next call."""
    worker = parallel_region(pool)
    may_pause = end - first <= len(scratch.state)
    for task in tasks(worker, end - first):
        problem, slot = first + task, task if may_pause else worker[THREAD]
        j, k = problem % len(columns.counts), at(ks, problem)
        column = Column(columns.values[j], columns.weights[j], at(columns.counts, j), at(columns.scales, j))
        floats, integers, state, n_passed = scratch.floats[slot], scratch.integers[slot], scratch.state[slot], 0.0
        while at(rss, problem) < 0 and not (may_pause and n_passed > most_atoms):
            _advance(column, k, floats, integers, state)
            n_passed += state[N_ATOMS]
            if state[STAGE] == SOLVED:
                put(rss, problem, _write_centers(column, k, integers, centers[problem]))
                state[STAGE] = NEW
