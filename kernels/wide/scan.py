"""Assignment for wide rows: dot products, pruned by one lower bound for each group of centres.

A block of rows goes through four stages:

1. Loosen its bounds by the centres' drift. Rows whose bounds still separate are done.
2. Score each remaining row against its own group, which tightens its upper bound.
3. Score it against every other group that the bounds leave open.
4. Where the error bounds leave more than one centre, list those and recheck them.

Without bounds from an earlier call, stage 3 scores everything: that is the plain scan.
"""

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.dense.rows import Rows
from fastkm.kernels.runtime.jit import int64, kernel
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

# Floats that a block keeps for each of its rows. Scores come in pairs: best, second.
_OWN, _NEW, _BEST, _LEAST, _NEXT_LEAST, _N_FLOATS = 0, 2, 4, 6, 7, 8
_SHORT_WORDS = 32
_LIST = MAX_BLOCK + STRIP


@kernel
def label_by_groups(
    pool: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    previous: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    groups: Groups,
    codes: Codes,
    bounds: Bounds,
    all_scratch: np.ndarray,
    all_candidates: np.ndarray,
    all_labels: np.ndarray,
    all_counts: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and bounds up to date for a range of blocks. The range that starts at 0 goes first."""
    worker = parallel_region(pool)
    thread = worker[THREAD]
    scratch = all_scratch[thread]
    _, n_groups, block_rows = bounds.lower.shape
    for g in tasks(worker, n_groups if first_block == 0 else 0):
        pack_group(groups, g, centers, previous, rows.d, frame, scratch)

    panels, _, terms, members, group_of, drifts, statistics, points, group_size, mark_mask, coarse, way = groups
    all_words, allowances, codes_kept, codes_ready, _ = codes
    all_upper, all_lower, bounds_kept, bounds_ready = bounds
    candidates, counts, group_errors = all_candidates[thread], all_counts[thread], statistics[ERROR]
    floats, limits = on_stack(np.float32, _N_FLOATS, _LIST), on_stack(np.float32, _LIST)
    own_groups, best_groups, winners = on_stack(np.int32, _LIST), on_stack(np.int32, _LIST), on_stack(np.int32, _LIST)
    listed, active, doubtful = on_stack(np.int32, _LIST), on_stack(np.int32, _LIST), on_stack(np.int32, _LIST)
    slacks, upper_slacks = on_stack(np.float32, _LIST), on_stack(np.float32, _LIST)
    errors = on_stack(np.float32, _LIST)
    for r in range(0, _LIST, LANES):  # A masked load from a page that was never touched is very slow.
        store(floats, (_OWN, r), zeros(np.float32, LANES, 4))
    reach = np.float32(0)
    for g in range(n_groups):
        reach = max(reach, at(statistics, (REACH, g)))
    k, n_words = len(centers), panels.shape[1]
    # A winner whose second is unknown has its group scored again. That is rare once rows have a group of their own.
    with_seconds = not bounds_ready and 8 * LANES * n_groups < group_size * (n_words + 16)
    lines_a_step = ceil_div(all_words.shape[1], n_groups) * (codes_kept & (n_words <= _SHORT_WORDS) & (n_groups > 2))
    spread = 2 * ROUNDING_RATE + (2 * mark_mask + 18) * ROUNDOFF  # The mark in the low bits costs precision too.

    for task in tasks(worker, end_block - first_block):
        start = (first_block + task) * block_rows
        size, labels = min(block_rows, rows.n - start), tail(all_labels, start)
        b, base = first_block + task if bounds_kept else thread, start if codes_kept else thread * block_rows
        upper, lower, row_words = all_upper[b], all_lower[b], tail(all_words, base)

        # Stage 1.
        n_active = loosen(
            upper, lower, bounds_ready, size, labels, group_of, drifts, statistics[DRIFT], limits, own_groups, active
        )
        counts[ACTIVE] += n_active
        if not codes_ready:
            count = int64(0)
            for r in range(0, size, LANES):
                is_wanted = load(limits, r) >= (-np.inf if codes_kept else 0.0)
                count = append(listed, count, r, is_wanted & (lane_numbers(LANES) < size - r))
            encode_rows(rows, start, listed, count, frame, coarse, scratch, row_words, n_words, allowances, base)
        if n_active == 0:
            continue

        # Stage 2.
        for g in range(n_groups if bounds_ready else 0):
            count = int64(0)
            for r in range(0, size, LANES):
                count = append(listed, count, r, load(own_groups, r) == g)
            pad_list(listed, count)
            rank_group(way, row_words, groups, g, listed, count, tail(floats, _OWN), bounds_ready)
            counts[PAIRS] += count
        for r in range(0, size, LANES):
            for part in range(len(allowances)):
                prefetch(address_of(allowances, (part, base + r)) + 4 * block_rows)
            guess = sqrt(load(floats, (_OWN, r))) if bounds_ready else zeros(np.float32, LANES)
            lower_slack, upper_slack, row_error = row_allowances(
                load(allowances, (SLACK, base + r)), load(allowances, (ROW_ERROR, base + r)),
                load(allowances, (EXCESS, base + r)), guess, reach,
            )  # fmt: skip
            store(slacks, r, lower_slack)
            store(upper_slacks, r, upper_slack)
            store(errors, r, row_error)
            if bounds_ready:
                error = row_error + look_up(group_errors, maximum(load(own_groups, r), 0))
                bound = upper_bound(load(floats, (_OWN, r)), upper_slack, error, spread)
                store(limits, r, minimum(bound, load(limits, r)))
            store(best_groups, r, zeros(np.int32, LANES))
            store(floats, (_BEST, r), zeros(np.float32, LANES, 4) + np.inf)

        # Stage 3. Short rows are scored too quickly to wait for, so meanwhile memory is asked for the next block's.
        n_asked = lines_a_step * (2 * n_active > size)
        coming = address_of(row_words, (0, 0)) + 4 * size * row_words.shape[1]
        last_coming = coming + 4 * size * row_words.shape[1]
        for g in range(n_groups):
            count = int64(0)
            for r in range(0, size, LANES):
                count = append(listed, count, r, (load(lower, (g, r)) <= load(limits, r)) & (load(own_groups, r) != g))
            pad_list(listed, count)
            rank_group(way, row_words, groups, g, listed, count, tail(floats, _NEW), with_seconds)
            counts[PAIRS] += count
            for r in range(0, size, LANES):
                for _line in range(n_asked):
                    prefetch(min(coming, last_coming))
                    coming += CACHE_LINE
                is_own = load(own_groups, r) == g
                scored = is_own | (load(lower, (g, r)) <= load(limits, r))
                if bits(scored):
                    first = where(is_own, load(floats, (_OWN, r)), load(floats, (_NEW, r)))
                    second = where(is_own, load(floats, (_OWN + 1, r)), load(floats, (_NEW + 1, r)))
                    bound = lower_bound(first, load(slacks, r), load(errors, r) + at(group_errors, g), spread)
                    bound = where(scored, bound, load(lower, (g, r)))
                    store(lower, (g, r), bound)
                    least = load(floats, (_LEAST, r))
                    store(floats, (_NEXT_LEAST, r), minimum(maximum(least, bound), load(floats, (_NEXT_LEAST, r))))
                    store(floats, (_LEAST, r), minimum(least, bound))
                    wins = scored & (first < load(floats, (_BEST, r)))
                    store(floats, (_BEST, r), where(wins, first, load(floats, (_BEST, r))))
                    store(floats, (_BEST + 1, r), where(wins, second, load(floats, (_BEST + 1, r))))
                    store(best_groups, r, where(wins, g, load(best_groups, r)))

        # Stage 4. A row is in doubt if a second centre, in any group, may be within the best one's bound.
        n_doubtful = int64(0)
        for r in range(0, size, LANES):
            limit, best_group, score = load(limits, r), load(best_groups, r), load(floats, (_BEST, r))
            error = load(errors, r) + look_up(group_errors, best_group)
            bound = upper_bound(score, load(upper_slacks, r), error, spread)
            rest_of_group = lower_bound(load(floats, (_BEST + 1, r)), load(slacks, r), error, spread)
            in_doubt = (limit >= 0.0) & (minimum(rest_of_group, load(floats, (_NEXT_LEAST, r))) <= bound)
            bound = minimum(bound, limit)
            winner = look_up(members, best_group * group_size + (reinterpret(score, np.int32) & mark_mask))
            store(winners, r, winner)
            store(labels, r, where(limit >= 0.0, winner, load(labels, r)))
            store(upper, r, where(limit >= 0.0, bound, load(upper, r)))
            store(limits, r, where(in_doubt, bound, -np.inf))
            store(floats, (_BEST + 1, r), rest_of_group)
            if n_groups == 1:
                store(lower, (0, r), where(where(in_doubt, -1.0, limit) >= 0.0, rest_of_group, load(lower, (0, r))))
            n_doubtful = append(doubtful, n_doubtful, r, in_doubt)
        n_candidates = own_groups  # Which has served its purpose.
        for r in range(0, size, LANES):
            store(n_candidates, r, zeros(np.int32, LANES))
        for g in range(n_groups if n_doubtful else 0):
            count = int64(0)
            for r in range(0, size, LANES):
                count = append(listed, count, r, maximum(load(lower, (g, r)), 0.0) <= load(limits, r))
            pad_list(listed, count)
            counts[RESCORED] += count
            for p in range(g * group_size >> 4, ceil_div(min(k, (g + 1) * group_size), LANES) if count else 0):
                longest = list_candidates(
                    row_words, listed, count, panels, terms, p, coarse, members,
                    limits, slacks, errors, at(group_errors, g), spread, candidates, n_candidates,
                )  # fmt: skip
                if longest >= FULL:
                    decide(
                        rows, start, listed, count, int64(FULL), candidates, n_candidates,
                        centers, weights, frame, points, scratch, labels, upper, counts,
                    )  # fmt: skip
        decide(
            rows, start, doubtful, n_doubtful, int64(2), candidates, n_candidates,
            centers, weights, frame, points, scratch, labels, upper, counts,
        )  # fmt: skip
        for place in range(n_active if n_groups > 1 else 0):  # A winner's bound gives way to the rest of its group's.
            r = int64(at(active, place))
            if at(labels, r) == at(winners, r):
                store(lower, (at(best_groups, r), r), load(floats, (_BEST + 1, r), 1))
