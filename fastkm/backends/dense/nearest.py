"""The m nearest centres of dense rows: encode the centres once, and search them for any number of batches."""

import numpy as np

from fastkm.kernels.dense.frame import GAIN
from fastkm.kernels.dense.rows import Rows
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.simd.vector import BATCH, LANES
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.kernels.wide import nearest
from fastkm.kernels.wide.nearest import MAX_ROWS, EncodedCenters
from fastkm.objectives.space import Space

from .screen import word_count

# A block's scores should stay in the cache. Long rows get more, or reading the centres again would cost more.
_CACHED_SCORES, _MOST_SCORES = 1 << 15, 1 << 21
# A part of the centres has this many for each one that is wanted, or measuring its nearest would cost too much.
_LEAST_PART = 16 * LANES


def encode_centers(
    centers: np.ndarray, space: Space, frame: np.ndarray, prices: np.ndarray | None = None
) -> EncodedCenters:
    """Of internal centres. `prices`, none negative, are added to each centre's internal squared distances."""
    k, d = len(centers), space.d
    panels = aligned((-(-k // LANES), word_count(d, False), LANES), np.float32)
    prices = np.zeros(k) if prices is None else np.array(prices, np.float64)
    encoded = EncodedCenters(panels, aligned((3, round_up(k)), np.float32), frame, centers, space.weights, prices)
    heaviest, pool = np.argmax(space.weights), pool_for(k * (2 * d + 100))
    price_gain = float(frame[GAIN, heaviest] ** 2 / space.weights[heaviest])
    nearest.encode_centers(pool, encoded, d, price_gain, apart(int(pool[SIZE]), (2, round_up(d)), np.float32))
    return encoded


def find_nearest(
    rows: Rows, encoded: EncodedCenters, m: int, needs_costs: bool = True
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each row's m labels of least squared distance plus price, those sums, and whether all rows are surely finite."""
    n, (n_panels, n_words, _) = rows.n, encoded.panels.shape
    work = round_up(n, BATCH) * n_panels * (n_words + 8) + n * (m * needs_costs + 2) * (n_words + 30)
    pool = pool_for(work)
    n_threads = int(pool[SIZE])
    # With few rows, each thread reads a part of the centres, which then stays in its cache from call to call.
    n_parts = max(1, min(n_threads * LANES // round_up(n), n_panels * LANES // (_LEAST_PART * m)))
    width = (-(-n_panels // n_parts) + 1 | 1) * LANES  # Odd, or the rows of a block would share a few cache sets.
    block = min(max(_CACHED_SCORES // width, n_words // 2), _MOST_SCORES // width + 1, MAX_ROWS)
    block = round_up(max(1, min(block, -(-n * n_parts // n_threads), n)), BATCH)
    scratch = (
        aligned((n_threads, block + 1, round_up(rows.d) + LANES), np.float32, np.empty),
        aligned((n_threads, block, width), np.float32, np.empty),
        np.empty((n_threads, width + 16 * LANES), np.int32),
        np.empty((n_threads, width + 16 * LANES)),
    )
    labels, costs, not_finite = np.empty((n, n_parts, m), np.int32), np.empty((n, n_parts, m)), np.zeros(1, np.int64)
    for span in spans(n_parts * -(-n // block), work, pool):
        nearest.find_nearest(
            pool, rows, encoded, needs_costs or n_parts > 1, *scratch, labels, costs, not_finite, *span
        )
    labels, costs = labels.reshape(n, -1), costs.reshape(n, -1)
    if n_parts > 1:
        least = np.arange(n)[:, None], costs.argsort(kind="stable")[:, :m]
        labels, costs = labels[least], costs[least]
    return labels, costs, not not_finite[0]
