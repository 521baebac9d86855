"""The m nearest centres of dense rows: encode the centres once, and search them for any number of batches."""

import numpy as np

from fastkm.kernels.dense.frame import GAIN, ROUNDOFF
from fastkm.kernels.dense.rows import Rows, view_rows
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import BATCH, LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide import nearest
from fastkm.kernels.wide.nearest import ERROR, LENGTH, MAX_ROWS, MEASURED, NOT_FINITE, EncodedCenters
from fastkm.objectives.space import Space

from . import tuning
from .screen import word_count

# A block's scores should stay in the cache. Long rows get more, or reading the centres again would cost more.
_CACHED_SCORES, _MOST_SCORES = 1 << 15, 1 << 21
# A part of the centres has this many for each one that is wanted, or measuring its nearest would cost too much.
_LEAST_PART = 16 * LANES
# Measuring one candidate costs what 8 bits save on this many scores, if rows are long enough to hide the rest.
_SCORES_PER_CANDIDATE, _LEAST_COARSE_WIDTH = 100, 64
# Eight bits are tried on this many of the centres as rows, for this m.
_TRIAL_ROWS, _TRIAL_M = 16, 8


def may_be_in_bytes(k: int, d: int, m: int) -> bool:
    """Whether 8 bits could save more on the scores than their further candidates cost."""
    return d >= _LEAST_COARSE_WIDTH and d in tuning.BYTE_WIDTHS and k >= 2 * _SCORES_PER_CANDIDATE * max(m, _TRIAL_M)


def encode_centers(
    centers: np.ndarray, space: Space, frame: np.ndarray, m: int, prices: np.ndarray | None = None
) -> EncodedCenters:
    """Internal centres in the precision that finds about m of them soonest. It serves any m.

    `prices`, none negative, are added to each centre's internal squared distances.
    """
    k, d = len(centers), space.d
    prices = np.zeros(k) if prices is None else np.array(prices, np.float64)
    if may_be_in_bytes(k, d, m):
        encoded, trial = _encode(centers, space, frame, prices, True), centers[:: k // _TRIAL_ROWS, :d]
        labels, _, counts = _search(view_rows(trial), encoded, _TRIAL_M, True, most_parts=1)
        if (counts[MEASURED].sum() - labels.size) * _SCORES_PER_CANDIDATE < k * len(trial):
            return encoded
    return _encode(centers, space, frame, prices, False)


def _encode(centers: np.ndarray, space: Space, frame: np.ndarray, prices: np.ndarray, in_bytes: bool) -> EncodedCenters:
    k, d = len(centers), space.d
    panels = aligned((-(-k // LANES), word_count(d, in_bytes), LANES), np.float32)
    terms = aligned((4, round_up(k)), np.float32)
    encoded = EncodedCenters(panels, terms, frame, centers, space.weights, prices, in_bytes, 0.0)
    heaviest, pool = np.argmax(space.weights), pool_for(k * (2 * d + 100))
    price_gain = float(frame[GAIN, heaviest] ** 2 / space.weights[heaviest])
    nearest.encode_centers(pool, encoded, d, price_gain, apart(int(pool[SIZE]), (2, round_up(d)), np.float32))
    # Any relative error is right once the lengths are raised to match. The median keeps most bounds tight.
    lengths, errors = terms[LENGTH, :k], terms[ERROR, :k]
    relative_error = max(float(np.partition(errors / lengths, k // 2)[k // 2]), ROUNDOFF)
    np.maximum(lengths, errors / relative_error, out=lengths)
    return encoded._replace(relative_error=relative_error)


def find_nearest(
    rows: Rows, encoded: EncodedCenters, m: int, needs_costs: bool = True
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each row's m labels of least squared distance plus price, those sums, and whether all rows are surely finite."""
    labels, costs, counts = _search(rows, encoded, m, needs_costs, len(encoded.centers) // (_LEAST_PART * m))
    if labels.shape[1] > m:
        least = np.arange(rows.n)[:, None], costs.argsort(kind="stable")[:, :m]
        labels, costs = labels[least], costs[least]
    return labels, costs, not any(counts[NOT_FINITE])


def _search(
    rows: Rows, encoded: EncodedCenters, m: int, needs_costs: bool, most_parts: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels and the costs of the m nearest in each part of the centres, side by side, and the kernel's counts."""
    n, (n_panels, n_words, _) = rows.n, encoded.panels.shape
    work = round_up(n, BATCH) * n_panels * (n_words + 8) + n * (m * needs_costs + 2) * (n_words + 30)
    pool = pool_for(work)
    n_threads = int(pool[SIZE])
    # With few rows, each thread reads a part of the centres, which then stays in its cache from call to call.
    n_parts = max(1, min(n_threads * LANES // round_up(n), most_parts))
    width = (-(-n_panels // n_parts) + 1 | 1) * LANES  # Odd, or the rows of a block would share a few cache sets.
    block = min(max(_CACHED_SCORES // width, n_words // 2), _MOST_SCORES // width + 1, MAX_ROWS)
    block = round_up(max(1, min(block, -(-n * n_parts // n_threads), n)), BATCH)
    scratch = (
        aligned((n_threads, block + 1, round_up(rows.d) + LANES), np.float32, np.empty),
        aligned((n_threads, block, width), np.float32, np.empty),
        np.empty((n_threads, width + 16 * LANES), np.int32),
        np.empty((n_threads, width + 16 * LANES)),
    )
    labels, costs = np.empty((n, n_parts, m), np.int32), np.empty((n, n_parts, m))
    counts = np.zeros((2, n_threads), np.int64)
    for span in spans(n_parts * -(-n // block), work, pool):
        nearest.find_nearest(pool, rows, encoded, needs_costs or n_parts > 1, *scratch, labels, costs, counts, *span)
    return labels.reshape(n, -1), costs.reshape(n, -1), counts
