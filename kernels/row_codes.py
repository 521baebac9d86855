"""The encoded rows, with what their bounds must allow for."""

from typing import NamedTuple

import numpy as np

from .codes import CENTER_LEVELS, FINE_LEVELS, ROW_LEVELS, encode, stage_for_levels
from .groups import NORM, OFFSET, SCALE
from .jit import helper, int64
from .memory import at, put, store
from .rows import Rows, locate, rows_ahead
from .vector import reinterpret, splat

SLACK, ROW_ERROR, EXCESS = range(3)


class Codes(NamedTuple):
    """All rows if `kept`, else one block for each thread."""

    words: np.ndarray  # [slot, word], and then NORM, SCALE and OFFSET.
    allowances: np.ndarray  # [SLACK, ROW_ERROR or EXCESS, slot].
    kept: bool
    ready: bool  # Whether an earlier call has encoded every row.
    coarse: bool  # Whether levels have 8 bits, not 16.


@helper
def encode_rows(
    rows: Rows,
    start: int,
    listed: np.ndarray,
    count: int,
    frame: np.ndarray,
    coarse: bool,
    scratch: np.ndarray,
    words: np.ndarray,
    n_words: int,
    allowances: np.ndarray,
    base: int,
) -> None:
    """Encode row start + r to words[r] and allowances[:, base + r], for each r in listed[:count]."""
    n_levels, look_ahead = int64(ROW_LEVELS if coarse else FINE_LEVELS), rows_ahead(rows.d)
    next_scale = np.float32(0)
    for place in range(count + 1):  # Staging runs one row ahead, so that nothing waits for a scale.
        scale = next_scale
        if place < count:
            row = locate(rows, start + at(listed, place), start + at(listed, min(place + look_ahead, count - 1)))
            next_scale = stage_for_levels(row, frame, n_levels, scratch, place & 1)
        if place:
            r = int64(at(listed, place - 1))
            norm, error, levels, excess, slack = encode(scratch, ~place & 1, rows.d, scale, n_levels, words, r)
            offset = splat(np.int32(-(CENTER_LEVELS + 1) * levels * coarse), 1)
            store(words, (r, n_words + OFFSET), reinterpret(offset, np.float32))
            put(words, (r, n_words + NORM), norm)
            put(words, (r, n_words + SCALE), scale)
            put(allowances, (SLACK, base + r), slack)
            put(allowances, (ROW_ERROR, base + r), error)
            put(allowances, (EXCESS, base + r), excess)
