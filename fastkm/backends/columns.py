"""Statistics of the columns, in any storage: moments of the cells that are present, and exact quartiles."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastkm.backends.dense.gaps import refuse_infinity
from fastkm.backends.dense.points import DenseSource
from fastkm.core.moments import Moments, stable_moments
from fastkm.core.validation import NaNError, describe_column
from fastkm.kernels.dense.moments import HIGH, LOW, SUM
from fastkm.kernels.dense.rows import view_rows
from fastkm.kernels.gaps.survey import PRESENT, present_moments
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.threads.limits import pool_for
from fastkm.objectives.space import Space

from .base import LocalPoints, Points, Source
from .trimming import within_cutoff

_QUARTILES = np.array([0.25, 0.5, 0.75])
# Each block sums a column up in this many values. The second pass then keeps about six rows in so many.
_SUMMARY_VALUES = 256
_MOST_SLABS, _SLAB_CELLS = 16, 1 << 17
_PEEKED_ROWS = 32
# Columns of a row-major array are copied out several at a time, in up to this many cells.
_COPIED_CELLS = 1 << 21


def column_statistics(
    source: Source,
    missing: str = "error",
    scale: str | None = None,
    about_mean: bool = False,
    may_be_empty: bool = False,
) -> Moments:
    """The moments, with the quartiles if the scale needs them. Refuses infinity, and NaN unless it is ignored."""
    moments = _moments_with_gaps(source, about_mean) if missing == "ignore" else None
    moments = moments or stable_moments(source.moments, about_mean)
    if moments.has_gaps and not may_be_empty and not moments.weight.all():
        column = describe_column(int(moments.weight.argmin()), source.names)
        raise ValueError(f"X has no value in {column}: all its cells are missing, or in rows of weight 0.")
    return moments._replace(quartiles=_quartiles(source, moments) * moments.unit) if scale == "robust" else moments


def moments_within_cutoff(points: Points, centers: np.ndarray, labels: Any, of_all: Moments) -> Moments:
    """Those of the rows that the space's cut-off keeps, about the centres' mean."""
    origin = points.space.external(centers).mean(axis=0, dtype=np.float64) * of_all.unit
    job = functools.partial(_kept_moments, centers, of_all.unit, origin)
    return functools.reduce(Moments.merge, points.map_blocks(job, labels))


def _kept_moments(centers: np.ndarray, unit: float, origin: np.ndarray, points: Any, _: int, labels: Any) -> Moments:
    source = copy.copy(points.source)
    source.sample_weight = points.weights * within_cutoff(points, centers, labels, points.space.cutoff)
    return source.moments(unit, origin) if source.is_sparse else _present_moments(unit, origin, source)


def _unscaled(source: Source) -> Points:
    """Only to reach the blocks."""
    return source.bind(Space(np.ones(source.shape[1])))


def _moments_with_gaps(source: Source, about_mean: bool) -> Moments | None:
    """Rows without a NaN get the ordinary moments, bit for bit."""
    if source.is_sparse:
        return None
    if not (isinstance(source, DenseSource) and np.isnan(source.X[:_PEEKED_ROWS]).any()):
        with contextlib.suppress(NaNError):
            return stable_moments(source.moments, about_mean)
    points = _unscaled(source)

    def measure(unit: float, origin: np.ndarray | None) -> Moments:
        job = functools.partial(
            _moments_of_block, unit, np.zeros(source.shape[1]) if origin is None else np.nan_to_num(origin)
        )
        with np.errstate(all="ignore"):  # The caller measures again in another unit if sums overflow.
            return functools.reduce(Moments.merge, points.map_blocks(job))

    moments = measure(1.0, None)
    if not moments.weight.any():
        return moments
    with np.errstate(all="ignore"):
        about_mean |= not np.isfinite(moments.squares).all()
        return stable_moments(lambda *at: moments if at[0] == 1 and at[1] is None else measure(*at), about_mean)


def _moments_of_block(unit: float, origin: np.ndarray, points: Any, *_: Any) -> Moments:
    return _present_moments(unit, origin, points.source)


def _present_moments(unit: float, origin: np.ndarray, source: DenseSource) -> Moments:
    n, d = source.shape
    padded = aligned((round_up(d),), np.float64)
    padded[:d] = origin
    n_slabs = 1 << (min(_MOST_SLABS, n // 256, n * d // _SLAB_CELLS) // 2).bit_length()
    slabs = aligned((n_slabs, PRESENT + 1, len(padded)), np.float64)
    slabs[:, LOW], slabs[:, HIGH] = np.inf, -np.inf
    present_moments(pool_for(n * (d + 8)), view_rows(source.X, unit), source.sample_weight, padded, slabs)
    with np.errstate(all="ignore"):
        sums, squares, absolute, weight = slabs[:, SUM:, :d].sum(axis=0)
    if not np.isfinite(sums).all() or source.X.dtype == np.float16:
        refuse_infinity(source)
    return Moments(unit, origin, weight, slabs[:, LOW, :d].min(0), slabs[:, HIGH, :d].max(0), sums, squares, absolute)


def _quartiles(source: Source, moments: Moments) -> np.ndarray:
    """[quartile, column]. Whole weights count as repeated rows, between which it interpolates as NumPy does."""
    points, result = _unscaled(source), np.zeros((3, source.shape[1]))
    totals = np.broadcast_to(moments.weight, source.shape[1])
    if isinstance(points, LocalPoints):
        least = _least_weight(points)
        for j, values, running in _sorted_columns(points):
            result[:, j] = _window_means(values, running, _QUARTILES * (running[-1] - least), least)
        return result
    # The first pass brackets each quartile, and the second collects the values between the brackets.
    leasts, summaries, shares = zip(*points.map_blocks(_summarise), strict=True)
    least, brackets = min(leasts), np.empty((source.shape[1], 2, 3))
    for j, total in enumerate(totals):
        values = np.concatenate([summary[j] for summary in summaries])
        weights = np.repeat([share[j] for share in shares], [summary.shape[1] for summary in summaries])
        order, starts, error = values.argsort(), _QUARTILES * (total - least), 1.01 * sum(s[j] for s in shares)
        places = np.searchsorted(np.cumsum(weights[order]), [starts - error, starts + least + 0.01 * error])
        brackets[j] = np.concatenate([[-np.inf], values[order], [np.inf]])[places + np.array([[0], [1]])]
    del summaries
    parts = list(points.map_blocks(functools.partial(_between, brackets)))
    for j, q in np.ndindex(len(totals), 3):
        belows, values_of_blocks, weights_of_blocks = zip(
            *(part[j, q] for part in parts if (j, q) in part), strict=True
        )
        values, weights = np.concatenate(values_of_blocks), np.concatenate(weights_of_blocks)
        order, start = values.argsort(), _QUARTILES[q] * (totals[j] - least) - sum(belows)
        result[q, j] = _window_means(values[order], np.cumsum(weights[order]), start, least)
    return result


def _least_weight(points: LocalPoints) -> float:
    """What counts as one row. It is less than 1 where a weight is, so that tiny weights serve as well."""
    weights = points.sample_weight
    return float(weights.min(where=weights > 0, initial=1.0))


def _window_means(values: np.ndarray, running: np.ndarray, starts: Any, width: float) -> np.ndarray:
    """The mean of the sorted values whose running weight is from `starts` to `starts + width`: two at most."""
    first = np.searchsorted(running, starts, "right").clip(max=len(values) - 1)
    share = np.clip((starts + width - running[first]) / width, 0, 1)
    low, high = values[first].astype(np.float64), values[np.minimum(first + 1, len(values) - 1)].astype(np.float64)
    return np.where(low == high, low, low * (1 - share) + high * share)


def _sorted_columns(points: Any) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each column's number, its present values of positive weight in order, and their running weight."""
    weights, counts = points.sample_weight, None if len(points.sample_weight) else np.arange(1.0, points.n + 1)
    for j, column in _columns(points):
        if counts is None:
            kept = np.flatnonzero((weights > 0) & (column == column))
            kept = kept[column[kept].argsort()]
            values, running = column[kept], np.cumsum(weights[kept])
        else:
            values = np.sort(column)[: np.count_nonzero(column == column)]
            running = counts[: len(values)]
        if len(values):
            yield j, values, running


def _columns(points: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Of sparse rows, it skips the columns that are so seldom stored that all their quartiles are 0."""
    if points.is_sparse:
        matrix, weights = points.source.matrix, points.weights
        stored = np.bincount(matrix.indices, np.repeat(weights, np.diff(matrix.indptr)), matrix.shape[1])
        wanted = np.flatnonzero((stored > 0) & (stored + 1 >= 0.24 * weights.sum()))
        matrix = matrix[:, wanted].tocsc()
        for j, first, end in zip(wanted, matrix.indptr[:-1], matrix.indptr[1:], strict=True):
            column = np.zeros(points.n)
            column[matrix.indices[first:end]] = matrix.data[first:end]
            yield int(j), column
        return
    X, step = points.source.X, max(1, _COPIED_CELLS // points.n)
    for first in range(0, X.shape[1], step):
        yield from enumerate(np.ascontiguousarray(X[:, first : first + step].T), first)


def _summarise(points: LocalPoints, *_: Any) -> tuple[float, np.ndarray, np.ndarray]:
    """The values that end equal shares of each column's weight in this block, and the weight of such a share."""
    summary, shares = np.zeros((points.space.d, _SUMMARY_VALUES)), np.zeros(points.space.d)
    for j, values, running in _sorted_columns(points):
        shares[j] = running[-1] / _SUMMARY_VALUES
        summary[j] = values[
            np.searchsorted(running, shares[j] * np.arange(1, _SUMMARY_VALUES + 1)).clip(max=len(values) - 1)
        ]
    return _least_weight(points), summary, shares


def _between(brackets: np.ndarray, points: LocalPoints, *_: Any) -> dict[tuple[int, int], tuple]:
    """For each column and quartile: the weight below its brackets, and the distinct values within, with theirs."""
    found = {}
    for j, values, running in _sorted_columns(points):
        values = values.astype(np.float64)
        for q, (low, high) in enumerate(brackets[j].T):
            first, end = np.searchsorted(values, low), np.searchsorted(values, high, "right")
            lasts = first + np.flatnonzero(np.diff(values[first:end], append=np.inf))
            below = running[first - 1] if first else 0.0
            found[j, q] = below, values[lasts], np.diff(running[lasts], prepend=below)
    return found
