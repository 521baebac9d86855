"""Checking that a CSR matrix is in canonical form, and sorting its rows' columns in linear time if it is not."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, count_bits, lowest_bit
from fastkm.kernels.simd.memory import at, load
from fastkm.kernels.simd.vector import LANES, absolute
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .rows import BLOCK, SparseRows

_CHECKED_ROWS = 1024
_ALL_LANES = (1 << LANES) - 1


class ColumnSets(NamedTuple):
    """For each thread, the columns of one row as a bit set of two levels. The bits are zeros between rows."""

    places: np.ndarray  # [thread, column]: where the row stores it.
    columns: np.ndarray  # [thread, word]: a bit for each column.
    words: np.ndarray  # [thread, group]: a bit for each word that is not 0.


@helper
def _is_canonical(rows: SparseRows, first: int, end: int, d: int) -> bool:
    """Columns ascend within the rows if all the places where they do not ascend are starts of rows."""
    e, last, n_descents = int64(at(rows.starts, first)), at(rows.starts, end), int64(0)
    for i in range(first, end):
        start, stop = at(rows.starts, i), at(rows.starts, i + 1)
        if not 0 <= start <= stop <= len(rows.values):
            return False
        if e < start < stop:
            n_descents -= at(rows.columns, start) <= at(rows.columns, start - 1)
    is_sound, begin = True, e
    while e < last:
        if begin < e <= last - LANES:
            columns = load(rows.columns, e)
            is_sound &= bits((columns >= 0) & (columns < d) & (absolute(load(rows.values, e)) < np.inf)) == _ALL_LANES
            n_descents += count_bits(bits(columns <= load(rows.columns, e - 1)))
            e += LANES
        else:
            is_sound &= 0 <= at(rows.columns, e) < d and abs(at(rows.values, e)) < np.inf
            n_descents += begin < e and at(rows.columns, e) <= at(rows.columns, e - 1)
            e += 1
    return is_sound and n_descents == 0


@kernel
def check_rows(pool: np.ndarray, rows: SparseRows, d: int, is_flawed: np.ndarray) -> None:
    """Set is_flawed[0] unless each row lies within the arrays, has ascending columns below d, and is finite."""
    worker = parallel_region(pool)
    n = len(rows.starts) - 1
    for task in tasks(worker, ceil_div(n, _CHECKED_ROWS)):
        if not _is_canonical(rows, task * _CHECKED_ROWS, min(n, (task + 1) * _CHECKED_ROWS), d):
            is_flawed[0] = True


@helper
def _sort_row(rows: SparseRows, i: int, sets: ColumnSets, thread: int, columns: np.ndarray, values: np.ndarray) -> int:
    """Returns the end of what it wrote, which falls short of the row's end if a column repeats."""
    places, marks, marked_words = sets.places[thread], sets.columns[thread], sets.words[thread]
    start = out = int64(rows.starts[i])
    for e in range(start, rows.starts[i + 1]):
        j = int64(np.uint32(at(rows.columns, e)))
        places[j] = e - start
        marks[j >> 6] |= 1 << (j & 63)
        marked_words[j >> 12] |= 1 << (j >> 6 & 63)
    for group in range(len(marked_words)):
        words, marked_words[group] = marked_words[group], 0
        while words:
            word = 64 * group + lowest_bit(words)
            words &= words - 1
            pending, marks[word] = marks[word], 0
            while pending:
                j = 64 * word + lowest_bit(pending)
                pending &= pending - 1
                columns[out], values[out] = j, at(rows.values, start + at(places, j))
                out += 1
    return out


@kernel
def sort_columns(
    pool: np.ndarray,
    rows: SparseRows,  # in
    sets: ColumnSets,  # scratch
    columns: np.ndarray,  # out [stored value]
    values: np.ndarray,  # out [stored value]
    has_repeats: np.ndarray,  # out [1]: set if a row repeats a column, which makes the others useless
) -> None:
    worker = parallel_region(pool)
    n = len(rows.starts) - 1
    for block in tasks(worker, ceil_div(n, BLOCK)):
        for i in range(block * BLOCK, min(n, (block + 1) * BLOCK)):
            if _sort_row(rows, i, sets, worker[THREAD], columns, values) < rows.starts[i + 1]:
                has_repeats[0] = True
