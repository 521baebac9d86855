"""The state of the mini-batch trainer. All of it is float32 in the frame, and its labels are approximate."""

from typing import NamedTuple

import numpy as np

# A centre's moving averages: the weight behind its mean, that behind its axis, and the share of that on side 1.
MASS, AXIS_MASS, SHARE = range(3)
# These add up over a pass. The removal cost is what the RSS would rise by if the rows went to their second centres.
# Each side of the axis has a weight, and a weighted sum of positions along it.
RSS, REMOVAL_COST, SIDE_WEIGHT, SIDE_SUM, HIGHEST_COST, COSTLIEST_ROW, N_STATISTICS = 3, 4, 5, 7, 9, 10, 16
#: Is added to every score of the centre, and so to removal costs. It is 0 unless the caller sets it.
PRICE = 11

#: The centres that a row remembers, and the places in a list of neighbours that hold the nearest.
SHORTLIST, N_NEAR = 8, 16


class EncodedRows(NamedTuple):
    words: np.ndarray  # [row, word], and then the terms of `row_codes.Codes`. Spare rows follow.
    weights: np.ndarray  # [row]


class Codebook(NamedTuple):
    """Where an index names no centre, it is len(means)."""

    means: np.ndarray  # [centre, feature]
    axes: np.ndarray  # [centre, feature]: from the mean of side 0 of the centre's rows to that of side 1.
    words: np.ndarray  # [centre or none, word], and then NORM and SCALE.
    neighbours: np.ndarray  # [centre, place]: itself, its nearest centres, and then some farther ones.
    twins: np.ndarray  # [centre or none]: the other half of a split since the last pass, or itself.
    statistics: np.ndarray  # [centre, statistic]


class Assignment(NamedTuple):
    """What is known of each row from the last time that it was scored."""

    labels: np.ndarray  # [row]
    shortlists: np.ndarray  # [row, SHORTLIST]: the nearest centres that it has met, nearest first.
    scores: np.ndarray  # [nearest or second, row]
