"""A pass of mini-batch k-means with moving averages, over encoded rows.

One task does all the arithmetic of one centre in the order of its rows, so no result depends on the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import UNDERFLOW
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import largest, total
from fastkm.kernels.simd.memory import address_of, at, load, prefetch, put, store, tail
from fastkm.kernels.simd.vector import LANES, absolute, fma, maximum, splat, unpack, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks
from fastkm.kernels.wide.codes import CENTER_LEVELS, FINE_LEVELS, NARROW_LEVELS, biased, encode, scale_of_levels
from fastkm.kernels.wide.groups import N_TERMS, NORM, SCALE, STEP, Groups
from fastkm.kernels.wide.ranking import STRIP
from fastkm.kernels.wide.row_codes import decode
from fastkm.kernels.wide.runs import CENTER_RUN_NORM, scale_for_runs

from .codebook import (
    AXIS_MASS,
    COSTLIEST_ROW,
    HIGHEST_COST,
    MASS,
    PRICE,
    REMOVAL_COST,
    RSS,
    SHARE,
    SIDE_SUM,
    SIDE_WEIGHT,
    Assignment,
    Codebook,
    EncodedRows,
)
from .shortlists import relabel

# The vectors of a thread's scratch space: a row's offset from its centre, and the sum of those on each side.
_OFFSET, _SIDE, N_SCRATCH = 0, 1, 3

_CENTERS_PER_TASK = 4
_ROWS_AHEAD = 8
# A new axis points along a row's offset. It is so short that the first batch replaces it.
_NEW_AXIS = 2.0**-10
_TINY_MASS = 1e-30


class Batch(NamedTuple):
    """Scratch space for the batch at hand."""

    rows: np.ndarray  # Its rows, grouped by label, with room for a strip of padding.
    starts: np.ndarray  # [centre], and two more: where each group starts.


class Schedule(NamedTuple):
    """How the centres learn in one pass."""

    n_batches: int
    #: Varies which rows share a batch.
    salt: int
    #: The share of the weight behind a centre that is left after a batch, and of that behind its axis.
    decay: float
    axis_decay: float
    #: Whether a centre is scored at unit length, as cosine needs. The frame must then have no shift.
    spherical: bool


@helper
def _row_of(stratum: int, b: int, schedule: Schedule) -> int:
    """Each run of `n_batches` rows gives one to each batch, so sorted rows are spread evenly. A hash picks which."""
    n_batches = schedule.n_batches
    place = b + (((stratum + schedule.salt) * 0x9E3779B1 & 0xFFFFFFFF) * n_batches >> 32)
    return stratum * n_batches + place - n_batches * (place >= n_batches)


@subroutine
def _group_by_label(labels: np.ndarray, b: int, schedule: Schedule, k: int, batch: Batch) -> None:
    """A counting sort of the rows of batch b."""
    rows, starts = batch
    for c in range(k + 2):
        put(starts, c, 0)
    for is_counted in range(2):
        for stratum in range(ceil_div(len(labels), schedule.n_batches)):
            i = _row_of(stratum, b, schedule)
            if i < len(labels):
                slot = at(labels, i) + 2 - is_counted
                if is_counted:
                    put(rows, at(starts, slot), i)
                put(starts, slot, at(starts, slot) + 1)
        for c in range(0 if is_counted else k):
            put(starts, c + 2, at(starts, c + 2) + at(starts, c + 1))
    store(rows, at(starts, k), splat(np.int32(0), STRIP))


@subroutine
def _encode_center(codebook: Codebook, c: int, d: int, n_words: int, in_bytes: bool, spherical: bool) -> None:
    """In 7 bits even where 8 would do, so that every CPU finds the same scores."""
    means, words, n_levels = codebook.means, codebook.words, int64(NARROW_LEVELS if in_bytes else FINE_LEVELS)
    squares = peak = zeros(np.float32, LANES)
    for j in range(0, d, LANES):
        values = load(means, (c, j))
        squares, peak = fma(values, values, squares), maximum(absolute(values), peak)
    scale = scale_of_levels(total(squares), largest(peak), n_levels)
    if in_bytes:
        scale = scale_for_runs(means, c, d, scale, CENTER_RUN_NORM)
    norm, _, _, _, _ = encode(means, c, d, scale, n_levels, words, c)
    for w in range(0, n_words * in_bytes, STEP):
        store(words, (c, w), biased(load(words, (c, w), STEP), int64(CENTER_LEVELS)))
    put(words, (c, n_words + NORM), (1.0 if spherical else norm) + at(codebook.statistics, (c, PRICE)))
    put(words, (c, n_words + SCALE), -2 * scale / (math.sqrt(norm) + UNDERFLOW if spherical else 1.0))


@helper
def _sum_sides(
    rows: EncodedRows,
    batch: Batch,
    scores: np.ndarray,
    codebook: Codebook,
    c: int,
    n_words: int,
    in_bytes: bool,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """Sum the offsets of centre c's rows on each side of its axis, and give the sides' weights."""
    means, axes, statistics = codebook.means, codebook.axes, codebook.statistics
    width, squares = means.shape[1], zeros(np.float32, LANES)
    for j in range(0, width, LANES):
        store(scratch, (_SIDE, j), zeros(np.float32, LANES, 2))
        squares = fma(load(axes, (c, j)), load(axes, (c, j)), squares)
    length, weight_0, weight_1 = math.sqrt(total(squares)), 0.0, 0.0
    for place in range(at(batch.starts, c), at(batch.starts, c + 1)):
        i, coming = int64(at(batch.rows, place)), at(batch.rows, place + _ROWS_AHEAD)
        for w in range(0, n_words + N_TERMS + LANES - 1, LANES):
            prefetch(address_of(rows.words, (coming, 0)) + 4 * w)
        prefetch(address_of(rows.weights, coming))
        prefetch(address_of(scores, (0, coming)))
        prefetch(address_of(scores, (1, coming)))
        weight, scale = at(rows.weights, i), at(rows.words, (i, n_words + SCALE))
        squares = products = zeros(np.float32, LANES)
        for j in range(0, width, LANES):
            offset = decode(rows.words, i, j, n_words, in_bytes) * scale - load(means, (c, j))
            store(scratch, (_OFFSET, j), offset)
            squares, products = fma(offset, offset, squares), fma(offset, load(axes, (c, j)), products)
        cost, position = weight * total(squares), total(products) / (length + UNDERFLOW)
        if length == 0:
            for j in range(0, width, LANES):
                store(axes, (c, j), load(scratch, (_OFFSET, j)) * _NEW_AXIS)
            position = math.sqrt(total(squares))
            length = position * _NEW_AXIS
        side = int64(position > (0.5 - at(statistics, (c, SHARE))) * length)
        for j in range(0, width, LANES):
            store(
                scratch, (_SIDE + side, j), fma(load(scratch, (_OFFSET, j)), weight, load(scratch, (_SIDE + side, j)))
            )
        weight_0, weight_1 = weight_0 + weight * (1 - side), weight_1 + weight * side
        _tally(statistics, c, SIDE_WEIGHT + side, weight)
        _tally(statistics, c, SIDE_SUM + side, weight * position)
        _tally(statistics, c, int64(RSS), cost)
        _tally(statistics, c, int64(REMOVAL_COST), weight * (at(scores, (1, i)) - at(scores, (0, i))))
        if cost > at(statistics, (c, HIGHEST_COST)):
            put(statistics, (c, HIGHEST_COST), cost)
            put(statistics, (c, COSTLIEST_ROW), i)
    return weight_0, weight_1


@helper
def _tally(statistics: np.ndarray, c: int, statistic: int, amount: float) -> None:
    put(statistics, (c, statistic), at(statistics, (c, statistic)) + amount)


@helper
def _move_center(
    codebook: Codebook, c: int, weight_0: float, weight_1: float, schedule: Schedule, scratch: np.ndarray
) -> None:
    """Update the moving averages of centre c and of its two sides, which is a step of two-means within it."""
    means, axes, statistics = codebook.means, codebook.axes, codebook.statistics
    mass = at(statistics, (c, MASS)) * schedule.decay + weight_0 + weight_1
    put(statistics, (c, MASS), mass)
    if weight_0 + weight_1 > _TINY_MASS:
        kept, share_1 = at(statistics, (c, AXIS_MASS)) * schedule.axis_decay, at(statistics, (c, SHARE))
        mass_0, mass_1 = kept * (1 - share_1) + weight_0 + _TINY_MASS, kept * share_1 + weight_1 + _TINY_MASS
        carried = kept * share_1 * (1 - share_1) * (1 / mass_0 + 1 / mass_1)
        put(statistics, (c, AXIS_MASS), mass_0 + mass_1)
        put(statistics, (c, SHARE), mass_1 / (mass_0 + mass_1))
        for j in range(0, means.shape[1], LANES):
            sum_0, sum_1 = unpack(load(scratch, (_SIDE, j), LANES, 2))
            store(means, (c, j), load(means, (c, j)) + (sum_0 + sum_1) * (1 / mass))
            store(axes, (c, j), load(axes, (c, j)) * carried + sum_1 * (1 / mass_1) - sum_0 * (1 / mass_0))


@kernel
def train_batches(
    pool: np.ndarray,
    rows: EncodedRows,  # in
    d: int,
    k: int,  # The centres that exist so far.
    codebook: Codebook,  # in and out
    assignment: Assignment,  # in and out
    schedule: Schedule,
    groups: Groups,  # Scratch: one group of neighbours for each thread.
    batch: Batch,  # Scratch
    all_scratch: np.ndarray,  # Scratch [thread, N_SCRATCH, feature]
    first: int,
    end: int,
) -> None:
    """Learn from a range of the batches of one pass."""
    worker = parallel_region(pool)
    thread, n_words, in_bytes = worker[THREAD], groups.panels.shape[1], groups.in_bytes
    n_tasks, scratch = ceil_div(k, _CENTERS_PER_TASK), all_scratch[thread]
    for b in range(first, end):
        for task in tasks(worker, 1 + n_tasks):
            if task == 0:
                _group_by_label(assignment.labels, b, schedule, k, batch)
            for c in range(max(0, task - 1) * _CENTERS_PER_TASK, min(k, task * _CENTERS_PER_TASK)):
                _encode_center(codebook, c, d, n_words, in_bytes, schedule.spherical)
        for task in tasks(worker, n_tasks):
            for c in range(task * _CENTERS_PER_TASK, min(k, (task + 1) * _CENTERS_PER_TASK)):
                start = int64(at(batch.starts, c))
                count = at(batch.starts, c + 1) - start
                if count:
                    relabel(rows.words, tail(batch.rows, start), count, c, codebook, assignment, groups, thread)
        for _ in tasks(worker, 1):
            _group_by_label(assignment.labels, b, schedule, k, batch)
        for task in tasks(worker, n_tasks):
            for c in range(task * _CENTERS_PER_TASK, min(k, (task + 1) * _CENTERS_PER_TASK)):
                weight_0, weight_1 = _sum_sides(rows, batch, assignment.scores, codebook, c, n_words, in_bytes, scratch)
                _move_center(codebook, c, weight_0, weight_1, schedule, scratch)
