"""`choose_k`: pick a range of k, sweep it, and judge the curve against the reference."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastkm.core.validation import check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.options import Options
from fastkm.problem import Problem

from .choice import Choice, tabulate
from .ladder import KSweep, threads_for
from .levels import is_real, levels
from .reference import Reference
from .sweep import sweep

MOST_K_VALUES = 2000
#: Without `k_values`, the range ends here at the latest.
LARGEST_K = 256

_FIRST_RANGE = 20
_ROWS_PER_CLUSTER = 3
_EDGE = 0.85
_PROBES = (1, 8, 12, 16, 22, 30, 40, 54, 72, 96, 128, 180, LARGEST_K)
_ROWS_PER_PROBED_CLUSTER = 8
# Centres are dense, which makes large k slow on very wide rows.
_MOST_PROBED_VALUES = 1 << 20


def choose_k(X: Any, k_values: Iterable[int] | None = None, *, sample_weight: Any = None, **options: Any) -> Choice:
    """Fit every k in `k_values`, or in a range that suits the data, and say which are real.

    The options are those of `fastkm.KMeans`. The best k is 1 if the data has no clusters, whatever the range.
    """
    settings = Options.parse(options)
    with limit_threads(settings.n_threads):
        return choose(Problem(X, sample_weight, settings), k_values)


def choose(problem: Problem, k_values: Iterable[int] | None = None) -> Choice:
    """`choose_k` on data that is already prepared."""
    if not isinstance(problem.options.init, str):
        raise ValueError("Expected init to name a method when k is being chosen: given centres would fix k.")
    if problem.options.target_inertia is not None:
        raise ValueError("Expected no target_inertia when k is being chosen: it would flatten the RSS curve.")
    n = problem.points.n_positive
    if k_values is not None:
        return _judge(problem, _checked(k_values, n))
    limit = min(LARGEST_K, max(n // _ROWS_PER_CLUSTER, min(n - 1, 3), 1))
    top = min(limit, _scout(problem))
    while True:
        choice = _judge(problem, list(range(1, top + 1)))
        # On a long curve without a sharp bend, chance picks the best k, and a longer one would not help.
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
    # A bend needs a neighbour on each side, about as far away as the next k is.
    first_step, last_step = (ks[1] - ks[0], ks[-1] - ks[-2]) if len(ks) > 1 else (1, 1)
    beyond = min(ks[-1] + min(last_step, math.ceil(ks[-1] / 4)), problem.points.n_positive)
    rungs = np.unique([1, max(1, ks[0] - first_step), *ks, beyond])
    fits = sweep(problem, rungs.tolist())
    reference = Reference(problem.points, beyond, problem.rng)
    gaps = reference.gaps([fit.centers for fit in fits.values()])
    rss = np.array([fit.rss for fit in fits.values()]) + reference.blur * fits[1].masses[0]
    asked = np.isin(rungs, ks)
    candidates, is_clear = levels(rungs, rss, gaps, asked, problem.points.n_positive)
    return Choice(problem, fits, tabulate(problem, fits, rungs[asked], gaps.excesses[asked]), candidates, is_clear)


def _scout(problem: Problem) -> int:
    """Where the range should end. A hundred clusters look like noise at k = 20, so a few large k are tried."""
    most = min(problem.points.n_positive // _ROWS_PER_PROBED_CLUSTER, _MOST_PROBED_VALUES // problem.space.d)
    probes = [k for k in _PROBES if k <= max(most, 1)]
    if probes[-1] <= _FIRST_RANGE:
        return _FIRST_RANGE
    reference = Reference(problem.points, probes[-1], problem.rng)
    with threads_for(reference.sample, probes[-1] // 2):
        ladder = KSweep(reference.sample, probes, problem.rules, problem.rng)
        ladder.climb(1)
    gaps = reference.gaps([ladder.best(k).centers for k in probes])
    # A gap that grows to the end comes from the data's shape, and points to no k.
    peak = int(np.argmax(gaps.sizes >= (gaps.sizes - gaps.errors).max()))
    return max(_FIRST_RANGE, probes[peak + 1]) if peak + 1 < len(probes) and is_real(gaps)[peak] else _FIRST_RANGE
