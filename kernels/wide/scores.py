"""Scores, |x|^2 + |c|^2 - 2 x.c, of a batch of encoded rows against a panel of centres.

The rows are read where they lie, so any rows that survive pruning make a full-speed batch.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS, byte_dot, byte_pairs, short_dot
from fastkm.kernels.simd.memory import address_of, at, load, load_tuple, prefetch, splat_rows
from fastkm.kernels.simd.shapes import with_width
from fastkm.kernels.simd.vector import BATCH, LANES, Lanes, convert, fma, reinterpret, zeros

from .groups import NORM, OFFSET, SCALE, STEP
from .runs import FIRST_START, RUN_WORDS, widened


@helper
def score_of(dots: Lanes, row_norms: Lanes, row_scales: Lanes, center_norms: Lanes, center_scales: Lanes) -> Lanes:
    return fma(convert(dots, np.float32) * row_scales, center_scales, center_norms + row_norms)


@helper
def _prefetch_next_batch(row_words: np.ndarray, listed: np.ndarray, first: int, w: int) -> None:
    """Words are scored faster than memory delivers them unasked. A cache line lasts four steps, so rows take turns."""
    coming = first + BATCH + (w >> 2 & 3) * (BATCH // 4)
    prefetch(address_of(row_words, (at(listed, coming), w)))
    if BATCH > 4:
        prefetch(address_of(row_words, (at(listed, coming + 1), w)))


@helper
def _add_step_to_run(row_words: np.ndarray, slots: tuple, panels: np.ndarray, p: int, w: int, run: Lanes) -> Lanes:
    run = byte_pairs(load(panels, (p, w, 0)), splat_rows(row_words, slots, w), run)
    run = byte_pairs(load(panels, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), run)
    run = byte_pairs(load(panels, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), run)
    return byte_pairs(load(panels, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), run)


@helper
def panel_scores(
    row_words: np.ndarray, listed: np.ndarray, first: int, panels: np.ndarray, terms: np.ndarray, p: int, in_bytes: bool
) -> Lanes:
    """A batch: the rows listed[first:] against each centre of panel p. A row's terms follow its words."""
    slots, end = load_tuple(listed, first, BATCH), panels.shape[1]
    sums, panels = zeros(np.int32, LANES, BATCH), with_width(panels, LANES)
    if SUMS_IN_16_BITS:
        for w in range(0, end if in_bytes else 0, RUN_WORDS):
            run = reinterpret(splat_rows(row_words, slots, end + FIRST_START + (w >> 3)), np.int32)
            for step in range(w, min(w + RUN_WORDS, end), STEP):
                run = _add_step_to_run(row_words, slots, panels, p, step, run)
            sums = widened(run, sums)
            _prefetch_next_batch(row_words, listed, first, w)
            _prefetch_next_batch(row_words, listed, first, w + STEP)
    elif in_bytes:
        sums = reinterpret(splat_rows(row_words, slots, end + OFFSET), np.int32)
        for w in range(0, end, STEP):
            sums = byte_dot(load(panels, (p, w, 0)), splat_rows(row_words, slots, w), sums)
            sums = byte_dot(load(panels, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
            sums = byte_dot(load(panels, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
            sums = byte_dot(load(panels, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
            _prefetch_next_batch(row_words, listed, first, w)
    for w in range(0, 0 if in_bytes else end, STEP):
        sums = short_dot(load(panels, (p, w, 0)), splat_rows(row_words, slots, w), sums)
        sums = short_dot(load(panels, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
        sums = short_dot(load(panels, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
        sums = short_dot(load(panels, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
        _prefetch_next_batch(row_words, listed, first, w)
    norms, scales = splat_rows(row_words, slots, end + NORM), splat_rows(row_words, slots, end + SCALE)
    return score_of(sums, norms, scales, load(terms, (NORM, p * LANES)), load(terms, (SCALE, p * LANES)))
