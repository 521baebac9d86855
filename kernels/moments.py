"""Column statistics and the check for NaN and infinity, in one pass."""

import numpy as np

from .jit import kernel
from .memory import at, load, store
from .rows import EXACT_LANES, Rows, locate, read
from .tasks import fork, share
from .vector import absolute, maximum, minimum

LOW, HIGH, SUM, SQUARES, ABSOLUTE, N_MOMENTS = range(6)

_ROWS_AT_ONCE = 8


@kernel
def column_moments(
    team: np.ndarray, rows: Rows, sample_weight: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[slab] the extremes of a slab of rows, and their weighted moments about `origin`.

    Rows of weight 0 do not count, but a value that is not finite always spoils SUM.
    """
    crew = fork(team)
    n_slabs = len(out)
    for slab in share(crew, n_slabs):
        end = rows.n * (slab + 1) // n_slabs
        for first in range(rows.n * slab // n_slabs, end, _ROWS_AT_ONCE):
            for j in range(0, rows.d, EXACT_LANES):
                low, high = load(out, (slab, LOW, j), EXACT_LANES), load(out, (slab, HIGH, j), EXACT_LANES)
                sums = load(out, (slab, SUM, j), EXACT_LANES)
                squares = load(out, (slab, SQUARES, j), EXACT_LANES)
                deviations = load(out, (slab, ABSOLUTE, j), EXACT_LANES)
                for i in range(first, min(first + _ROWS_AT_ONCE, end)):
                    x = read(locate(rows, i), j, EXACT_LANES)
                    weight = at(sample_weight, i) if len(sample_weight) else 1.0
                    offset = x - load(origin, j, EXACT_LANES)
                    weighted = offset * weight
                    sums += weighted
                    if weight > 0:
                        squares += weighted * offset
                        deviations += absolute(weighted)
                        low, high = minimum(x, low), maximum(x, high)
                store(out, (slab, LOW, j), low)
                store(out, (slab, HIGH, j), high)
                store(out, (slab, SUM, j), sums)
                store(out, (slab, SQUARES, j), squares)
                store(out, (slab, ABSOLUTE, j), deviations)
