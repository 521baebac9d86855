"""Labelling rows that have missing cells: a float32 scan with a centre to each lane, and Yinyang's group bounds.

The scan runs over a row's present cells only, and the exact distance settles whatever it leaves close. Leaving
out cells never lengthens a centre's move, so one drift for each group of centres bounds it for every row.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import FAR, GAIN, ORIGIN, ROUNDOFF, UNDERFLOW, candidate_limit
from fastkm.kernels.dense.rows import Row, Rows, read, rows_ahead, unswitched
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, first_lane, lowest_bit, smallest, total
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, minimum, splat, unpack, where, zeros
from fastkm.kernels.threads.parallel import THREAD, parallel_region, tasks

from .exact import locate_listed, present_distance

#: A panel holds this many vectors of centres, whose sums are enough to keep the arithmetic units busy.
VECTORS = 4
PANEL = VECTORS * LANES
#: A row's bounds are tested as one vector.
MOST_GROUPS = LANES
#: Rows that are scanned together, and share each panel while it is in the cache.
BLOCK = 16
TASK_ROWS = 256


class Groups(NamedTuple):
    """The centres. A group is a run of panels."""

    centers: np.ndarray  # [cluster, padded feature]
    feature_weights: np.ndarray  # [padded feature]
    frame: np.ndarray
    #: A distance in the frame, over the exact one.
    zoom: float
    panels: np.ndarray  # [panel, feature, VECTORS, LANES] in the frame, and infinite after the last centre.
    panels_per_group: int
    count: int
    #: [MOST_GROUPS]: the sum, over all steps, of the longest move in each group.
    travelled: np.ndarray


class Staged(NamedTuple):
    """Each thread's rows that need a scan. A slot is [thread * stride + 0 to BLOCK]."""

    values: np.ndarray  # [slot, padded feature] in the frame.
    columns: np.ndarray  # [slot, padded feature + LANES]: those that are present.
    scores: np.ndarray  # [slot, vector, LANES]: squared distances in the frame.
    stride: int


# What is known of each staged row.
_PLACE, _OPEN_GROUPS, _N_PRESENT, _N_FACTS = range(4)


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
    label, least, n_vectors = int64(-1), -1.0, groups.panels_per_group * VECTORS
    while close_groups:
        group = lowest_bit(close_groups)
        close_groups &= close_groups - 1
        for vector in range(group * n_vectors, min((group + 1) * n_vectors, len(groups.panels) * VECTORS)):
            close = ~bits(load(scores, (vector, 0)) > limit) & ((1 << LANES) - 1)
            while close:
                c = vector * LANES + lowest_bit(close)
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
def _renew_bounds(
    groups: Groups,
    scores: np.ndarray,
    lowest: np.ndarray,
    open_groups: int,
    label: int,
    norm: float,
    bounds: np.ndarray,
    first_bound: int,
) -> None:
    """Bound the distance to each open group's centres but the row's own, and add what the group has travelled."""
    put(scores, (label // LANES, label % LANES), FAR)
    own, least = label // (PANEL * groups.panels_per_group), np.float32(FAR)
    for panel in range(own * groups.panels_per_group, min((own + 1) * groups.panels_per_group, len(groups.panels))):
        least = min(least, _least(load(scores, (panel * VECTORS, 0), LANES, VECTORS)))
    put(lowest, own, least)
    # Rounding the coordinates moves a distance by less than 3 ROUNDOFF |x| and a share of itself.
    share, error = 1 - (groups.panels.shape[1] + 16) * ROUNDOFF, 4 * ROUNDOFF * math.sqrt(norm) + UNDERFLOW
    while open_groups:
        group = lowest_bit(open_groups)
        open_groups &= open_groups - 1
        bound = max(0.0, math.sqrt(at(lowest, group)) * share - error) + at(groups.travelled, group)
        put(bounds, first_bound + group, min(bound * (1 - 4 * ROUNDOFF), FAR))


@unswitched
def _open_rows(
    rows: Rows,
    listed: np.ndarray,
    first: int,
    end: int,
    groups: Groups,
    bounds: np.ndarray,
    labels: np.ndarray,
    facts: np.ndarray,
) -> tuple[int, int]:
    """List up to BLOCK rows that have a group which may hold a nearer centre. Returns the next place, and the count."""
    all_groups, travelled, ahead = (1 << groups.count) - 1, load(groups.travelled, 0), rows_ahead(rows.d)
    place, count = first, int64(0)
    while place < end and count < BLOCK:
        label, open_groups = int64(at(labels, place)), all_groups
        if label >= 0 and len(bounds):
            row = locate_listed(rows, listed, place, ahead)
            own = math.sqrt(present_distance(row, groups.centers, label, groups.feature_weights)) * groups.zoom
            open_groups &= ~bits(convert(load(bounds, place * groups.count), np.float64) - travelled > own)
        put(facts, (count, _PLACE), place)
        put(facts, (count, _OPEN_GROUPS), open_groups)
        place, count = place + 1, count + (open_groups != 0)
    return place, count


@kernel
def label_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]: the rows to label.
    groups: Groups,  # in
    staged: Staged,
    bounds: np.ndarray,  # in and out [place * group + LANES]. Empty means that none are kept.
    labels: np.ndarray,  # in and out [place]: -1 before the first call.
    first_task: int,
    end_task: int,
) -> None:
    """Give each listed row its nearest centre over the cells that it has."""
    worker = parallel_region(pool)
    facts, norms = on_stack(np.int64, BLOCK, _N_FACTS), on_stack(np.float32, BLOCK)
    lowest = on_stack(np.float32, BLOCK, MOST_GROUPS)
    base, ahead = worker[THREAD] * staged.stride, rows_ahead(rows.d)
    for task in tasks(worker, end_task - first_task):
        place = (first_task + task) * TASK_ROWS
        end = min(len(listed), place + TASK_ROWS)
        while place < end:
            place, count = _open_rows(rows, listed, place, end, groups, bounds, labels, facts)
            for r in range(count):
                row = locate_listed(rows, listed, at(facts, (r, _PLACE)), ahead)
                facts[r, _N_PRESENT], norms[r] = _stage(row, groups.frame, staged, base + r)
                # The row's own centre must be scored beside its rivals.
                own = max(int64(at(labels, at(facts, (r, _PLACE)))), 0) // (PANEL * groups.panels_per_group)
                facts[r, _OPEN_GROUPS] |= 1 << own
                store(lowest, (r, 0), splat(np.float32(FAR), MOST_GROUPS))
            for panel in range(len(groups.panels)):
                group = panel // groups.panels_per_group
                for r in range(count):
                    if at(facts, (r, _OPEN_GROUPS)) >> group & 1:
                        least = _score(groups.panels, panel, staged, base + r, at(facts, (r, _N_PRESENT)))
                        put(lowest, (r, group), min(least, at(lowest, (r, group))))
            for r in range(count):
                at_place, open_groups = at(facts, (r, _PLACE)), at(facts, (r, _OPEN_GROUPS))
                row, scores = locate_listed(rows, listed, at_place, ahead), staged.scores[base + r]
                label = _choose(row, groups, scores, lowest[r], open_groups, at(norms, r))
                put(labels, at_place, label)
                if len(bounds):
                    first_bound = at_place * groups.count
                    _renew_bounds(groups, scores, lowest[r], open_groups, label, at(norms, r), bounds, first_bound)
