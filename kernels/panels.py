"""Panels: LANES centres, transposed, so that a vector holds one word of each.

A batch of rows meets a panel with one load and one multiply-add a row for each word. The rows are
read where they lie, so any rows that survive pruning make a full-speed batch.
"""

import math
from typing import NamedTuple

import numpy as np

from .codes import CENTER_LEVELS, FINE_LEVELS, biased, encode
from .dots import byte_dot, short_dot
from .frame import FAR, UNDERFLOW, drift
from .host import HAS_AVX512
from .jit import helper, int64, subroutine
from .memory import address_of, at, load, load_tuple, prefetch, splat_rows, store
from .rows import locate_center
from .vector import LANES, Lanes, convert, fma, reinterpret, splat, zeros

#: Rows that meet a panel together: as many sums as the registers hold.
BATCH = 8 if HAS_AVX512 else 4

#: Points are padded to a multiple of this many words.
STEP = 4

# The terms of a point, row or centre.
NORM, SCALE, OFFSET, N_TERMS = 0, 1, 2, 4
# The figures of a group.
DRIFT, ERROR, REACH = range(3)


class Panels(NamedTuple):
    """The centres. A group is `depth` consecutive panels."""

    words: np.ndarray  # [panel, word, lane]
    terms: np.ndarray  # [panel, NORM or SCALE, lane]
    members: np.ndarray  # The centre in each lane of each panel, or -1.
    group_of: np.ndarray  # [centre]
    drift: np.ndarray  # [centre]: how far it has moved since the last call.
    groups: np.ndarray  # [DRIFT, ERROR or REACH (the norm), group]: the largest among the members.
    points: np.ndarray  # [centre, feature]: float32, in the frame.
    straight: np.ndarray  # [centre, word], for so few centres that they are scored along the row. Else empty.
    depth: int
    coarse: bool  # Whether levels have 8 bits, not 16.


@subroutine
def pack_group(
    panels: Panels, g: int, centers: np.ndarray, previous: np.ndarray, d: int, frame: np.ndarray, scratch: np.ndarray
) -> None:
    """Encode the centres of group g, by way of scratch[0]."""
    words, terms, members, _, drifts, groups, points, straight, depth, coarse = panels
    most_drift = most_error = most_norm = 0.0
    for place in range(g * depth * LANES, (g + 1) * depth * LANES):
        p, lane, c = place // LANES, place % LANES, int64(at(members, place))
        if c < 0:
            terms[p, NORM, lane] = FAR
            continue
        center, n_levels = locate_center(centers, c, d), int64(CENTER_LEVELS if coarse else FINE_LEVELS)
        source, slot = (straight, c) if len(straight) else (scratch, int64(0))
        norm, scale, error, _, _, _ = encode(center, frame, n_levels, points, c, source, slot)
        terms[p, NORM, lane], terms[p, SCALE, lane] = norm, -2 * scale
        for w in range(words.shape[1]):
            word = load(source, (slot, w), 1)
            word = biased(word, n_levels) if coarse else word
            store(words, (p, w, lane), word)
            store(source, (slot, w), word)
        drifts[c] = moved = drift(centers, previous, c, frame)
        most_drift, most_error, most_norm = max(most_drift, moved), max(most_error, error), max(most_norm, norm)
    groups[DRIFT, g], groups[ERROR, g] = most_drift, most_error
    groups[REACH, g] = 1.01 * math.sqrt(most_norm) + UNDERFLOW


@helper
def fill_batch(listed: np.ndarray, count: int) -> None:
    """Repeat the last row of a list, to fill its last batch and the one that `scores` asks memory for."""
    store(listed, count, splat(at(listed, max(count - 1, 0)), LANES))


@helper
def _ask_for_next_batch(row_words: np.ndarray, listed: np.ndarray, first: int, w: int) -> None:
    """Words are scored faster than memory delivers them unasked."""
    coming = first + BATCH + (w >> 1 & BATCH - 1)
    prefetch(address_of(row_words, (at(listed, coming), w)))
    prefetch(address_of(row_words, (at(listed, coming + 1), w)))


@helper
def scores(
    row_words: np.ndarray, listed: np.ndarray, first: int, words: np.ndarray, terms: np.ndarray, p: int, coarse: bool
) -> Lanes:
    """A batch: |x|^2 + |c|^2 - 2 x.c for the rows listed[first:] and each centre of panel p.

    A row's terms follow its words.
    """
    slots, end = load_tuple(listed, first, BATCH), words.shape[1]
    if coarse:
        sums = reinterpret(splat_rows(row_words, slots, end + OFFSET), np.int32)
        for w in range(0, end, STEP):
            sums = byte_dot(load(words, (p, w, 0)), splat_rows(row_words, slots, w), sums)
            sums = byte_dot(load(words, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
            sums = byte_dot(load(words, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
            sums = byte_dot(load(words, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
            _ask_for_next_batch(row_words, listed, first, w)
    else:
        sums = zeros(np.int32, LANES, BATCH)
        for w in range(0, end, STEP):
            sums = short_dot(load(words, (p, w, 0)), splat_rows(row_words, slots, w), sums)
            sums = short_dot(load(words, (p, w + 1, 0)), splat_rows(row_words, slots, w + 1), sums)
            sums = short_dot(load(words, (p, w + 2, 0)), splat_rows(row_words, slots, w + 2), sums)
            sums = short_dot(load(words, (p, w + 3, 0)), splat_rows(row_words, slots, w + 3), sums)
            _ask_for_next_batch(row_words, listed, first, w)
    dots = convert(sums, np.float32) * splat_rows(row_words, slots, end + SCALE)
    norms = load(terms, (p, NORM, 0)) + splat_rows(row_words, slots, end + NORM)
    return fma(dots, load(terms, (p, SCALE, 0)), norms)
