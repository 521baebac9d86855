"""Scores, |x|^2 + |c|^2 - 2 x.c, of a batch of encoded rows against a panel of centres.

The rows are read where they lie, so any rows that survive pruning make a full-speed batch.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.dots import byte_dot, short_dot
from fastkm.kernels.simd.memory import address_of, at, load, load_tuple, prefetch, splat_rows
from fastkm.kernels.simd.vector import BATCH, LANES, Lanes, convert, fma, reinterpret

from .groups import NORM, OFFSET, SCALE, STEP


@helper
def score_of(dots: Lanes, row_norms: Lanes, row_scales: Lanes, center_norms: Lanes, center_scales: Lanes) -> Lanes:
    return fma(convert(dots, np.float32) * row_scales, center_scales, center_norms + row_norms)


@helper
def panel_scores(
    row_words: np.ndarray, listed: np.ndarray, first: int, panels: np.ndarray, terms: np.ndarray, p: int, coarse: bool
) -> Lanes:
    """A batch: the rows listed[first:] against each centre of panel p. A row's terms follow its words."""
    slots, end = load_tuple(listed, first, BATCH), panels.shape[1]
    sums = reinterpret(splat_rows(row_words, slots, end + OFFSET), np.int32)
    for w in range(0, end, STEP):
        if coarse:
            sums = byte_dot(load(panels, (p, w, 0)), splat_rows(row_words, slots, w), sums)
            sums = byte_dot(load(panels, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
            sums = byte_dot(load(panels, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
            sums = byte_dot(load(panels, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
        else:
            sums = short_dot(load(panels, (p, w, 0)), splat_rows(row_words, slots, w), sums)
            sums = short_dot(load(panels, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
            sums = short_dot(load(panels, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
            sums = short_dot(load(panels, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
        # Words are scored faster than memory delivers them unasked, so ask for the next batch.
        coming = first + BATCH + (w >> 1 & BATCH - 1)
        prefetch(address_of(row_words, (at(listed, coming), w)))
        prefetch(address_of(row_words, (at(listed, coming + 1), w)))
    norms, scales = splat_rows(row_words, slots, end + NORM), splat_rows(row_words, slots, end + SCALE)
    return score_of(sums, norms, scales, load(terms, (NORM, p * LANES)), load(terms, (SCALE, p * LANES)))
