"""Assignment for wide rows and a few centres: float32 differences, straight from X, pruned by margins."""

import numpy as np

from .across import smallest
from .frame import FAR, stage
from .jit import int64, kernel
from .margins import OPEN_SLOTS, Margins, margin_of, spend_margins
from .memory import at, load, on_stack, store
from .recheck import recheck
from .rows import Rows, locate, locate_center, rows_ahead
from .tasks import WORKER, fork, share
from .vector import LANES, lane_numbers, splat, where

BLOCK = 64
_NAME_SLOTS = 2 * LANES


@kernel
def label_rows(
    team: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    margins: Margins,
    all_points: np.ndarray,
    all_scratch: np.ndarray,
    labels: np.ndarray,
    not_finite: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and margins up to date, for at most LANES centres. Each thread has scratch for those and a row."""
    crew = fork(team)
    points, scratch = all_points[crew[WORKER]], all_scratch[crew[WORKER]]
    listed, names = on_stack(np.int32, OPEN_SLOTS), on_stack(np.int32, _NAME_SLOTS)
    k, look_ahead, lanes = len(centers), rows_ahead(rows.d), lane_numbers(LANES)
    for c in range(k):
        stage(locate_center(centers, c, rows.d), frame, points, c)
    for task in share(crew, end_block - first_block):
        start = (first_block + task) * BLOCK
        n_open = spend_margins(margins.values, margins.loss, start, min(BLOCK, rows.n - start), listed)
        for place in range(n_open):
            i = int64(at(listed, place))
            store(names, 0, lanes)
            row = locate(rows, i, at(listed, place + look_ahead))
            label, reach, finite = recheck(row, names, k, centers, weights, frame, points, scratch)
            second = smallest(where((lanes < k) & (lanes != label), load(scratch, (1, 0)), FAR))
            store(margins.values, i, margin_of(reach, splat(second, 1), rows.d))
            labels[i] = label
            if not finite:
                not_finite[0] = 1
