"""Centroid reduction: running totals for each cluster, updated from the rows that moved.

Sums are pairs of float64, a value and its rounding error. A row that leaves therefore takes out
what it brought, no error builds up, and the order of the rows all but ceases to matter.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from .across import bits, total
from .distance import weighted_squares
from .jit import helper, int64, kernel
from .lists import append
from .memory import address_of, at, gather, load, on_stack, prefetch, store
from .rows import AHEAD_BYTES, EXACT_LANES, Row, Rows, locate, read, rows_ahead
from .tasks import SIZE, ceil_div, fork, share
from .vector import LANES, Lanes, convert, lane_numbers, product_error, splat, where, zeros

VALUE, CARRY = range(2)
# A cluster's figures. COUNT and ARRIVED are in rows of positive weight. GROSS is all that was
# ever added to RSS, which says how many of its digits are still good.
WEIGHT, WEIGHT_CARRY, COUNT, RSS, GROSS, ARRIVED, TOUCHED, N_FIGURES = 0, 1, 2, 3, 4, 5, 6, 8

SHIFTS = 4

_MOST_SLABS = 64
# Slabs stay small beside X, and merging them stays cheap beside filling them.
_SLAB_ROWS_PER_CLUSTER = 256
_LEAST_SLAB_ROWS = 4096
_MOST_CANCELLATION = 1e3
_CLUSTERS_PER_TASK = 8
_SYNC_ROWS = 1 << 14
_BATCH_ROWS = 512
_LIST = _BATCH_ROWS + 2 * LANES

# What a row adds to the figures as it leaves or arrives, in a count and in a recount; and each unit of its RSS.
_TALLIES, _RATES = np.zeros((2, 2, N_FIGURES)), np.zeros((2, N_FIGURES))
_TALLIES[:, :, TOUCHED], _TALLIES[:, :, COUNT], _TALLIES[0, 1, ARRIVED] = 1, (-1, 1), 1
_RATES[:, RSS], _RATES[1, GROSS] = (-1, 1), 1


class Ledger(NamedTuple):
    """Slab 0 holds the totals. Each other slab collects the changes in one fixed range of rows."""

    sums: np.ndarray  # [slab, cluster, VALUE or CARRY, feature]
    figures: np.ndarray  # [slab, cluster, figure]
    anchors: np.ndarray  # The centres that RSS is measured from.
    counted: np.ndarray  # The cluster that each row is counted in, or -1.
    stale: np.ndarray  # [cluster] and one more: whether it, and whether any, must be counted afresh.


@register_jitable
def slab_count(n: int, k: int) -> int:
    """It depends on the shape alone, so no sum depends on the number of threads."""
    return max(1, min(_MOST_SLABS, n // max(_LEAST_SLAB_ROWS, _SLAB_ROWS_PER_CLUSTER * k)))


@helper
def two_sum(value: Lanes, carry: Lanes, term: Lanes) -> tuple[Lanes, Lanes]:
    """Add `term` to value + carry, and lose nothing to rounding (Knuth)."""
    added = value + term
    share = added - value
    return added, carry + ((value - (added - share)) + (term - share))


@helper
def _add_to_sum(sums: np.ndarray, slab: int, c: int, j: int, term: Lanes, carry: Lanes) -> None:
    """`carry` replaces the sum's own, and must include it."""
    value, carry = two_sum(load(sums, (slab, c, VALUE, j), EXACT_LANES), carry, term)
    store(sums, (slab, c, VALUE, j), value)
    store(sums, (slab, c, CARRY, j), carry)


@helper
def _add_row(
    sums: np.ndarray, slab: int, c: int, row: Row, weight: float, centers: np.ndarray, weights: np.ndarray
) -> float:
    """Add weight * row to cluster c's sum, and give the row's squared distance from its centre."""
    squares = zeros(np.float64, EXACT_LANES)
    for j in range(0, row[1], EXACT_LANES):
        x = read(row, j, EXACT_LANES)
        squares += weighted_squares(x, centers, c, weights, j)
        carry = load(sums, (slab, c, CARRY, j), EXACT_LANES)
        _add_to_sum(sums, slab, c, j, x * weight, carry if weight * weight == 1 else carry + product_error(x, weight))
    return total(squares)


@helper
def _add_figures(figures: np.ndarray, slab: int, c: int, weight: float, others: Lanes) -> None:
    """Add `weight` with a carry, and plainly every other lane of `others`."""
    figure = lane_numbers(N_FIGURES)
    _, carry = two_sum(at(figures, (slab, c, WEIGHT)), 0.0, weight)
    terms = where(figure == WEIGHT, weight, others + where(figure == WEIGHT_CARRY, splat(carry, N_FIGURES), 0.0))
    store(figures, (slab, c, 0), load(figures, (slab, c, 0), N_FIGURES) + terms)


@helper
def _residual(sums: np.ndarray, figures: np.ndarray, c: int, j: int, center: Lanes) -> Lanes:
    """The weighted sum of (row - center) over cluster c."""
    weight = at(figures, (c, WEIGHT))
    small = product_error(center, weight) + center * at(figures, (c, WEIGHT_CARRY))
    value, carry = load(sums, (c, VALUE, j), EXACT_LANES), load(sums, (c, CARRY, j), EXACT_LANES)
    return (value - center * weight) + (carry - small)


@helper
def _clear(sums: np.ndarray, figures: np.ndarray, slab: int, c: int) -> None:
    for j in range(0, sums.shape[3], EXACT_LANES):
        store(sums, (slab, c, VALUE, j), zeros(np.float64, EXACT_LANES, 2))
    store(figures, (slab, c, 0), zeros(np.float64, N_FIGURES))


@kernel
def update_ledger(
    team: np.ndarray,
    rows: Rows,
    sample_weight: np.ndarray,
    centers: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    ledger: Ledger,
) -> None:
    """Make the totals those of `labels`, with RSS measured from `centers`.

    `labels` and `counted` are padded alike to a multiple of LANES.
    """
    crew = fork(team)
    sums, figures, anchors, counted, stale = ledger
    n_slabs, k = len(sums), len(centers)
    n_cluster_tasks = ceil_div(k, _CLUSTERS_PER_TASK)
    # With few slabs, threads share each by cluster. That changes no sum's order.
    n_parts = min(k, ceil_div(team[SIZE], n_slabs))
    n_vectors = ceil_div(rows.n, LANES)
    look_ahead = rows_ahead(rows.d)
    moved = on_stack(np.int32, _LIST)

    for task in share(crew, n_cluster_tasks):
        stale[k] = 0
        for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
            change = zeros(np.float64, EXACT_LANES)
            for j in range(0, rows.d, EXACT_LANES):
                center, anchor = load(centers, (c, j), EXACT_LANES), load(anchors, (c, j), EXACT_LANES)
                step = center - anchor
                pull = step * at(figures, (0, c, WEIGHT)) - _residual(sums[0], figures[0], c, j, anchor) * 2.0
                change += load(weights, j, EXACT_LANES) * step * pull
                store(anchors, (c, j), center)
            figures[0, c, RSS] += total(change)
            figures[0, c, GROSS] += max(total(change), 0.0)
            figures[0, c, ARRIVED] = 0

    for recount in range(2):
        for task in share(crew, n_slabs * n_parts):
            slab, part = task // n_parts, task % n_parts
            low, high = k * part // n_parts, k * (part + 1) // n_parts
            first, end = n_vectors * slab // n_slabs * LANES, n_vectors * (slab + 1) // n_slabs * LANES
            count = int64(0)
            for start in range(first, end, LANES):
                prefetch(address_of(labels, start) + AHEAD_BYTES)
                prefetch(address_of(counted, start) + AHEAD_BYTES)
                new, old = load(labels, start), load(counted, start)
                is_mine = ((old >= low) & (old < high)) | ((new >= low) & (new < high))
                count = append(moved, count, start, (new != old) & is_mine & (lane_numbers(LANES) < rows.n - start))
                if count < _BATCH_ROWS and start + LANES < end:
                    continue
                for place in range(count):
                    i = int64(at(moved, place))
                    row = locate(rows, i, at(moved, min(place + look_ahead, count - 1)))
                    weight = at(sample_weight, i) if len(sample_weight) else 1.0
                    for side in range(2):  # It leaves one cluster, and arrives in another.
                        c, signed = int64(at(labels if side else counted, i)), weight if side else -weight
                        if low <= c < high and weight:
                            cost = weight * _add_row(sums, slab, c, row, signed, centers, weights)
                            terms = load(_TALLIES, (recount, side, 0), N_FIGURES)
                            _add_figures(figures, slab, c, signed, terms + load(_RATES, (side, 0), N_FIGURES) * cost)
                    if n_parts == 1:  # Otherwise another part may still need the old label.
                        counted[i] = at(labels, i)
                count = int64(0)

        for task in share(crew, n_cluster_tasks):
            for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
                for slab in range(1, n_slabs):
                    if at(figures, (slab, c, TOUCHED)):
                        for j in range(0, rows.d, EXACT_LANES):
                            carry = load(sums, (0, c, CARRY, j), EXACT_LANES)
                            carry += load(sums, (slab, c, CARRY, j), EXACT_LANES)
                            _add_to_sum(sums, int64(0), c, j, load(sums, (slab, c, VALUE, j), EXACT_LANES), carry)
                        more = load(figures, (slab, c, 0), N_FIGURES)
                        _add_figures(figures, int64(0), c, at(figures, (slab, c, WEIGHT)), more)
                        _clear(sums, figures, slab, c)
                is_empty, arrived = figures[0, c, COUNT] == 0, figures[0, c, ARRIVED]
                is_stale = recount == 0 and figures[0, c, GROSS] > _MOST_CANCELLATION * figures[0, c, RSS]
                stale[c] = is_stale and not is_empty
                if is_stale or is_empty:
                    _clear(sums, figures, int64(0), c)
                    figures[0, c, ARRIVED] = arrived
                if stale[c]:
                    stale[k] = 1

        again = recount == 0 and stale[k] != 0
        for task in share(crew, ceil_div(rows.n, _SYNC_ROWS) if again or n_parts > 1 else 0):
            for first in range(task * _SYNC_ROWS, min(rows.n, (task + 1) * _SYNC_ROWS), LANES):
                new = load(labels, first)
                if again:
                    new = where(gather(stale, where(new < 0, 0, new)) != 0, -1, new)
                if bits(new != load(counted, first)):
                    store(counted, first, new)
        if not again:
            return


@kernel
def move_centers(
    team: np.ndarray,
    sums: np.ndarray,
    figures: np.ndarray,
    centers: np.ndarray,
    weights: np.ndarray,
    single: bool,
    spherical: bool,
    means: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Each cluster's mean: of unit length if `spherical`, and rounded to float32 if `single`.

    A cluster without rows, or without a direction, keeps its centre. `summary` gets the total RSS,
    the rows that moved, the empty clusters and the total squared shift; the rest of it is scratch.
    """
    crew = fork(team)
    k, width = len(centers), sums.shape[2]
    for task in share(crew, ceil_div(k, _CLUSTERS_PER_TASK)):
        for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
            inverse = 1 / (at(figures, (c, WEIGHT)) + at(figures, (c, WEIGHT_CARRY)))
            squares = zeros(np.float64, EXACT_LANES)
            for j in range(0, width, EXACT_LANES):
                mean = (load(sums, (c, VALUE, j), EXACT_LANES) + load(sums, (c, CARRY, j), EXACT_LANES)) * inverse
                mean += _residual(sums, figures, c, j, mean) * inverse
                store(means, (c, j), mean)
                squares += load(weights, j, EXACT_LANES) * mean * mean
            stretch = 1 / math.sqrt(total(squares)) if spherical else 1.0
            squares = zeros(np.float64, EXACT_LANES)
            for j in range(0, width, EXACT_LANES):
                mean = center = load(centers, (c, j), EXACT_LANES)
                if at(figures, (c, COUNT)) and stretch < np.inf:
                    mean = load(means, (c, j), EXACT_LANES) * stretch
                    if single:
                        mean = convert(convert(mean, np.float32), np.float64)
                store(means, (c, j), mean)
                squares += load(weights, j, EXACT_LANES) * (mean - center) * (mean - center)
            summary[SHIFTS + c] = total(squares)
    for _ in share(crew, 1):
        rss = moved = empty = shift = 0.0
        for c in range(k):
            rss, moved = rss + at(figures, (c, RSS)), moved + at(figures, (c, ARRIVED))
            empty, shift = empty + (at(figures, (c, COUNT)) == 0), shift + at(summary, SHIFTS + c)
        summary[0], summary[1], summary[2], summary[3] = rss, moved, empty, shift
