"""Labelling rows that have missing cells: a float32 scan with a centre to each lane, and Yinyang's group bounds.

The scan runs over a row's present cells only, and the exact distance settles whatever it leaves close. Leaving
out cells never lengthens a centre's move, so one drift for each group of centres bounds it for every row.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import FAR, GAIN, ORIGIN, ROUNDOFF, UNDERFLOW, candidate_limit, drift
from fastkm.kernels.dense.rows import Row, Rows, locate, read, rows_ahead, unswitched
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, first_lane, lowest_bit, smallest, total
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, lane_numbers, minimum, splat, unpack, where, zeros
from fastkm.kernels.threads.parallel import THREAD, parallel_region, tasks

from .exact import locate_listed, present_distance

#: A panel holds this many vectors of centres, whose sums are enough to keep the arithmetic units busy.
VECTORS = 4
PANEL = VECTORS * LANES
#: A row's bounds are tested as one vector.
MOST_GROUPS = LANES
#: Rows that are scanned together, and share each panel while it is in the cache.
BLOCK = 16
TASK_ROWS = 512


class Groups(NamedTuple):
    """The centres. A group is a run of panels."""

    centers: np.ndarray  # [cluster, padded feature]
    feature_weights: np.ndarray  # [padded feature]
    #: The centres of the last call.
    previous: np.ndarray
    frame: np.ndarray
    #: A distance in the frame, over the exact one.
    zoom: float
    panels: np.ndarray  # [panel, feature, VECTORS, LANES] in the frame, and infinite after the last centre.
    #: A group has 2 to this power of panels.
    shift: int
    n_groups: int
    #: [MOST_GROUPS]: the sum, over all steps, of the longest move in each group.
    travelled: np.ndarray
    #: [cluster]: the sum, over all steps, of its own move and the longest one. A row of it has lost no more margin.
    losses: np.ndarray


class Bounds(NamedTuple):
    """What is kept of each row. Each value includes what had been travelled or lost when it was set."""

    #: [place * group + LANES]: the least distance to the group's centres, but for the row's own. It may be empty.
    lower: np.ndarray
    #: [place]: how much nearer the own centre is than any other.
    margins: np.ndarray


class Staged(NamedTuple):
    """Each thread's rows that need a scan. A slot is [thread * stride + 0 to BLOCK]."""

    values: np.ndarray  # [slot, padded feature] in the frame.
    columns: np.ndarray  # [slot, padded feature + LANES]: those that are present.
    scores: np.ndarray  # [slot, vector, LANES]: squared distances in the frame.
    stride: int


# What is known of each staged row.
_PLACE, _OPEN_GROUPS, _N_PRESENT, _N_FACTS = range(4)


@helper
def _group_of(groups: Groups, c: int) -> int:
    return c // PANEL >> groups.shift


@helper
def _panels_of(groups: Groups, group: int) -> tuple[int, int]:
    return group << groups.shift, min(group + 1 << groups.shift, len(groups.panels))


@kernel
def place_centers(groups: Groups) -> None:
    """Write the centres into the panels, and add their moves to what the groups have travelled."""
    centers, frame, longest_of_all = groups.centers, groups.frame, 0.0
    for group in range(groups.n_groups):
        (first, end), longest = _panels_of(groups, group), 0.0
        for c in range(first * PANEL, min(end * PANEL, len(centers))):
            moved = drift(centers, groups.previous, c, frame)
            moved = moved if moved < FAR else FAR
            longest, groups.losses[c] = max(longest, moved), groups.losses[c] + moved
            for j in range(groups.panels.shape[1]):
                put(groups.previous, (c, j), at(centers, (c, j)))
                value = (at(centers, (c, j)) - at(frame, (ORIGIN, j))) * at(frame, (GAIN, j))
                put(groups.panels, (c // PANEL, j, c // LANES % VECTORS, c % LANES), value)
        groups.travelled[group] += longest
        longest_of_all = max(longest_of_all, longest)
    for c in range(len(centers)):
        groups.losses[c] += longest_of_all


@helper
def _stage(row: Row, frame: np.ndarray, staged: Staged, slot: int) -> tuple[int, float]:
    """Write the row in the frame, and list its present columns. Returns their number and its squared norm."""
    count, squares, columns = int64(0), zeros(np.float32, LANES), staged.columns[slot]
    for j in range(0, row.length, LANES):
        x = read(row, j, LANES)
        values = convert((x - load(frame, (ORIGIN, j))) * load(frame, (GAIN, j)), np.float32)
        is_used = (x == x) & (load(frame, (GAIN, j)) > 0.0)
        values = where(is_used, values, 0.0)
        store(staged.values, (slot, j), values)
        squares, count = fma(values, values, squares), append(columns, count, j, is_used)
    return count, total(squares)


@helper
def _least(scores: Lanes) -> float:
    a, b, c, d = unpack(scores)
    return smallest(minimum(minimum(a, b), minimum(c, d)))


@helper
def _not_above(scores: Lanes, limit: float) -> int:
    """A bit for each centre of a panel."""
    a, b, c, d = unpack(scores)
    return ~(bits(a > limit) | bits(b > limit) << LANES | bits(c > limit) << 2 * LANES | bits(d > limit) << 3 * LANES)


@helper
def _score(panels: np.ndarray, panel: int, staged: Staged, slot: int, n_present: int) -> float:
    """Score one row against one panel, and return the least score."""
    sums = zeros(np.float32, LANES, VECTORS)
    for cell in range(n_present):
        j = at(staged.columns, (slot, cell))
        difference = load(panels, (panel, j, 0, 0), LANES, VECTORS) - at(staged.values, (slot, j))
        sums = fma(difference, difference, sums)
    sums = minimum(sums, FAR)
    store(staged.scores, (slot, panel * VECTORS, 0), sums)
    return _least(sums)


@helper
def _choose(row: Row, groups: Groups, scores: np.ndarray, lowest: np.ndarray, open_groups: int, norm: float) -> int:
    """The nearest centre in the open groups, whose least scores are `lowest`; the lowest index on a tie."""
    limit = first_lane(candidate_limit(splat(smallest(load(lowest, 0)), LANES), splat(norm, LANES), row.length))
    close_groups = open_groups & ~bits(load(lowest, 0) > limit)
    label, least = int64(-1), -1.0
    while close_groups:
        first, end = _panels_of(groups, lowest_bit(close_groups))
        close_groups &= close_groups - 1
        for panel in range(first, end):
            close = _not_above(load(scores, (panel * VECTORS, 0), LANES, VECTORS), limit)
            while close:
                c = panel * PANEL + lowest_bit(close)
                close &= close - 1
                if label < 0:  # Most rows have one candidate, which need not be measured.
                    label = c
                elif c < len(groups.centers):
                    if least < 0:
                        least = present_distance(row, groups.centers, label, groups.feature_weights)
                    distance = present_distance(row, groups.centers, c, groups.feature_weights)
                    if distance < least:
                        label, least = c, distance
    return label


@helper
def _rounded_down(bound: float) -> float:
    """A bound that still holds as float32. One that is not positive, or is NaN, says nothing."""
    return min(bound * (1 - 4 * ROUNDOFF), FAR) if bound > 0 else 0.0


@helper
def _list_doubtful(groups: Groups, bounds: Bounds, labels: np.ndarray, first: int, end: int, out: np.ndarray) -> int:
    """List the places whose margin may be used up, and count them."""
    count = int64(0)
    for place in range(first, end):
        label = at(labels, place)
        put(out, count, place)
        count += label < 0 or len(bounds.lower) == 0 or not at(bounds.margins, place) > at(groups.losses, label)
    return count


@helper
def _renew_bounds(
    groups: Groups,
    scores: np.ndarray,
    lowest: np.ndarray,
    open_groups: int,
    label: int,
    norm: float,
    bounds: Bounds,
    place: int,
) -> None:
    """Bound the distance to each open group's centres but the row's own, and add what the group has travelled."""
    vector, own, least = label // LANES, _group_of(groups, label), np.float32(FAR)
    own_score = at(scores, (vector, label % LANES))
    store(scores, (vector, 0), where(lane_numbers(LANES) == label % LANES, FAR, load(scores, (vector, 0))))
    first, end = _panels_of(groups, own)
    for panel in range(first, end):
        least = min(least, _least(load(scores, (panel * VECTORS, 0), LANES, VECTORS)))
    put(lowest, own, least)
    # Rounding the coordinates moves a distance by less than 3 ROUNDOFF |x| and a share of itself.
    share, error = 1 - (groups.panels.shape[1] + 16) * ROUNDOFF, 4 * ROUNDOFF * math.sqrt(norm) + UNDERFLOW
    nearest_other = np.inf
    for group in range(groups.n_groups):
        slot, travelled = place * groups.n_groups + group, at(groups.travelled, group)
        if open_groups >> group & 1:
            bound = math.sqrt(at(lowest, group)) * share - error
            put(bounds.lower, slot, _rounded_down(bound + travelled))
        else:
            bound = at(bounds.lower, slot) - travelled
        nearest_other = min(nearest_other, bound)
    upper = math.sqrt(own_score) / share + error if own_score < FAR else np.inf
    put(bounds.margins, place, _rounded_down(nearest_other - upper + at(groups.losses, label)))


@unswitched
def _open_rows(
    rows: Rows,
    listed: np.ndarray,
    doubtful: np.ndarray,
    first: int,
    end: int,
    groups: Groups,
    bounds: Bounds,
    labels: np.ndarray,
    facts: np.ndarray,
) -> tuple[int, int]:
    """List up to BLOCK doubtful rows for which a group may hold a nearer centre. Returns the next entry and count."""
    all_groups, travelled, ahead = (1 << groups.n_groups) - 1, load(groups.travelled, 0), rows_ahead(rows.d)
    entry, count = first, int64(0)
    while entry < end and count < BLOCK:
        place = int64(at(doubtful, entry))
        label, open_groups = int64(at(labels, place)), all_groups
        if label >= 0 and len(bounds.lower):
            row = locate(rows, at(listed, place), at(listed, at(doubtful, min(entry + ahead, end - 1))))
            own = math.sqrt(present_distance(row, groups.centers, label, groups.feature_weights)) * groups.zoom
            lower = convert(load(bounds.lower, place * groups.n_groups), np.float64) - travelled
            lower = where(lane_numbers(MOST_GROUPS) < groups.n_groups, lower, np.inf)
            open_groups &= ~bits(lower > own)
            put(bounds.margins, place, _rounded_down(smallest(lower) - own + at(groups.losses, label)))
        put(facts, (count, _PLACE), place)
        put(facts, (count, _OPEN_GROUPS), open_groups)
        entry, count = entry + 1, count + (open_groups != 0)
    return entry, count


@kernel
def label_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]: the rows to label.
    groups: Groups,  # in
    staged: Staged,
    bounds: Bounds,  # in and out
    labels: np.ndarray,  # in and out [place]: -1 before the first call.
    first_task: int,
    end_task: int,
) -> None:
    """Give each listed row its nearest centre over the cells that it has."""
    worker = parallel_region(pool)
    facts, norms = on_stack(np.int64, BLOCK, _N_FACTS), on_stack(np.float32, BLOCK)
    lowest = on_stack(np.float32, BLOCK, MOST_GROUPS)
    doubtful = on_stack(np.int32, TASK_ROWS)
    base, ahead = worker[THREAD] * staged.stride, rows_ahead(rows.d)
    for task in tasks(worker, end_task - first_task):
        first = (first_task + task) * TASK_ROWS
        entry, end = (
            int64(0),
            _list_doubtful(groups, bounds, labels, first, min(len(listed), first + TASK_ROWS), doubtful),
        )
        while entry < end:
            entry, count = _open_rows(rows, listed, doubtful, entry, end, groups, bounds, labels, facts)
            for r in range(count):
                row = locate_listed(rows, listed, at(facts, (r, _PLACE)), ahead)
                facts[r, _N_PRESENT], norms[r] = _stage(row, groups.frame, staged, base + r)
                # The row's own centre must be scored beside its rivals.
                own = _group_of(groups, max(int64(at(labels, at(facts, (r, _PLACE)))), int64(0)))
                facts[r, _OPEN_GROUPS] |= 1 << own
                store(lowest, (r, 0), splat(np.float32(FAR), MOST_GROUPS))
            for panel in range(len(groups.panels)):
                group = panel >> groups.shift
                for r in range(count):
                    if at(facts, (r, _OPEN_GROUPS)) >> group & 1:
                        least = _score(groups.panels, panel, staged, base + r, at(facts, (r, _N_PRESENT)))
                        put(lowest, (r, group), min(least, at(lowest, (r, group))))
            for r in range(count):
                at_place, open_groups = at(facts, (r, _PLACE)), at(facts, (r, _OPEN_GROUPS))
                row, scores = locate(rows, at(listed, at_place)), staged.scores[base + r]
                put(labels, at_place, _choose(row, groups, scores, lowest[r], open_groups, at(norms, r)))
            for r in range(count if len(bounds.lower) else 0):
                at_place, open_groups = at(facts, (r, _PLACE)), at(facts, (r, _OPEN_GROUPS))
                label, scores = int64(at(labels, at_place)), staged.scores[base + r]
                _renew_bounds(groups, scores, lowest[r], open_groups, label, at(norms, r), bounds, at_place)
