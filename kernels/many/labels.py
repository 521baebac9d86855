"""Exact labels for many problems. Float32 decides where its error bound allows, and the exact distance elsewhere."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.distance import nearest_of, squared_distance
from fastkm.kernels.dense.frame import GAIN, ORIGIN, ROUNDOFF, candidate_limit
from fastkm.kernels.dense.rows import Rows, locate
from fastkm.kernels.narrow.tiles import TILE, fill_tile
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, count_bits
from fastkm.kernels.simd.memory import at, on_stack, put, store
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .scan import NO_ORDER, WIDTH, index_mask, moved_rows, rank_listed, set_norm

BLOCK_ROWS = 64 * TILE


class Codebooks(NamedTuple):
    centers: np.ndarray  # [problem, cluster, feature]: float64.
    units: np.ndarray  # [problem]: a power of two that rows and centres are multiplied by.
    origins: np.ndarray  # [problem, feature]: with the gains, the frame in those units.
    gains: np.ndarray  # [problem]


class LabelScratch(NamedTuple):
    exact: np.ndarray  # [thread, cluster, padded feature]: the centres, and zeros.
    framed: np.ndarray  # [thread, cluster, feature and norm]: the same in the frame.
    frames: np.ndarray  # [thread, ORIGIN or GAIN, padded feature]
    tiles: np.ndarray  # [thread, 1, feature, TILE]
    indices: np.ndarray  # [cluster]: 0, 1, 2, ...
    ones: np.ndarray  # [padded feature]: the feature weights.


@helper
def _rank_tile(tiles: np.ndarray, centers: np.ndarray, indices: np.ndarray, mask: int, found: np.ndarray) -> int:
    """Write the nearest centres of the rows of tiles[0] to `found`, and give a bit for each that is certain.

    A squared distance s by dot products is off by at most error * (|x| + |c|)^2 <= error * (8 |x|^2 + 2 s).
    """
    d, is_certain = tiles.shape[1], int64(0)
    error, cut_off = (2 * d + 8) * ROUNDOFF, 1 + 4 * (mask + 1) * ROUNDOFF
    for first in range(0, TILE, WIDTH):
        for attempt in range(2):
            label, best, second, norms = rank_listed(
                tiles, int64(0), first, centers, indices, int64(0), len(indices), mask, attempt == 0
            )
            limit = candidate_limit(best * cut_off, norms, d)
            if attempt == 0:
                limit += (best * 5.0 + norms * 17.0) * (error * cut_off)
            certain = bits(second > limit)
            if count_bits(certain) >= WIDTH - 1:  # For one row, exact distances cost less than a second attempt.
                break
        store(found, first, label)
        is_certain |= certain << first
    return is_certain


@kernel
def label_problems(
    pool: np.ndarray,
    first_rows: Rows,  # in: of problem 0.
    problem_stride: int,
    sample_weight: np.ndarray,  # in [problem or 1, row]; no rows means ones.
    codebooks: Codebooks,  # in
    scratch: LabelScratch,
    labels: np.ndarray,  # out [problem, row]
    rss: np.ndarray,  # out [problem, block]: in the problem's unit. NaN if a row has no finite distance.
    first: int,
    end: int,
) -> None:
    """Label a range of the blocks of all problems."""
    worker = parallel_region(pool)
    thread, k, n_blocks = worker[THREAD], len(scratch.indices), rss.shape[1]
    exact, framed, frame, tiles = (
        scratch.exact[thread], scratch.framed[thread], scratch.frames[thread], scratch.tiles[thread],
    )  # fmt: skip
    found = on_stack(np.int32, TILE)
    for task in tasks(worker, end - first):
        problem, block = (first + task) // n_blocks, (first + task) % n_blocks
        unit, gain = at(codebooks.units, problem), at(codebooks.gains, problem)
        rows, weights = (
            moved_rows(first_rows, problem * problem_stride, unit),
            sample_weight[problem % len(sample_weight)],
        )
        for f in range(rows.d):
            put(frame, (ORIGIN, f), at(codebooks.origins, (problem, f)))
            put(frame, (GAIN, f), gain)
            for c in range(k):
                put(exact, (c, f), at(codebooks.centers, (problem, c, f)) * unit)
                put(framed, (c, f), (at(exact, (c, f)) - at(frame, (ORIGIN, f))) * gain)
        for c in range(k):
            set_norm(framed, c)
        cost, mask = 0.0, index_mask(k)
        for t in range(block * BLOCK_ROWS // TILE, ceil_div(min(rows.n, (block + 1) * BLOCK_ROWS), TILE)):
            fill_tile(rows, NO_ORDER, frame, t, tiles, int64(0))
            is_certain = _rank_tile(tiles, framed, scratch.indices, mask, found)
            for lane in range(min(TILE, rows.n - t * TILE)):
                i, c = t * TILE + lane, int64(at(found, lane))
                row = locate(rows, i)
                if not is_certain >> lane & 1:
                    c, is_finite = nearest_of(row, exact, scratch.ones, found, int64(0))
                    cost = cost if is_finite else np.nan
                put(labels, (problem, i), c)
                weight = at(weights, i) if len(weights) else 1.0
                if weight > 0:
                    cost += weight * squared_distance(row, exact, c, scratch.ones)
        put(rss, (problem, block), cost)
