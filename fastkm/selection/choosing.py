"""`choose_k`: pick a range of k, fit each, and rank them."""

import copy
import itertools
import math
from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np

from fastkm.analysis.stability import bootstrap_overlaps
from fastkm.backends.base import LocalPoints
from fastkm.core.hints import FitOptions, Matrix, SampleWeight
from fastkm.core.validation import check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.metrics.labelled import row_count
from fastkm.options import Options
from fastkm.problem import Problem

from .choice import Choice, tabulate
from .ranking import is_significant, rank
from .reference import Reference
from .search import fit_each_k
from .shape import without_outliers
from .sweep import KSweep

MOST_K_VALUES = 2000
#: Without `k_values`, the range ends here at the latest.
LARGEST_K = 256

_FIRST_RANGE = 20
_ROWS_PER_CLUSTER = 3
# The range doubles while the best k is beyond this share of it.
_EDGE = 0.85
_PROBES = (1, 8, 12, 16, 22, 30, 40, 54, 72, 96, 128, 180, LARGEST_K)
_ROWS_PER_PROBED_CLUSTER = 8
# Centres are dense, which makes large k slow on very wide rows.
_MOST_PROBED_VALUES = 1 << 20
_PEAK_ERRORS = 5
_RESAMPLES = 8


def choose_k(
    X: Matrix,
    k_values: Iterable[int] | None = None,
    *,
    sample_weight: SampleWeight = None,
    **options: Unpack[FitOptions],
) -> Choice:
    """Fit a range of k, and say which are worth using and how strong the evidence for clusters is.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Anything that `fastkm.kmeans` takes.
    k_values : iterable of int, optional
        The k to compare. By default, a range from 1 whose end suits the data.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row.
    **options
        Those of `fastkm.KMeans`, except `target_inertia` and centres for `init`.

    Returns
    -------
    Choice
        Its `best` is 1 if the data cannot be told from noise, whatever the range.

    Examples
    --------
    >>> import numpy as np, fastkm
    >>> X = np.repeat([[0, 0], [9, 0], [0, 9]], 50, axis=0) + np.random.default_rng(0).normal(size=(150, 2))
    >>> choice = fastkm.choose_k(X, random_state=0)
    >>> choice.best, choice.evidence
    (3, 'strong')
    """
    settings = Options.parse(options)
    with limit_threads(settings.n_threads):
        return choose(Problem(X, sample_weight, settings), k_values)


def choose(problem: Problem, k_values: Iterable[int] | None = None, min_k: int = 1) -> Choice:
    """`choose_k` on data that is already prepared. Without `k_values`, the range starts at `min_k`."""
    if not isinstance(problem.options.init, str):
        raise ValueError("Expected init to name a method when k is being chosen: given centres would fix k.")
    if problem.options.target_inertia is not None:
        raise ValueError("Expected no target_inertia when k is being chosen: it would flatten the RSS curve.")
    if problem.options.trim and isinstance(sample := problem.points, LocalPoints):
        # An outlier that the first filter has missed would take a centre, which the trimmed fit does not need.
        problem = copy.copy(problem)
        problem.points = without_outliers(sample, row_count(sample.weights.sum(), sample.n))
    n = problem.points.n_positive
    if k_values is not None:
        return _judge(problem, _checked(k_values, n))
    check_count("min_k", min_k)
    if min_k > n:
        raise ValueError(f"The smallest k is {min_k}, but X has only {n} rows of positive weight.")
    limit = max(min(LARGEST_K, max(n // _ROWS_PER_CLUSTER, min(n - 1, 3))), min(min_k + 2, n - 1), min_k)
    top = min(limit, max(_probe_range(problem), min_k + _FIRST_RANGE - 1))
    while True:
        choice = _judge(problem, list(range(min_k, top + 1)))
        if choice.best <= _EDGE * top or top == limit or (top > _FIRST_RANGE and not choice.is_clear):
            return choice
        top = min(limit, 2 * top)


def _checked(k_values: Any, n_rows: int) -> list[int]:
    if isinstance(k_values, str) or not np.iterable(k_values):
        raise ValueError(f"Expected k_values to be several integers, such as range(1, 21); got {k_values!r}.")
    ks = list(itertools.islice(k_values, MOST_K_VALUES + 1))
    if not ks:
        raise ValueError(f"Expected k_values to hold at least one k, but {k_values!r} is empty.")
    for k in ks:
        check_count("each k in k_values", k)
    if max(ks) > n_rows:
        raise ValueError(f"k_values has k={max(ks)}, but X has only {n_rows} rows of positive weight.")
    if len(ks) > MOST_K_VALUES:
        raise ValueError(f"Expected at most {MOST_K_VALUES} k_values; take larger steps, as in range(10, 5000, 10).")
    return sorted(set(map(int, ks)))


def _judge(problem: Problem, ks: list[int]) -> Choice:
    """Fit and rank the ascending `ks`."""
    # A bend needs a neighbour on each side, about as far away as the next k is.
    first_step, last_step = (ks[1] - ks[0], ks[-1] - ks[-2]) if len(ks) > 1 else (1, 1)
    beyond = min(ks[-1] + min(last_step, math.ceil(ks[-1] / 4)), problem.points.n_positive)
    swept = np.unique([1, max(1, ks[0] - first_step), *ks, beyond])
    fits, is_asked = fit_each_k(problem, swept.tolist()), np.isin(swept, ks)
    reference = Reference(problem.points, beyond, problem.rng)
    gaps = reference.gaps([fit.centers for fit in fits.values()])
    table = tabulate(problem, fits, gaps.excesses)
    effort = problem.options.resolved_effort._replace(search=None)

    def stability(centers: np.ndarray) -> float:
        return float(bootstrap_overlaps(reference.sample, centers, effort, _RESAMPLES, problem.rng).mean())

    candidates, evidence = rank(list(fits.values()), reference, gaps, table.silhouette, is_asked, stability)
    return Choice(problem, fits, table[is_asked].view(np.recarray), candidates, evidence)


def _probe_range(problem: Problem) -> int:
    """Where the range should end. A hundred clusters look like noise at k = 20, so a few large k are tried."""
    most = min(problem.points.n_positive // _ROWS_PER_PROBED_CLUSTER, _MOST_PROBED_VALUES // problem.space.d)
    probes = [k for k in _PROBES if k <= max(most, 1)]
    if probes[-1] <= _FIRST_RANGE:
        return _FIRST_RANGE
    reference = Reference(problem.points, probes[-1], problem.rng)
    sweep = KSweep(reference.sample, probes, problem.rules, problem.rng)
    sweep.propagate(1)
    gaps = reference.gaps([sweep.best(k).centers for k in probes])
    # A gap that grows to the end comes from the data's shape, and points to no k.
    peak = int(np.argmax(gaps.sizes >= (gaps.sizes - gaps.errors).max()))
    # Noise puts small peaks on such a curve too, so a peak must stand above the line between the curve's ends.
    trend = np.interp(np.log(probes[peak]), np.log([probes[1], probes[-1]]), gaps.sizes[[1, -1]])
    stands_out = gaps.sizes[peak] - trend > _PEAK_ERRORS * gaps.errors[peak]
    has_peak = peak + 1 < len(probes) and stands_out and is_significant(gaps)[peak]
    return max(_FIRST_RANGE, probes[peak + 1]) if has_peak else _FIRST_RANGE
