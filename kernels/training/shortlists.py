"""Approximate labels for the trainer: a row meets the neighbours of its last centre, and those on its shortlist.

In many dimensions the centres that compete for a row are often no neighbours of each other. The neighbours find
such centres in time, and the shortlist remembers them.
"""

import numpy as np

from fastkm.kernels.dense.frame import FAR
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import first_lane, total_of_each
from fastkm.kernels.simd.dots import byte_dot, short_dot
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import (
    address_of,
    at,
    gather,
    load,
    load_columns,
    load_rows,
    load_tuple,
    on_stack,
    prefetch,
    put,
    splat_each,
    store,
)
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    Lanes,
    lane_numbers,
    maximum,
    reinterpret,
    splat,
    unpack,
    where,
    zeros,
)
from fastkm.kernels.wide.groups import N_TERMS, NORM, SCALE, STEP, Groups
from fastkm.kernels.wide.ranking import rank_group
from fastkm.kernels.wide.scores import score_of

from .codebook import SHORTLIST, Assignment, Codebook

# A row's candidates fill one vector: the best two neighbours, its shortlist but for the last, and their twins.
_FIRST_REMEMBERED, _FIRST_TWIN, _ROOM = 2, SHORTLIST + 1, 3 * LANES
# A centre that scores this many times the best is unlikely to win the row later, and is forgotten.
_FORGOTTEN = 1.4
_ROWS_AHEAD = 8


@helper
def _gather_neighbours(codebook: Codebook, c: int, groups: Groups, g: int) -> None:
    """Transpose the codes of centre c's neighbours into group g, for the ranking kernels."""
    panels, terms, n_words = groups.panels, groups.terms, groups.panels.shape[1]
    for place in range(0, groups.size, LANES):
        first, members = g * groups.size + place, load_tuple(codebook.neighbours[c], place, LANES)
        for w in range(0, n_words + N_TERMS, STEP):
            columns = load_columns(codebook.words, members, w)
            if w < n_words:
                store(panels, (first >> 4, w, 0), columns)
            else:
                store(terms, (NORM, first), unpack(columns)[NORM])
                store(terms, (SCALE, first), unpack(columns)[SCALE])


@helper
def _center_scores(
    row_words: np.ndarray, i: int, words: np.ndarray, listed: np.ndarray, first: int, n_words: int, in_bytes: bool
) -> Lanes:
    """The scores of row i against a batch of listed centres, in the first lanes."""
    members, sums = load_tuple(listed, first, BATCH), zeros(np.int32, LANES, BATCH)
    for w in range(0, n_words, LANES):
        (row,) = unpack(load_rows(row_words, (i,), w))
        row, centers = where(lane_numbers(LANES) < n_words - w, row, 0.0), load_rows(words, members, w)
        sums = byte_dot(centers, row, sums) if in_bytes else short_dot(centers, row, sums)
    norms, scales, _, _ = unpack(load_columns(words, members, n_words))
    row_norm, row_scale, offset, _ = unpack(splat_each(row_words, (i, n_words), LANES, N_TERMS))
    return score_of(total_of_each(sums) + reinterpret(offset, np.int32), row_norm, row_scale, norms, scales)


@helper
def _list_distinct(candidates: np.ndarray, none: int) -> int:
    """Drop the repeats and the empty places after the first two candidates, and count the rest."""
    lanes, given = lane_numbers(LANES), load(candidates, 0)
    is_new = (lanes >= _FIRST_REMEMBERED) & (given != none)
    for lane in range(_FIRST_TWIN):
        is_new = is_new & ((given != at(candidates, lane)) | (lanes <= lane))
    count = extend(candidates, int64(_FIRST_REMEMBERED), given, is_new)
    store(candidates, count, splat(np.int32(none), LANES))
    return count


@helper
def _keep_nearest(
    candidates: np.ndarray, scores: np.ndarray, count: int, none: int, assignment: Assignment, i: int
) -> None:
    """Sort row i's candidates into its shortlist. Each one's rank is the count of lower scores."""
    ranks, nearest, lowest = on_stack(np.int32, LANES), on_stack(np.int32, LANES), on_stack(np.float32, LANES)
    lanes, n_lower = lane_numbers(LANES), zeros(np.int32, LANES)
    keys = reinterpret(where(lanes < count, maximum(load(scores, 0), 0.0), FAR), np.int32) & -LANES | lanes
    store(ranks, 0, keys)
    for lane in range(count):
        n_lower = where(keys > at(ranks, lane), n_lower + 1, n_lower)
    store(ranks, 0, n_lower)
    store(nearest, 0, splat(np.int32(none), LANES))
    store(lowest, 0, zeros(np.float32, LANES))
    for lane in range(count):
        put(nearest, at(ranks, lane), at(candidates, lane))
        put(lowest, at(ranks, lane), at(scores, lane))
    is_kept = (load(lowest, 0, SHORTLIST) <= at(lowest, 0) * _FORGOTTEN) | (lane_numbers(SHORTLIST) < 2)
    store(assignment.shortlists, (i, 0), where(is_kept, load(nearest, 0, SHORTLIST), none))
    put(assignment.labels, i, at(nearest, 0))
    put(assignment.scores, (0, i), at(lowest, 0))
    put(assignment.scores, (1, i), at(lowest, 1))


@subroutine
def relabel(
    row_words: np.ndarray,  # in
    listed: np.ndarray,  # in: rows whose last centre is c, and then any others as padding.
    count: int,
    c: int,
    codebook: Codebook,  # in
    assignment: Assignment,  # in and out
    groups: Groups,  # Scratch, of which this call uses group g.
    g: int,
) -> None:
    _gather_neighbours(codebook, c, groups, g)
    rank_group(groups.ranker, row_words, groups, g, listed, count, assignment.scores, True)
    candidates, scores = on_stack(np.int32, _ROOM), on_stack(np.float32, _ROOM)
    n_words, none = groups.panels.shape[1], len(codebook.means)
    for place in range(count):
        # The next centre's rows are scattered in memory, so they are asked for while these are sorted out.
        i, coming = int64(at(listed, place)), at(listed, min(count + place, len(listed) - 1))
        for w in range(0, n_words + N_TERMS + LANES - 1, LANES):
            prefetch(address_of(row_words, (coming, 0)) + 4 * w)
        prefetch(address_of(assignment.scores, (0, coming)))
        prefetch(address_of(assignment.scores, (1, coming)))
        coming = at(listed, place + _ROWS_AHEAD)
        prefetch(address_of(assignment.shortlists, (coming, 0)))
        prefetch(address_of(assignment.labels, coming))
        for rank in range(_FIRST_REMEMBERED):
            score = load(assignment.scores, (rank, i), 1)
            store(scores, rank, score)
            put(
                candidates,
                rank,
                at(codebook.neighbours, (c, first_lane(reinterpret(score, np.int32)) & groups.mark_mask)),
            )
        if none <= groups.size:  # The row has met every centre.
            put(assignment.labels, i, at(candidates, 0))
            put(assignment.shortlists, (i, 1), at(candidates, 1))
            continue
        remembered = load(assignment.shortlists, (i, 0), SHORTLIST)
        store(candidates, _FIRST_REMEMBERED, remembered)
        store(candidates, _FIRST_TWIN, gather(codebook.twins, remembered))
        n_candidates = _list_distinct(candidates, none)
        for first in range(_FIRST_REMEMBERED, n_candidates, BATCH):
            store(
                scores, first, _center_scores(row_words, i, codebook.words, candidates, first, n_words, groups.in_bytes)
            )
        _keep_nearest(candidates, scores, n_candidates, none, assignment, i)
