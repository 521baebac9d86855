"""Assignment for many centres: integer dot products, pruned by a lower bound for each group (Yinyang k-means).

A block of rows goes through four stages:

1. Loosen its bounds by the centres' drift. Rows whose bounds still separate are done.
2. Score each remaining row against its own group, which tightens its upper bound.
3. Score it against every other group that the bounds leave open.
4. Where the error bounds leave more than one centre, list those candidates and recheck them.

Without bounds from an earlier call, stage 3 scores everything: that is the plain scan.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.dense.rows import Rows
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import CACHE_LINE, address_of, at, load, on_stack, prefetch, store, tail
from fastkm.kernels.simd.vector import LANES, lane_numbers, maximum, minimum, reinterpret, sqrt, where, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .bounds import Bounds, look_up, loosen
from .candidates import ACTIVE, FULL, MAX_BLOCK, PAIRS, RESCORED, decide, list_candidates
from .codes import ROUNDING_RATE, lower_bound, row_allowances, upper_bound
from .groups import DRIFT, ERROR, REACH, Groups, pack_group
from .ranking import STRIP, pad_list, rank_group
from .row_codes import EXCESS, ROW_ERROR, SLACK, Codes, encode_rows

# The fields of a block's floats. The first three are pairs of scores, lowest and second: in the row's own group, in
# the group just scored and in the best so far. Then come the two least lower bounds among the groups scored, the
# distance within which the nearest centre lies (-inf for a row that is done), and the results of `row_allowances`.
_OWN, _NEW, _BEST = 0, 2, 4
_LEAST, _NEXT_LEAST, _LIMIT, _SLACK, _UPPER_SLACK, _ERROR, _N_FLOATS = range(6, 13)
# The fields of its integers. The last three are lists of rows.
_OWN_GROUP, _BEST_GROUP, _WINNER, _N_CANDIDATES, _LISTED, _ACTIVE, _DOUBTFUL, _N_INTEGERS = range(8)
_SHORT_WORDS = 32
_LIST = MAX_BLOCK + STRIP


class _Block(NamedTuple):
    size: int
    spread: float  # As `lower_bound` takes it.
    words: np.ndarray  # [row, word]
    lower: np.ndarray  # [group, row]
    floats: np.ndarray  # [field, row]
    integers: np.ndarray  # [field, row]
    counts: np.ndarray  # The thread's.


@helper
def _score_own_groups(block: _Block, groups: Groups) -> None:
    listed, own_groups = block.integers[_LISTED], block.integers[_OWN_GROUP]
    for g in range(len(block.lower)):
        count = int64(0)
        for r in range(0, block.size, LANES):
            count = append(listed, count, r, load(own_groups, r) == g)
        pad_list(listed, count)
        rank_group(groups.ranker, block.words, groups, g, listed, count, tail(block.floats, _OWN), True)
        block.counts[PAIRS] += count


@helper
def _set_limits(
    block: _Block, allowances: np.ndarray, base: int, group_errors: np.ndarray, reach: float, has_own_scores: bool
) -> None:
    """Set each row's allowances for rounding, and tighten its limit by the best score in its own group."""
    floats = block.floats
    for r in range(0, block.size, LANES):
        for part in range(len(allowances)):
            prefetch(address_of(allowances, (part, base + r)) + 4 * block.size)
        guess = sqrt(load(floats, (_OWN, r))) if has_own_scores else zeros(np.float32, LANES)
        lower_slack, upper_slack, row_error = row_allowances(
            load(allowances, (SLACK, base + r)), load(allowances, (ROW_ERROR, base + r)),
            load(allowances, (EXCESS, base + r)), guess, reach,
        )  # fmt: skip
        store(floats, (_SLACK, r), lower_slack)
        store(floats, (_UPPER_SLACK, r), upper_slack)
        store(floats, (_ERROR, r), row_error)
        if has_own_scores:
            error = row_error + look_up(group_errors, maximum(load(block.integers, (_OWN_GROUP, r)), 0))
            bound = upper_bound(load(floats, (_OWN, r)), upper_slack, error, block.spread)
            store(floats, (_LIMIT, r), minimum(bound, load(floats, (_LIMIT, r))))
        store(block.integers, (_BEST_GROUP, r), zeros(np.int32, LANES))
        store(floats, (_BEST, r), zeros(np.float32, LANES, 4) + np.inf)


@helper
def _score_open_groups(block: _Block, groups: Groups, with_seconds: bool, lines_ahead: int) -> None:
    """Score the groups that the limits leave open, renew their lower bounds, and track each row's best.

    Meanwhile `lines_ahead` cache lines of the next block's words are fetched at each step.
    """
    size, spread, words, lower, floats, integers, counts = block
    listed, n_bytes = integers[_LISTED], 4 * size * words.shape[1]
    coming = address_of(words, (0, 0)) + n_bytes
    last_coming = coming + n_bytes
    for g in range(len(lower)):
        count, group_error = int64(0), at(groups.statistics, (ERROR, g))
        for r in range(0, size, LANES):
            is_open = load(lower, (g, r)) <= load(floats, (_LIMIT, r))
            count = append(listed, count, r, is_open & (load(integers, (_OWN_GROUP, r)) != g))
        pad_list(listed, count)
        rank_group(groups.ranker, words, groups, g, listed, count, tail(floats, _NEW), with_seconds)
        counts[PAIRS] += count
        for r in range(0, size, LANES):
            for _line in range(lines_ahead):
                prefetch(min(coming, last_coming))
                coming += CACHE_LINE
            is_own = load(integers, (_OWN_GROUP, r)) == g
            scored = is_own | (load(lower, (g, r)) <= load(floats, (_LIMIT, r)))
            if bits(scored):
                first = where(is_own, load(floats, (_OWN, r)), load(floats, (_NEW, r)))
                second = where(is_own, load(floats, (_OWN + 1, r)), load(floats, (_NEW + 1, r)))
                bound = lower_bound(first, load(floats, (_SLACK, r)), load(floats, (_ERROR, r)) + group_error, spread)
                bound = where(scored, bound, load(lower, (g, r)))
                store(lower, (g, r), bound)
                least = load(floats, (_LEAST, r))
                store(floats, (_NEXT_LEAST, r), minimum(maximum(least, bound), load(floats, (_NEXT_LEAST, r))))
                store(floats, (_LEAST, r), minimum(least, bound))
                wins = scored & (first < load(floats, (_BEST, r)))
                store(floats, (_BEST, r), where(wins, first, load(floats, (_BEST, r))))
                store(floats, (_BEST + 1, r), where(wins, second, load(floats, (_BEST + 1, r))))
                store(integers, (_BEST_GROUP, r), where(wins, g, load(integers, (_BEST_GROUP, r))))


@helper
def _pick_winners(block: _Block, groups: Groups, labels: np.ndarray, upper: np.ndarray) -> int:
    """Label each row by its best score. List and count those for which a second centre may be as near."""
    size, spread, _, lower, floats, integers, _ = block
    n_doubtful, group_errors, doubtful = int64(0), groups.statistics[ERROR], integers[_DOUBTFUL]
    for r in range(0, size, LANES):
        limit, best_group, score = load(floats, (_LIMIT, r)), load(integers, (_BEST_GROUP, r)), load(floats, (_BEST, r))
        error = load(floats, (_ERROR, r)) + look_up(group_errors, best_group)
        bound = upper_bound(score, load(floats, (_UPPER_SLACK, r)), error, spread)
        rest_of_group = lower_bound(load(floats, (_BEST + 1, r)), load(floats, (_SLACK, r)), error, spread)
        in_doubt = (limit >= 0.0) & (minimum(rest_of_group, load(floats, (_NEXT_LEAST, r))) <= bound)
        bound = minimum(bound, limit)
        winner = look_up(groups.members, best_group * groups.size + (reinterpret(score, np.int32) & groups.mark_mask))
        store(integers, (_WINNER, r), winner)
        store(integers, (_N_CANDIDATES, r), zeros(np.int32, LANES))
        store(labels, r, where(limit >= 0.0, winner, load(labels, r)))
        store(upper, r, where(limit >= 0.0, bound, load(upper, r)))
        store(floats, (_LIMIT, r), where(in_doubt, bound, -np.inf))
        store(floats, (_BEST + 1, r), rest_of_group)
        if len(lower) == 1:
            store(lower, (0, r), where(where(in_doubt, -1.0, limit) >= 0.0, rest_of_group, load(lower, (0, r))))
        n_doubtful = append(doubtful, n_doubtful, r, in_doubt)
    return n_doubtful


@subroutine
def _recheck_doubtful(
    block: _Block,
    n_doubtful: int,
    groups: Groups,
    rows: Rows,
    start: int,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    frame: np.ndarray,
    scratch: np.ndarray,
    candidates: np.ndarray,
    labels: np.ndarray,  # out
    upper: np.ndarray,  # in and out
) -> None:
    """Score the open groups of the doubtful rows again to list their candidates, and decide among those."""
    size, spread, words, lower, floats, integers, counts = block
    listed, n_candidates, limits = integers[_LISTED], integers[_N_CANDIDATES], floats[_LIMIT]
    for g in range(len(lower)):
        count = int64(0)
        for r in range(0, size, LANES):
            count = append(listed, count, r, maximum(load(lower, (g, r)), 0.0) <= load(limits, r))
        pad_list(listed, count)
        counts[RESCORED] += count
        for p in range(g * groups.size >> 4, ceil_div(min(len(centers), (g + 1) * groups.size), LANES) if count else 0):
            longest = list_candidates(
                words, listed, count, groups.panels, groups.terms, p, groups.in_bytes, groups.members, limits,
                floats[_SLACK], floats[_ERROR], at(groups.statistics, (ERROR, g)), spread, candidates, n_candidates,
            )  # fmt: skip
            if longest >= FULL:
                decide(
                    rows, start, listed, count, int64(FULL), candidates, n_candidates,
                    centers, feature_weights, frame, groups.values, scratch, labels, upper, counts,
                )  # fmt: skip
    decide(
        rows, start, integers[_DOUBTFUL], n_doubtful, int64(2), candidates, n_candidates,
        centers, feature_weights, frame, groups.values, scratch, labels, upper, counts,
    )  # fmt: skip


@helper
def _leave_out_winners(block: _Block, n_active: int, labels: np.ndarray) -> None:
    """A group's bound need not cover the row's own centre, so that of the group's second takes its place."""
    for place in range(n_active):
        r = int64(at(block.integers, (_ACTIVE, place)))
        if at(labels, r) == at(block.integers, (_WINNER, r)):
            store(block.lower, (at(block.integers, (_BEST_GROUP, r)), r), load(block.floats, (_BEST + 1, r), 1))


@kernel
def label_by_groups(
    pool: np.ndarray,
    rows: Rows,  # in
    centers: np.ndarray,  # in [centre, feature]
    previous: np.ndarray,  # in: the centres of the last call.
    feature_weights: np.ndarray,  # in
    frame: np.ndarray,  # in
    groups: Groups,  # out: the encoded centres.
    codes: Codes,  # in if ready, else out
    bounds: Bounds,  # in if ready, and out
    all_scratch: np.ndarray,  # Scratch [thread, 2, feature]
    all_candidates: np.ndarray,  # Scratch [thread, CANDIDATE_SLOTS for each row of a block]
    all_labels: np.ndarray,  # in if the bounds are ready, and out [row]
    all_counts: np.ndarray,  # in and out [thread, count]
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and bounds up to date for a range of blocks. The range that starts at 0 goes first."""
    worker = parallel_region(pool)
    thread, (_, n_groups, block_rows), n_words = worker[THREAD], bounds.lower.shape, groups.panels.shape[1]
    scratch, counts = all_scratch[thread], all_counts[thread]
    for g in tasks(worker, n_groups if first_block == 0 else 0):
        pack_group(groups, g, centers, previous, rows.d, frame, scratch)

    floats, integers = on_stack(np.float32, _N_FLOATS, _LIST), on_stack(np.int32, _N_INTEGERS, _LIST)
    for r in range(0, _LIST, LANES):  # A masked load from a page that was never touched is very slow.
        store(floats, (_OWN, r), zeros(np.float32, LANES, 4))
    reach, limits, listed = np.float32(0), floats[_LIMIT], integers[_LISTED]
    for g in range(n_groups):
        reach = max(reach, at(groups.statistics, (REACH, g)))
    spread = 2 * ROUNDING_RATE + (2 * groups.mark_mask + 18) * ROUNDOFF  # The mark in the low bits costs precision too.
    # A winner whose second is unknown has its group scored again. That is rare once rows have a group of their own.
    with_seconds = not bounds.ready and 8 * LANES * n_groups < groups.size * (n_words + 16)
    # Short rows are scored too quickly to wait for, so the next block's are fetched early.
    lines_ahead = ceil_div(codes.words.shape[1], n_groups) * (codes.kept & (n_words <= _SHORT_WORDS) & (n_groups > 2))

    for task in tasks(worker, end_block - first_block):
        start = (first_block + task) * block_rows
        size, labels = min(block_rows, rows.n - start), tail(all_labels, start)
        b, base = first_block + task if bounds.kept else thread, start if codes.kept else thread * block_rows
        upper, block = (
            bounds.upper[b],
            _Block(size, spread, tail(codes.words, base), bounds.lower[b], floats, integers, counts),
        )
        n_active = loosen(
            upper, block.lower, bounds.ready, size, labels, groups.group_of, groups.drift, groups.statistics[DRIFT],
            limits, integers[_OWN_GROUP], integers[_ACTIVE],
        )  # fmt: skip
        counts[ACTIVE] += n_active
        if not codes.ready:
            count = int64(0)
            for r in range(0, size, LANES):
                is_wanted = load(limits, r) >= (-np.inf if codes.kept else 0.0)
                count = append(listed, count, r, is_wanted & (lane_numbers(LANES) < size - r))
            encode_rows(
                rows,
                start,
                listed,
                count,
                frame,
                groups.in_bytes,
                scratch,
                block.words,
                n_words,
                codes.allowances,
                base,
            )
        if n_active == 0:
            continue
        if bounds.ready:
            _score_own_groups(block, groups)
        _set_limits(block, codes.allowances, base, groups.statistics[ERROR], reach, bounds.ready)
        _score_open_groups(block, groups, with_seconds, lines_ahead * (2 * n_active > size))
        n_doubtful = _pick_winners(block, groups, labels, upper)
        if n_doubtful:
            _recheck_doubtful(
                block, n_doubtful, groups, rows, start, centers, feature_weights, frame,
                scratch, all_candidates[thread], labels, upper,
            )  # fmt: skip
        if n_groups > 1:
            _leave_out_winners(block, n_active, labels)
