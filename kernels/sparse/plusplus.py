"""Greedy k-means++ on sparse rows. A trial reads only the rows that share a column with it."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import kernel, subroutine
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
    rows: np.ndarray  # [trial]: the rows on trial.
    current: np.ndarray  # [row]: the squared distance to the nearest chosen centre.
    running: np.ndarray  # [row]: its running weighted sum.


@subroutine
def _between(rows: SparseRows, a: int, b: int) -> float:
    """The squared distance between two rows, from differences."""
    e, f, distance = rows.starts[a], rows.starts[b], 0.0
    while e < rows.starts[a + 1] or f < rows.starts[b + 1]:
        in_a = e < rows.starts[a + 1] and (f == rows.starts[b + 1] or rows.columns[e] <= rows.columns[f])
        in_b = f < rows.starts[b + 1] and (e == rows.starts[a + 1] or rows.columns[f] <= rows.columns[e])
        difference = (rows.values[e] if in_a else 0.0) - (rows.values[f] if in_b else 0.0)
        e, f, distance = e + in_a, f + in_b, distance + difference * difference
    return distance


@kernel
def greedy_rounds(
    pool: np.ndarray,
    rows: SparseRows,
    transposed: SparseRows,
    weights: np.ndarray,
    draws: np.ndarray,
    trials: Trials,
    chosen: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Judge the trials of each round in a range, and draw the next from draws[round, trial] in [0, 1).

    The rows' values include their factors and the feature weights. What has an item for each row is
    padded with zeros to a multiple of LANES.
    """
    worker = parallel_region(pool)
    n = len(rows.starts) - 1
    for step in range(first, end):
        n_trials = len(trials.rows) if step else 1
        for trial in tasks(worker, n_trials):
            row, nearest = trials.rows[trial], trials.nearest[trial]
            for i in range(0, n, LANES):
                store(nearest, i, load(rows.squares, i) + rows.squares[row])
            for e in range(rows.starts[row], rows.starts[row + 1]):
                j, pull = rows.columns[e], 2 * rows.values[e]
                for f in range(transposed.starts[j], transposed.starts[j + 1]):
                    nearest[np.uint32(at(transposed.columns, f))] -= pull * at(transposed.values, f)
            cost = zeros(np.float64, LANES)
            for i in range(0, n, LANES):
                unsure = bits(load(nearest, i) < (load(rows.squares, i) + rows.squares[row]) * _CANCELLATION)
                while unsure:
                    nearest[i + lowest_bit(unsure)] = _between(rows, row, i + lowest_bit(unsure))
                    unsure &= unsure - 1
                distances = minimum(load(nearest, i), load(trials.current, i))
                store(nearest, i, distances)
                cost += distances * load(weights, i)
            trials.costs[trial] = total(cost)
        for _ in tasks(worker, 1):
            winner, running = 0, 0.0
            for trial in range(n_trials):
                if trials.costs[trial] < trials.costs[winner]:
                    winner = trial
            chosen[step] = trials.rows[winner]
            for i in range(n):
                trials.current[i] = at(trials.nearest, (winner, i))
                running += at(trials.current, i) * at(weights, i)
                trials.running[i] = running
            for trial in range(len(trials.rows)):
                low, high = 0, n - 1
                while low < high:  # Never a row that costs nothing, unless all do.
                    middle = (low + high) >> 1
                    if trials.running[middle] > draws[step, trial] * running or trials.running[middle] == running:
                        high = middle
                    else:
                        low = middle + 1
                trials.rows[trial] = low
