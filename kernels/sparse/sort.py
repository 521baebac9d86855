"""Putting each sparse row's columns in order, in time proportional to their number."""

import numpy as np

from fastkm.kernels.runtime.jit import int64, kernel
from fastkm.kernels.simd.across import lowest_bit
from fastkm.kernels.simd.memory import at
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .rows import BLOCK, SparseRows


@kernel
def sort_columns(
    pool: np.ndarray,
    rows: SparseRows,
    places: np.ndarray,
    marks: np.ndarray,
    marked_words: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    repeats: np.ndarray,
) -> None:
    """Write the rows in order to `columns` and `values`, unless a row repeats a column, which sets repeats[0].

    The scratch of each thread has a place for each column, a bit for each, and a bit for each word
    of those. The bits must be zeros.
    """
    worker = parallel_region(pool)
    n, thread = len(rows.starts) - 1, worker[THREAD]
    place, mark, marked = places[thread], marks[thread], marked_words[thread]
    for block in tasks(worker, ceil_div(n, BLOCK)):
        for i in range(block * BLOCK, min(n, (block + 1) * BLOCK)):
            start = out = rows.starts[i]
            for e in range(start, rows.starts[i + 1]):
                j = int64(np.uint32(at(rows.columns, e)))
                place[j] = e - start
                mark[j >> 6] |= 1 << (j & 63)
                marked[j >> 12] |= 1 << (j >> 6 & 63)
            for group in range(len(marked)):
                words, marked[group] = marked[group], 0
                while words:
                    word = 64 * group + lowest_bit(words)
                    words &= words - 1
                    pending, mark[word] = mark[word], 0
                    while pending:
                        j = 64 * word + lowest_bit(pending)
                        pending &= pending - 1
                        columns[out], values[out] = j, at(rows.values, start + at(place, j))
                        out += 1
            if out < rows.starts[i + 1]:
                repeats[0] = 1
