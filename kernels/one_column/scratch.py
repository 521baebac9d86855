"""The working memory of one problem. Only as much of it is touched as the problem needs."""

from typing import NamedTuple

import numpy as np

#: Lanes of a float64 vector. Every row that is read in vectors has this many spare items.
WIDTH = 8

# Rows of `floats`. For each atom: its weight, and its distance from the atom before.
WEIGHT, GAP = 0, 1
# For each cut: the least penalised cost of the atoms before it, and a copy that outlasts the backward pass.
COST, FORWARD = 2, 3
# Two tables of growing runs of atoms, each with three rows: 1 / weight, the mean's distance from the start, and RSS.
LEFT_RUNS, RIGHT_RUNS = 4, 7
INVERSE, OFFSET, RSS = range(3)
# For each bin: the weight that it gives to each end, what a cut in it can gain by that, and its claim to be split.
LOW_SHARE, HIGH_SHARE, SPREAD, COARSENESS = range(10, 14)

# Rows of `integers`. For each cut: the cut before it on its cheapest path, and the bin or the value that it stands for.
PREVIOUS, ORIGIN = 0, 1
# Paths, as lists of cuts: the latest, and the closest so far with too few and with too many clusters.
PATH, FEWER, MORE = range(2, 5)
# For each bin: its first value, the first value of the next, the next bin, and whether a cut may lie in it.
START, END, NEXT, IS_OPEN = range(5, 9)

# Items of `state`, which lets a long solution pause.
STAGE, N_BINS, N_ATOMS, PENALTY, IS_CHORD, LEAST_STEP = range(6)
# Two records, for the paths FEWER and MORE, each with three items.
FEWER_RECORD, MORE_RECORD = 6, 9
COUNT_OF, RSS_OF, PENALTY_OF = range(3)
#: Stages.
NEW, ON_BINS, ON_VALUES, SOLVED = range(4)


class Scratch(NamedTuple):
    floats: np.ndarray  # [slot, row, item]
    integers: np.ndarray  # [slot, row, item]
    state: np.ndarray  # [slot, item]


def new_scratch(n_slots: int, n_values: int) -> Scratch:
    length = (n_values + 4 * WIDTH) | 16  # Rows a power of two apart would evict each other from the cache.
    return Scratch(
        np.empty((n_slots, COARSENESS + 1, length)),
        np.empty((n_slots, IS_OPEN + 1, length), np.int32),
        np.zeros((n_slots, 32)),
    )
