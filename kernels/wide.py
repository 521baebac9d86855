"""Assignment for wide rows: dot products, pruned by one lower bound for each group of centres.

A block of rows goes through four stages:

1. Loosen its bounds by the centres' drift. Rows whose bounds still separate are done.
2. Score each remaining row against its own group, which tightens its upper bound.
3. Score it against every other group that the bounds leave open.
4. Where the error bounds leave more than one centre, let the exact distance decide.

Without bounds from an earlier call, stage 3 scores everything: that is the plain scan.
"""

from typing import NamedTuple

import numpy as np

from .across import bits, compress, count_bits, lowest_bit, two_smallest
from .codes import encode, lower_bound, rounding_rate, score_limit, upper_bound
from .distance import is_nearer, squared_distance
from .frame import FAR, ROUNDOFF
from .jit import helper, kernel, subroutine
from .memory import address_of, at, gather, load, load_tuple, on_stack, store
from .panels import BATCH, DRIFT, ERROR, NORM, OFFSET, SCALE, Panels, pack_group, scores
from .rows import Rows, locate, prefetch_bytes, prefetch_row
from .tasks import WORKER, fork, share
from .vector import LANES, lane_numbers, maximum, minimum, reinterpret, splat, where, zeros

MAX_BLOCK = 512
# What a call counts, for each thread.
PAIRS, ACTIVE, RECHECKS, NOT_FINITE, N_COUNTS = 0, 1, 2, 3, 16
# The margins of a row.
SLACK, ROW_ERROR = range(2)
# Floats and integers that a block keeps for each of its rows. Scores come in pairs: best, second.
_OWN_SCORES, _NEW_SCORES, _BEST_SCORES, _LIMIT, _LEAST, _NEXT_LEAST, _N_FLOATS = 0, 2, 4, 6, 7, 8, 9
_OWN_GROUP, _BEST_GROUP, _WINNER, _N_INTEGERS = range(4)
_LIST = MAX_BLOCK + LANES
_NO_SCORE = np.iinfo(np.int32).max


class Codes(NamedTuple):
    """Encoded rows: all of them if `kept`, else one block for each thread."""

    words: np.ndarray  # [slot, word]
    terms: np.ndarray  # [slot, NORM, SCALE or OFFSET]
    margins: np.ndarray  # [SLACK or ROW_ERROR, slot]
    kept: bool
    ready: bool  # Whether an earlier call has encoded every row.


class Bounds(NamedTuple):
    """Distances in the frame: for every block if `kept`, else one block for each thread."""

    upper: np.ndarray  # [block, row]: to the row's own centre.
    lower: np.ndarray  # [block, group, row]: to the group's centres, the row's own left out.
    kept: bool
    ready: bool  # Whether an earlier call has set them.


@helper
def _append(slots: np.ndarray, count: int, first_slot: int, mask: object) -> int:
    store(slots, count, compress(lane_numbers(LANES) + first_slot, mask))
    return count + count_bits(bits(mask))


@helper
def _pad(slots: np.ndarray, count: int) -> None:
    """Repeat the last row, to fill the last batch."""
    if count:
        store(slots, count, splat(at(slots, count - 1), LANES))


@subroutine
def _score_group(
    codes: Codes,
    panels: Panels,
    g: int,
    slots: np.ndarray,
    count: int,
    base: int,
    place_mask: int,
    floats: np.ndarray,
    into: int,
) -> None:
    """The two lowest scores in group g of each listed row, with the centre's place in the low bits."""
    lowest = on_stack(np.float32, 2, LANES)
    _pad(slots, count)
    for first in range(0, count, BATCH):
        batch = load_tuple(slots, first, BATCH)
        # Floats of one sign order as their bits do, and a negative score only ever means "about zero".
        best = zeros(np.int32, LANES, BATCH) + _NO_SCORE
        second = best
        for step in range(panels.depth):
            p = g * panels.depth + step
            score = scores(codes.words, codes.terms, batch, panels.words, panels.terms, p, panels.quantised)
            marked = (reinterpret(score, np.int32) & ~place_mask) | (lane_numbers(LANES) + step * LANES)
            second, best = minimum(maximum(best, marked), second), minimum(best, marked)
        first_scores, second_scores = two_smallest(best, second)
        store(lowest, (0, 0), reinterpret(first_scores, np.float32))
        store(lowest, (1, 0), reinterpret(second_scores, np.float32))
        for member in range(BATCH):
            r = at(slots, first + member) - base
            store(floats, (into, r), load(lowest, (0, member), 1))
            store(floats, (into + 1, r), load(lowest, (1, member), 1))


@kernel
def label_by_groups(
    team: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    panels: Panels,
    codes: Codes,
    bounds: Bounds,
    scratch: np.ndarray,
    labels: np.ndarray,
    counts: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and bounds up to date for a range of blocks. The range that starts at 0 goes first."""
    crew = fork(team)
    worker = crew[WORKER]
    upper, lower, margins, groups = bounds.upper, bounds.lower, codes.margins, panels.groups
    _, n_groups, block_rows = lower.shape
    floats, integers = on_stack(np.float32, _N_FLOATS, _LIST), on_stack(np.int32, _N_INTEGERS, _LIST)
    slots, active = on_stack(np.int32, _LIST), on_stack(np.int32, _LIST)
    exact, batch_scores = on_stack(np.float64, _LIST), on_stack(np.float32, BATCH, LANES)
    place_mask = LANES - 1
    while place_mask < panels.depth * LANES - 1:
        place_mask = 2 * place_mask + 1
    rate = rounding_rate(rows.d)
    spread = 2 * rate + (2 * place_mask + 18) * ROUNDOFF  # The place in the low bits costs precision too.

    for g in share(crew, n_groups if first_block == 0 else 0):
        pack_group(panels, g, centers, rows.d, frame, scratch, 2 * worker)

    for task in share(crew, end_block - first_block):
        start = (first_block + task) * block_rows
        size = min(block_rows, rows.n - start)
        b = first_block + task if bounds.kept else worker
        base = start if codes.kept else worker * block_rows

        # Stage 1. _LIMIT is the distance within which a row still looks; -inf once it is done.
        n_active = 0
        for r in range(0, size, LANES):
            own, limit = splat(np.int32(-1), LANES), splat(np.float32(np.inf), LANES)
            if bounds.ready:
                label = maximum(load(labels, start + r), 0)
                own = gather(panels.group_of, label) if n_groups > 1 else zeros(np.int32, LANES)
                limit = (load(upper, (b, r)) + gather(panels.drift, label)) * (1 + 4 * ROUNDOFF)
                store(upper, (b, r), limit)
            store(integers, (_OWN_GROUP, r), own)
            store(floats, (_LIMIT, r), limit)
            store(floats, (_LEAST, r), splat(np.float32(FAR), LANES))
        for g in range(n_groups):
            for r in range(0, size, LANES):
                bound = zeros(np.float32, LANES)
                if bounds.ready:
                    bound = (load(lower, (b, g, r)) - at(groups, (DRIFT, g))) * (1 - 4 * ROUNDOFF)
                bound = maximum(bound, 0.0)
                store(lower, (b, g, r), bound)
                store(floats, (_LEAST, r), minimum(bound, load(floats, (_LEAST, r))))
        for r in range(0, size, LANES):
            limit = load(floats, (_LIMIT, r))
            is_open = (load(floats, (_LEAST, r)) <= limit) & (lane_numbers(LANES) < size - r)
            store(floats, (_LIMIT, r), where(is_open, limit, -np.inf))
            store(integers, (_OWN_GROUP, r), where(is_open, load(integers, (_OWN_GROUP, r)), -1))
            store(integers, (_BEST_GROUP, r), zeros(np.int32, LANES))
            store(floats, (_BEST_SCORES, r), splat(np.float32(np.inf), LANES))
            store(floats, (_LEAST, r), splat(np.float32(np.inf), LANES))
            store(floats, (_NEXT_LEAST, r), splat(np.float32(np.inf), LANES))
            n_active = _append(active, n_active, r, is_open)
        counts[worker, ACTIVE] += n_active
        if n_active == 0:
            continue

        for place in range(n_active):
            slot = base + at(active, place)
            if codes.ready:
                prefetch_bytes(address_of(codes.words, (slot, 0)), 4 * codes.words.shape[1])
                continue
            prefetch_row(locate(rows, start + at(active, min(place + 4, n_active - 1))))
            row = locate(rows, start + at(active, place))
            norm, scale, error, levels = encode(row, frame, panels.quantised, scratch, 2 * worker, codes.words, slot)
            codes.terms[slot, NORM], codes.terms[slot, SCALE] = norm, scale
            store(codes.terms, (slot, OFFSET), reinterpret(splat(np.int32(-128 * levels), 1), np.float32))
            margins[SLACK, slot], margins[ROW_ERROR, slot] = 3 * rate * norm, error

        # Stage 2.
        if bounds.ready:
            for g in range(n_groups):
                count = 0
                for r in range(0, size, LANES):
                    count = _append(slots, count, base + r, load(integers, (_OWN_GROUP, r)) == g)
                _score_group(codes, panels, g, slots, count, base, place_mask, floats, np.int64(_OWN_SCORES))
            counts[worker, PAIRS] += n_active
            for r in range(0, size, LANES):
                own = maximum(load(integers, (_OWN_GROUP, r)), 0)
                error = load(margins, (ROW_ERROR, base + r)) + gather(groups[ERROR], own)
                bound = upper_bound(load(floats, (_OWN_SCORES, r)), load(margins, (SLACK, base + r)), error, spread)
                store(floats, (_LIMIT, r), minimum(bound, load(floats, (_LIMIT, r))))

        # Stage 3.
        for g in range(n_groups):
            count = 0
            for r in range(0, size, LANES):
                is_open = load(lower, (b, g, r)) <= load(floats, (_LIMIT, r))
                count = _append(slots, count, base + r, is_open & (load(integers, (_OWN_GROUP, r)) != g))
            _score_group(codes, panels, g, slots, count, base, place_mask, floats, np.int64(_NEW_SCORES))
            counts[worker, PAIRS] += count
            for r in range(0, size, LANES):
                is_own = load(integers, (_OWN_GROUP, r)) == g
                scored = is_own | (load(lower, (b, g, r)) <= load(floats, (_LIMIT, r)))
                if not bits(scored):
                    continue
                first = where(is_own, load(floats, (_OWN_SCORES, r)), load(floats, (_NEW_SCORES, r)))
                second = where(is_own, load(floats, (_OWN_SCORES + 1, r)), load(floats, (_NEW_SCORES + 1, r)))
                error = load(margins, (ROW_ERROR, base + r)) + at(groups, (ERROR, g))
                bound = lower_bound(first, load(margins, (SLACK, base + r)), error, spread)
                bound = where(scored, bound, load(lower, (b, g, r)))
                store(lower, (b, g, r), bound)
                least = load(floats, (_LEAST, r))
                store(floats, (_NEXT_LEAST, r), minimum(maximum(least, bound), load(floats, (_NEXT_LEAST, r))))
                store(floats, (_LEAST, r), minimum(least, bound))
                wins = scored & (first < load(floats, (_BEST_SCORES, r)))
                store(floats, (_BEST_SCORES, r), where(wins, first, load(floats, (_BEST_SCORES, r))))
                store(floats, (_BEST_SCORES + 1, r), where(wins, second, load(floats, (_BEST_SCORES + 1, r))))
                store(integers, (_BEST_GROUP, r), where(wins, g, load(integers, (_BEST_GROUP, r))))

        # Stage 4. A row is in doubt if a second centre, in any group, may be within the best one's bound.
        n_doubtful = 0
        for r in range(0, size, LANES):
            limit, best_group = load(floats, (_LIMIT, r)), load(integers, (_BEST_GROUP, r))
            slack, score = load(margins, (SLACK, base + r)), load(floats, (_BEST_SCORES, r))
            error = load(margins, (ROW_ERROR, base + r)) + gather(groups[ERROR], best_group)
            bound = upper_bound(score, slack, error, spread)
            rest_of_group = lower_bound(load(floats, (_BEST_SCORES + 1, r)), slack, error, spread)
            in_doubt = (limit >= 0.0) & (minimum(rest_of_group, load(floats, (_NEXT_LEAST, r))) <= bound)
            bound = minimum(bound, limit)
            store(upper, (b, r), where(limit >= 0.0, bound, load(upper, (b, r))))
            store(floats, (_LIMIT, r), where(in_doubt, bound, -np.inf))
            store(floats, (_BEST_SCORES + 1, r), rest_of_group)
            store(
                integers,
                (_WINNER, r),
                best_group * (panels.depth * LANES) + (reinterpret(score, np.int32) & place_mask),
            )
            n_doubtful = _append(slots, n_doubtful, r, in_doubt)
        for place in range(n_active):
            r = at(active, place)
            winner = at(panels.members, at(integers, (_WINNER, r)))
            integers[_WINNER, r] = winner
            labels[start + r] = winner
        for place in range(n_doubtful):
            r = at(slots, place)
            exact[r], labels[start + r] = np.inf, 0
            prefetch_row(locate(rows, start + r))
        for g in range(n_groups if n_doubtful else 0):
            count = 0
            for r in range(0, size, LANES):
                limit = load(floats, (_LIMIT, r))
                count = _append(slots, count, base + r, (load(lower, (b, g, r)) <= limit) & (limit >= 0.0))
            _pad(slots, count)
            counts[worker, PAIRS] += count
            for first_place in range(0, count, BATCH):
                batch = load_tuple(slots, first_place, BATCH)
                for p in range(g * panels.depth, (g + 1) * panels.depth):
                    store(
                        batch_scores,
                        (0, 0),
                        scores(codes.words, codes.terms, batch, panels.words, panels.terms, p, panels.quantised),
                    )
                    for member in range(min(BATCH, count - first_place)):
                        slot = at(slots, first_place + member)
                        r = slot - base
                        both = at(margins, (ROW_ERROR, slot)) + at(groups, (ERROR, g))
                        highest = score_limit(at(floats, (_LIMIT, r)), at(margins, (SLACK, slot)), both, spread)
                        is_center = load(panels.members, p * LANES) >= 0
                        contenders = bits((load(batch_scores, (member, 0)) <= highest) & is_center)
                        counts[worker, RECHECKS] += count_bits(contenders)
                        while contenders:
                            c = np.int64(at(panels.members, p * LANES + lowest_bit(contenders)))
                            contenders &= contenders - 1
                            distance = squared_distance(locate(rows, start + r), centers, c, weights)
                            if is_nearer(distance, c, exact[r], np.int64(labels[start + r])):
                                exact[r], labels[start + r] = distance, c
        for place in range(n_active):
            r = at(active, place)
            if at(floats, (_LIMIT, r)) >= 0 and exact[r] == np.inf:
                counts[worker, NOT_FINITE] += 1
            if at(labels, start + r) == at(integers, (_WINNER, r)):
                lower[b, at(integers, (_BEST_GROUP, r)), r] = at(floats, (_BEST_SCORES + 1, r))
