"""Assignment for wide rows and at most LANES centres: float32 differences, straight from X.

A row keeps one vector of bounds (Elkan, 2003): an upper one for its own centre, and a lower one for each other.
"""

import math

import numpy as np

from .across import bits, count_bits
from .frame import FAR, ROUNDOFF, UNDERFLOW, drift, least_distance, stage
from .jit import helper, int64, kernel
from .memory import address_of, at, load, on_stack, prefetch, store, store_selected
from .recheck import recheck
from .rows import AHEAD_BYTES, Rows, locate, locate_center, rows_ahead
from .tasks import WORKER, fork, share
from .vector import LANES, Lanes, lane_numbers, maximum, minimum, splat, where, zeros

BLOCK = 128
_NAME_SLOTS = 2 * LANES


@helper
def _contenders(bounds: np.ndarray, slot: int, label: int, k: int) -> Lanes:
    """A mask of the row's own centre and those that may be as near."""
    return where(load(bounds, (slot, 0)) > at(bounds, (slot, max(label, 0))), k, lane_numbers(LANES)) < k


@kernel
def label_rows(
    team: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    previous: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    kept_bounds: np.ndarray,
    all_points: np.ndarray,
    all_scratch: np.ndarray,
    labels: np.ndarray,
    not_finite: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and kept_bounds[row, centre] up to date. Bounds start at 0, and may be empty.

    Each thread has scratch for the centres and for a row.
    """
    crew = fork(team)
    points, scratch = all_points[crew[WORKER]], all_scratch[crew[WORKER]]
    listed, names = on_stack(np.int32, BLOCK), on_stack(np.int32, _NAME_SLOTS)
    measured, nearest = on_stack(np.int32, LANES), on_stack(np.float32, LANES)
    bounds = kept_bounds if len(kept_bounds) else on_stack(np.float32, BLOCK, LANES)
    k, look_ahead, lanes, moves = len(centers), rows_ahead(rows.d), lane_numbers(LANES), zeros(np.float32, LANES)
    for c in range(k):
        stage(locate_center(centers, c, rows.d), frame, points, c)
        moves = where(lanes == c, splat(np.float32(drift(centers, previous, c, frame)), LANES), moves)
    for task in share(crew, end_block - first_block):
        start = (first_block + task) * BLOCK
        n_open, offset = int64(0), 0 if len(kept_bounds) else start
        for i in range(start, min(start + BLOCK, rows.n)):
            prefetch(address_of(bounds, (i - offset, 0)) + AHEAD_BYTES)
            old = load(bounds, (i, 0)) if len(kept_bounds) else zeros(np.float32, LANES)
            is_own = lanes == at(labels, i)
            lower = maximum((old - moves) * (1 - 4 * ROUNDOFF), 0.0)
            store(bounds, (i - offset, 0), where(is_own, (old + moves) * (1 + 4 * ROUNDOFF), lower))
            listed[n_open] = i
            n_open += (count_bits(bits(_contenders(bounds, i - offset, at(labels, i), k))) > 1) | (at(labels, i) < 0)
        for place in range(n_open):
            i = int64(at(listed, place))
            contends = _contenders(bounds, i - offset, at(labels, i), k)
            store_selected(names, 0, lanes, contends)
            store(measured, 0, load(names, 0))
            row, count = locate(rows, i, at(listed, min(place + look_ahead, n_open - 1))), count_bits(bits(contends))
            label, reach, norm, finite = recheck(row, names, count, centers, weights, frame, points, scratch)
            slack = 5 * ROUNDOFF * math.sqrt(norm) + UNDERFLOW
            store(nearest, 0, least_distance(minimum(load(scratch, (1, 0)), FAR), rows.d) - slack)
            for rank in range(count):
                store(bounds, (i - offset, at(measured, rank)), load(nearest, rank, 1))
            labels[i], bounds[i - offset, label] = label, reach
            if not finite:
                not_finite[0] = 1
