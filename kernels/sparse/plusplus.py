"""Greedy k-means++ on sparse rows. A trial reads only the rows that share a column with it."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, lowest_bit, total
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import LANES, minimum, zeros
from fastkm.kernels.threads.parallel import parallel_region, tasks

from .rows import SparseRows

# Draws need few digits, so only a distance below this share of the squared norms is measured again.
_CANCELLATION = 1e-9


class Trials(NamedTuple):
    nearest: np.ndarray  # [trial, row]: the squared distance to the nearest centre, were this one chosen.
    costs: np.ndarray  # [trial]: its weighted sum.
    rows: np.ndarray  # [trial]: the candidate rows.
    current: np.ndarray  # [row]: the squared distance to the nearest chosen centre.
    running: np.ndarray  # [row]: its running weighted sum.


@subroutine
def _between(rows: SparseRows, a: int, b: int) -> float:
    """The squared distance between two rows, from differences."""
    e, f, distance = int64(rows.starts[a]), int64(rows.starts[b]), 0.0
    while e < rows.starts[a + 1] or f < rows.starts[b + 1]:
        in_a = e < rows.starts[a + 1] and (f == rows.starts[b + 1] or rows.columns[e] <= rows.columns[f])
        in_b = f < rows.starts[b + 1] and (e == rows.starts[a + 1] or rows.columns[f] <= rows.columns[e])
        difference = (rows.values[e] if in_a else 0.0) - (rows.values[f] if in_b else 0.0)
        e, f, distance = e + in_a, f + in_b, distance + difference * difference
    return distance


@helper
def _evaluate(rows: SparseRows, transposed: SparseRows, sample_weight: np.ndarray, trials: Trials, trial: int) -> None:
    """Fill the distances and the cost that would follow from choosing one trial's row."""
    n, row, nearest = len(rows.starts) - 1, trials.rows[trial], trials.nearest[trial]
    for i in range(0, n, LANES):
        store(nearest, i, load(rows.squares, i) + rows.squares[row])
    for e in range(rows.starts[row], rows.starts[row + 1]):
        j, doubled = rows.columns[e], 2 * rows.values[e]
        for f in range(transposed.starts[j], transposed.starts[j + 1]):
            nearest[np.uint32(at(transposed.columns, f))] -= doubled * at(transposed.values, f)
    cost = zeros(np.float64, LANES)
    for i in range(0, n, LANES):
        cancelled = bits(load(nearest, i) < (load(rows.squares, i) + rows.squares[row]) * _CANCELLATION)
        while cancelled:
            nearest[i + lowest_bit(cancelled)] = _between(rows, row, i + lowest_bit(cancelled))
            cancelled &= cancelled - 1
        distances = minimum(load(nearest, i), load(trials.current, i))
        store(nearest, i, distances)
        cost += distances * load(sample_weight, i)
    trials.costs[trial] = total(cost)


@helper
def _accept_best(trials: Trials, n_trials: int, sample_weight: np.ndarray, n: int) -> int:
    """Make the cheapest trial's distances the current ones, and return its row."""
    best, running = 0, 0.0
    for trial in range(n_trials):
        if trials.costs[trial] < trials.costs[best]:
            best = trial
    for i in range(n):
        trials.current[i] = at(trials.nearest, (best, i))
        running += at(trials.current, i) * at(sample_weight, i)
        trials.running[i] = running
    return trials.rows[best]


@helper
def _draw(running: np.ndarray, n: int, quantile: float) -> int:
    """The row at a quantile of the running cost. It is never a row that costs nothing, unless all do."""
    low, high, whole = 0, n - 1, running[n - 1]
    while low < high:
        middle = (low + high) >> 1
        if running[middle] > quantile * whole or running[middle] == whole:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def greedy_rounds(
    pool: np.ndarray,
    rows: SparseRows,  # in: with factors and feature weights multiplied in
    transposed: SparseRows,  # in: the same matrix by columns
    sample_weight: np.ndarray,  # in [row]
    draws: np.ndarray,  # in [round, trial], in [0, 1)
    trials: Trials,  # in and out
    chosen: np.ndarray,  # out [round]
    first: int,
    end: int,
) -> None:
    """Choose a centre in each of a range of rounds. Arrays over the rows are padded with zeros to whole vectors."""
    worker = parallel_region(pool)
    n = len(rows.starts) - 1
    for step in range(first, end):
        n_trials = len(trials.rows) if step else 1
        for trial in tasks(worker, n_trials):
            _evaluate(rows, transposed, sample_weight, trials, trial)
        for _ in tasks(worker, 1):
            chosen[step] = _accept_best(trials, n_trials, sample_weight, n)
            for trial in range(len(trials.rows)):
                trials.rows[trial] = _draw(trials.running, n, draws[step, trial])
