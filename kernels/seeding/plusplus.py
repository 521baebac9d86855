"""Greedy k-means++ on tiles: every trial of a round is scored in one pass."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import LANES, minimum, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .coded_tiles import coded_distances, copy_row

_TILES_PER_TASK = 8


class Trials(NamedTuple):
    """Even rounds write half 0 of each array and read half 1; odd rounds the reverse."""

    nearest: np.ndarray  # [half, trial, row]: the squared distance to the nearest centre, were this one chosen.
    costs: np.ndarray  # [half, trial, tile]: its weighted sum.
    rows: np.ndarray  # [round, trial]: the rows on trial.
    winners: np.ndarray  # [round]: the trial that won.
    copies: np.ndarray  # [trial, feature]: the rows on trial in this round.


@helper
def passing(sums: np.ndarray, first: int, end: int, target: float) -> tuple[int, float]:
    """The item at which the running sum passes `target`, and what is left of that. Never a 0, unless all are."""
    found, passed = first, 0.0
    for i in range(first, end):
        if at(sums, i) > 0:
            found, target, passed = i, target - passed, at(sums, i)
            if target < passed:
                break
    return found, target


@helper
def _draw(trials: Trials, half: int, winner: int, weights: np.ndarray, target: float) -> int:
    """The row at which the running cost passes `target`. Never one that costs nothing, unless all do."""
    tile, target = passing(trials.costs[half, winner], int64(0), trials.costs.shape[2], target)
    row = int64(0)
    for i in range(tile * TILE, (tile + 1) * TILE):
        cost = at(trials.nearest, (half, winner, i)) * at(weights, i)
        if cost > 0:
            row, target = i, target - cost
            if target < 0:
                break
    return row


@kernel
def greedy_rounds(
    pool: np.ndarray,
    tiles: np.ndarray,
    quantised: bool,
    weights: np.ndarray,
    draws: np.ndarray,
    trials: Trials,
    first: int,
    end: int,
) -> None:
    """Judge the trials of each round in a range, and draw the next from draws[round, trial] in [0, 1)."""
    worker = parallel_region(pool)
    n_tiles, d, _ = tiles.shape
    nearest, costs, rows, winners, copies = trials
    for step in range(first, end):
        half, n_trials = step & 1, rows.shape[1] if step else 1
        for trial in tasks(worker, n_trials):
            copy_row(tiles, at(rows, (step, trial)), quantised, copies, trial)
        for task in tasks(worker, ceil_div(n_tiles, _TILES_PER_TASK)):
            previous = winners[step - 1] if step else 0
            for t in range(task * _TILES_PER_TASK, min(n_tiles, (task + 1) * _TILES_PER_TASK)):
                for trial in range(n_trials):
                    if quantised:
                        squares = coded_distances(tiles, t, copies, trial)
                    else:
                        squares = zeros(tiles, TILE)
                        for f in range(d):
                            difference = load(tiles, (t, f, 0), TILE) - at(copies, (trial, f))
                            squares += difference * difference  # Not fused, so that every CPU draws the same rows.
                    if step:
                        squares = minimum(squares, load(nearest, (1 - half, previous, t * TILE), TILE))
                    store(nearest, (half, trial, t * TILE), squares)
                    costs[half, trial, t] = total(squares * load(weights, t * TILE, TILE))
        for _ in tasks(worker, 1):
            least, winner = np.inf, int64(0)
            for trial in range(n_trials):
                sums = zeros(tiles, LANES)
                for t in range(0, n_tiles, LANES):
                    sums += load(costs, (half, trial, t))
                if total(sums) < least:
                    least, winner = total(sums), trial
            winners[step] = winner
            for trial in range(rows.shape[1] if step + 1 < len(rows) else 0):
                rows[step + 1, trial] = _draw(trials, half, winner, weights, least * at(draws, (step, trial)))
