"""Lower bounds on the distances to groups of centres, from a few principal axes.

A point's *projection* is its coordinates on orthonormal axes, and then the length of what they leave out.
Two projections are never farther apart than their points, and they are much cheaper to score.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF, UNDERFLOW, stage
from fastkm.kernels.dense.rows import Rows, locate
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import largest, total
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.memory import at, gather, load, load_tuple, on_stack, put, splat_rows, store
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    absolute,
    fma,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .bounds import Bounds
from .candidates import MAX_BLOCK
from .codes import ROUNDING_RATE, ROW_LEVELS, lower_bound, scale_of_levels
from .groups import ERROR, Groups, pack_group
from .ranking import STRIP, rank_group
from .row_codes import encode_staged
from .runs import ROW_RUN_NORM, scale_for_runs

_LIST = MAX_BLOCK + STRIP
#: The centres' projections must be right to this share of their norms.
CENTER_RATE = 1e-5


class Projection(NamedTuple):
    axes: np.ndarray  # [feature, axis], float32. The last axis is zeros, and its place takes the length left out.
    shift: float  # Is taken from that length, so that it needs fewer levels.
    centers: np.ndarray  # [centre, axis]: their projections, float64.
    unit_frame: np.ndarray  # A frame that leaves projections as they are.


class Scratch(NamedTuple):
    """For each thread."""

    staged: np.ndarray  # [thread, BATCH, feature]
    projected: np.ndarray  # [thread, BATCH, axis]
    words: np.ndarray  # [thread, row of a block, word]


@helper
def _project(staged: np.ndarray, d: int, axes: np.ndarray, listed: np.ndarray, projected: np.ndarray) -> None:
    members = load_tuple(listed, 0, BATCH)
    for j in range(0, axes.shape[1], LANES):
        sums = zeros(np.float32, LANES, BATCH)
        for f in range(d):
            sums = fma(splat_rows(staged, members, f), load(axes, (f, j)), sums)
        store(projected, (0, j), sums)


@helper
def _complete(projected: np.ndarray, member: int, norm: float, d: int, shift: float) -> tuple[np.float32, float]:
    """Add the length left out of a row of that squared norm. Gives the scale of its levels, and its error so far."""
    width, squares, peak = projected.shape[1], zeros(np.float32, LANES), zeros(np.float32, LANES)
    for j in range(0, width, LANES):
        values = load(projected, (member, j))
        squares, peak = fma(values, values, squares), maximum(absolute(values), peak)
    left_out, length = math.sqrt(max(norm - np.float64(total(squares)), 0.0)), math.sqrt(norm)
    put(projected, (member, width - 1), left_out - shift)
    # Each coordinate is a float32 sum of d products. The difference of squares is then off by `rate` times the norm.
    coordinate_rate = 1.01 * (d + 8) * ROUNDOFF * math.sqrt(width)
    rate = 2.1 * coordinate_rate + 2 * (d + width) * ROUNDOFF
    error = rate * norm / (max(left_out, math.sqrt(rate) * length) + UNDERFLOW)
    error += (coordinate_rate + CENTER_RATE) * length + 2 * ROUNDOFF * shift + 2 * UNDERFLOW
    peak_of_all = max(np.float64(largest(peak)), abs(left_out - shift))
    return scale_of_levels(norm + shift * shift, peak_of_all, int64(ROW_LEVELS)), error


@kernel
def bound_by_projection(
    pool: np.ndarray,
    rows: Rows,  # in
    frame: np.ndarray,  # in
    projection: Projection,  # in
    groups: Groups,  # out: the encoded projections of the centres, in 8 bits.
    scratch: Scratch,
    bounds: Bounds,  # out, for every block. A row's upper bound is infinite.
    labels: np.ndarray,  # out: the centre whose projection seems nearest.
) -> None:
    """Give the rows of `wide.label_by_groups` bounds to start from, as if an earlier call had left them."""
    worker = parallel_region(pool)
    thread, (_, n_groups, block_rows) = worker[THREAD], bounds.lower.shape
    staged, projected, words = scratch.staged[thread], scratch.projected[thread], scratch.words[thread]
    axes, shift, centers, unit_frame = projection
    width, n_words = axes.shape[1], groups.panels.shape[1]
    for g in tasks(worker, n_groups):
        pack_group(groups, g, centers, centers, width, unit_frame, projected)

    scores, best = on_stack(np.float32, 2, _LIST), on_stack(np.float32, _LIST)
    slacks, errors = on_stack(np.float32, _LIST), on_stack(np.float32, _LIST)
    listed, best_groups, norms = on_stack(np.int32, _LIST), on_stack(np.int32, _LIST), on_stack(np.float64, BATCH)
    spread = 2 * ROUNDING_RATE + (2 * groups.mark_mask + 18) * ROUNDOFF
    for b in tasks(worker, ceil_div(rows.n, block_rows)):
        start, lower = b * block_rows, bounds.lower[b]
        size = min(block_rows, rows.n - start)
        for r in range(0, _LIST, LANES):
            store(listed, r, minimum(lane_numbers(LANES) + r, max(size, BATCH) - 1))
            store(best, r, zeros(np.float32, LANES) + np.inf)
            store(best_groups, r, zeros(np.int32, LANES))
            store(scores, (0, r), zeros(np.float32, LANES))
        for first in range(0, size, BATCH):
            for member in range(BATCH):
                row = locate(rows, start + min(first + member, size - 1))
                put(norms, member, stage(row, frame, staged, member)[0])
            _project(staged, rows.d, axes, listed, projected)
            for member in range(BATCH):
                r = first + member
                scale, error = _complete(projected, member, at(norms, member), rows.d, shift)
                if SUMS_IN_16_BITS:
                    scale = scale_for_runs(projected, member, width, scale, ROW_RUN_NORM)
                rounding, _, slack = encode_staged(projected, member, width, scale, groups.in_bytes, words, r, n_words)
                put(errors, r, 1.001 * (error + rounding))
                put(slacks, r, slack)
        for g in range(n_groups):
            rank_group(groups.ranker, words, groups, g, listed, size, scores, False)
            for r in range(0, size, LANES):
                score, error = load(scores, (0, r)), load(errors, r) + at(groups.statistics, (ERROR, g))
                store(lower, (g, r), lower_bound(score, load(slacks, r), error, spread) * (1 - 2 * CENTER_RATE))
                wins = score < load(best, r)
                store(best, r, where(wins, score, load(best, r)))
                store(best_groups, r, where(wins, g, load(best_groups, r)))
        for r in range(0, size, LANES):
            places = load(best_groups, r) * groups.size + (reinterpret(load(best, r), np.int32) & groups.mark_mask)
            is_row = lane_numbers(LANES) < size - r
            store(labels, start + r, where(is_row, maximum(gather(groups.members, places), 0), -1))
            store(bounds.upper, (b, r), zeros(np.float32, LANES) + np.inf)
