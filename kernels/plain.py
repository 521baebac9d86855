"""The plain assigner: the assignment step of k-means as its formula reads. Open this kernel first.

It takes the distance and the accumulator as functions, so a new objective starts here. `narrow/`, `wide/` and
`sparse/` give the same labels for the squared distance, many times sooner.

Rows are cut into chunks by the shape alone. Each chunk has totals of its own, which the caller adds in order,
so no result depends on the number of threads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import prange

from fastkm.kernels.dense.reduce import ARRIVED, COUNT, RSS, WEIGHT
from fastkm.kernels.dense.rows import EXACT_LANES, Rows, locate, read
from fastkm.kernels.runtime.jit import helper
from fastkm.kernels.simd.memory import store
from fastkm.kernels.threads.prange import ChunkedKernel, compile_chunked


def squared_distance(row: np.ndarray, center: np.ndarray, feature_weights: np.ndarray) -> float:
    """The default distance. A row whose distance to every centre is NaN is in no cluster."""
    total = 0.0
    for j in range(len(row)):
        total += feature_weights[j] * (row[j] - center[j]) ** 2
    return total


def add_to_nearest(
    row: np.ndarray,  # in [feature]
    weight: float,  # in: positive.
    label: int,  # in: the nearest centre.
    distances: np.ndarray,  # in [cluster]; it may be overwritten.
    parameters: np.ndarray,  # in: the objective's own.
    sums: np.ndarray,  # out [cluster, sum]
    statistics: np.ndarray,  # out [cluster, WEIGHT or RSS]
) -> None:
    """The default accumulator: the whole row counts towards its nearest centre."""
    for j in range(len(row)):
        sums[label, j] += weight * row[j]
    statistics[label, WEIGHT] += weight
    statistics[label, RSS] += weight * distances[label]


@helper
def _read_row(rows: Rows, i: int, out: np.ndarray) -> None:
    """Copy row i to `out` as float64, whatever the dtype and the strides of X."""
    for j in range(0, rows.d, EXACT_LANES):
        store(out, j, read(locate(rows, i), j, EXACT_LANES))


class PlainKernels(NamedTuple):
    assign: ChunkedKernel
    measure: ChunkedKernel


def compile_kernels(distance: Callable, accumulate: Callable) -> PlainKernels:
    """The two kernels, with these functions inlined. They compile at their first call."""
    parts = distance, accumulate
    distance, accumulate = map(helper, parts)

    def assign_chunk(
        chunk: int,
        rows: Rows,  # in
        starts: np.ndarray,  # in [chunk + 1]: the first row of each chunk.
        centers: np.ndarray,  # in [cluster, feature]
        feature_weights: np.ndarray,  # in [feature]
        scratch: np.ndarray,  # [chunk, feature + cluster]
        sample_weight: np.ndarray,  # in [row]
        parameters: np.ndarray,  # in
        labels: np.ndarray,  # in and out [row]: -1 for no cluster.
        least: np.ndarray,  # out [row]: the distance to the nearest centre.
        sums: np.ndarray,  # out [chunk, cluster, sum]
        statistics: np.ndarray,  # out [chunk, cluster, statistic]
    ) -> None:
        """Label each row with its nearest centre, the lowest on a tie, and add it to the chunk's totals."""
        row, distances = scratch[chunk, : rows.d], scratch[chunk, -len(centers) :]
        for i in range(starts[chunk], starts[chunk + 1]):
            _read_row(rows, i, scratch[chunk])
            label, lowest = -1, np.nan
            for c in range(len(centers)):
                distances[c] = distance(row, centers[c], feature_weights)
                if distances[c] < lowest or (label < 0 and not np.isnan(distances[c])):
                    label, lowest = c, distances[c]
            if label >= 0 and sample_weight[i] > 0:
                accumulate(row, sample_weight[i], label, distances, parameters, sums[chunk], statistics[chunk])
                statistics[chunk, label, COUNT] += 1
                statistics[chunk, label, ARRIVED] += label != labels[i]
            labels[i], least[i] = label, lowest

    def measure_chunk(
        chunk: int,
        rows: Rows,  # in
        starts: np.ndarray,  # in [chunk + 1]
        centers: np.ndarray,  # in [cluster, feature]
        feature_weights: np.ndarray,  # in [feature]
        scratch: np.ndarray,  # [chunk, feature + cluster]
        chosen: np.ndarray,  # in [row, choice]: indices of centres.
        out: np.ndarray,  # out [row, choice]
    ) -> None:
        """Measure the distance from each row to the centres that are chosen for it."""
        row = scratch[chunk, : rows.d]
        for i in range(starts[chunk], starts[chunk + 1]):
            _read_row(rows, i, scratch[chunk])
            for choice in range(chosen.shape[1]):
                out[i, choice] = distance(row, centers[chosen[i, choice]], feature_weights)

    return PlainKernels(*(compile_chunked(_over_chunks, work, parts) for work in (assign_chunk, measure_chunk)))


def _over_chunks(work: Callable) -> Callable:
    def loop(first: int, end: int, rows: Rows, arguments: tuple) -> None:
        for chunk in prange(first, end):
            work(np.int64(chunk), rows, *arguments)

    return loop
