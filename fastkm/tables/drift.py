"""How new rows differ from the fitted ones.

Every comparison is of one kind: the share of the rows that have some property, such as being in a cluster or lying
above a column's fitted median. A difference counts if it is large, and if chance cannot explain it in samples of
these two sizes.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastkm.models.model import Model
from fastkm.reports.overview import number, some_of

if TYPE_CHECKING:
    from .encoding import Rows

# The chance of any finding for a second sample of the same data, shared among all comparisons (Bonferroni).
_FALSE_ALARMS = 1e-3
# Cohen's h, the difference of two shares on the arcsine scale. This is 50% against 55%, or 1% against 2.2%.
_LEAST_EFFECT = 0.1
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.5, 0.75, 0.95])
# Rows are counted below the first four thresholds, and above the others.
_SIDES = np.repeat([-1, 1], 4)
_LOW, _MEDIAN, _HIGH = 1, 4, 6
# The outer thresholds lie this many times the width of the middle 90% beyond it, so a few wild rows are enough.
_FENCE = 3
# A value that was stored as float32 is still the same value.
_ROUNDING = 1e-6
# A fit adapts to its rows in ways that holding one out does not undo, so new rows may lie this much farther.
_OVERFIT = 1.1


class Drift(NamedTuple):
    """One way in which new rows differ from the fitted ones."""

    #: "column", "distances" or "shares".
    kind: str
    #: The column that has changed. For the other kinds, all that have, as the likely cause.
    columns: list[str]
    #: The clusters whose shares have changed.
    clusters: list[int]
    message: str


@dataclasses.dataclass
class Baseline:
    """Counts on a sample of the fitted rows. Its quantities are the numeric features, and last the distance."""

    n_rows: int
    #: [quantity, threshold]
    thresholds: np.ndarray
    n_beyond: np.ndarray
    #: The rows that have each quantity, and those of each category.
    n_present: np.ndarray
    n_in_category: np.ndarray
    #: The model's sizes, and the sample's if each row had been left out of the fit.
    sizes: np.ndarray
    held_out_sizes: np.ndarray

    @classmethod
    def measure(cls, model: Model, rows: "Rows") -> "Baseline":
        indices, X = rows.sample()
        weights = 1.0 if rows.sample_weight is None else rows.sample_weight[indices]
        labels, distances = _held_out(model, X, weights)
        values = _quantities(rows, X, distances)
        middle = _quantiles(values)
        with np.errstate(all="ignore"):
            reach = _FENCE * (middle[:, -1] - middle[:, 0])
            thresholds = np.nan_to_num(np.column_stack([middle[:, 0] - reach, middle, middle[:, -1] + reach]))
        held_out_sizes = np.bincount(labels[labels >= 0], minlength=model.n_clusters)
        n_beyond, n_present, n_in_category = _counts(rows, X, values, thresholds)
        return cls(len(indices), thresholds, n_beyond, n_present, n_in_category, model.cluster_sizes, held_out_sizes)

    def fields(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}


def find_drift(model: Model, baseline: Baseline | None, rows: "Rows", sizes: np.ndarray) -> list[Drift]:
    """`sizes` are those of the clusters among `rows`. Without a baseline, only they can be compared."""
    if baseline is None or len(rows.unusable) == rows.X.shape[0]:
        return share_drift(model, sizes)
    indices, X = rows.sample()
    values = _quantities(rows, X, model.nearest(X)[1][:, 0])
    thresholds = np.vstack([baseline.thresholds[:-1], _OVERFIT * baseline.thresholds[-1]])
    n_beyond, n_present, n_in_category = _counts(rows, X, values, thresholds)
    n, m, n_tests = baseline.n_rows, len(indices), n_beyond.size + len(n_present) + len(n_in_category) + len(sizes)
    shifts = _effects(baseline.n_beyond, baseline.n_present[:, None], n_beyond, n_present[:, None], n_tests)
    gaps = _effects(baseline.n_present, n, n_present, m, n_tests)
    mixes = _effects(baseline.n_in_category, n, n_in_category, m, n_tests)

    ranked = [
        *_numeric_changes(baseline, rows, values, shifts, gaps),
        *_category_changes(baseline, rows, n_in_category / m, mixes),
    ]
    found = [Drift("column", [name], [], message) for _, name, message in sorted(ranked, key=lambda one: -one[0])]
    columns = list(dict.fromkeys(one.columns[0] for one in found))
    # The rest holds only for the centres that were fitted.
    if not np.array_equal(model.cluster_sizes, baseline.sizes):
        return found + share_drift(model, sizes, columns=columns)
    if (farther := shifts[-1] * (_SIDES > 0)).max() > 0:
        at = farther.argmax()
        message = (
            f"the rows lie farther from their centres: {n_beyond[-1, at] / n_present[-1]:.1%} are beyond "
            f"{number(thresholds[-1, at], 3)}, against at most {baseline.n_beyond[-1, at] / n:.1%} in the fit"
        )
        found.append(Drift("distances", columns, [], message))
    return found + share_drift(model, sizes, baseline.held_out_sizes, columns, n_tests)


def share_drift(
    model: Model, sizes: np.ndarray, held_out: np.ndarray | None = None, columns: Any = (), n_tests: int = 0
) -> list[Drift]:
    """A share has changed if it differs, in one direction, from both the fitted sizes and the held-out ones."""
    if (fitted := model.cluster_sizes) is None:
        return []
    plain, fair = (
        _effects(before, before.sum(), sizes, sizes.sum(), n_tests or len(sizes))
        for before in (fitted, fitted if held_out is None else held_out)
    )
    changed = [c for c in np.argsort(-np.abs(plain), kind="stable").tolist() if plain[c] * fair[c] > 0]
    changes = (f"cluster {c} from {fitted[c] / fitted.sum():.1%} to {sizes[c] / sizes.sum():.1%}" for c in changed)
    return [Drift("shares", list(columns), changed, f"shares have shifted: {some_of(changes, 4)}")] if changed else []


def _numeric_changes(
    baseline: Baseline, rows: "Rows", values: np.ndarray, shifts: np.ndarray, gaps: np.ndarray
) -> Iterator[tuple[float, str, str]]:
    """The effect, the column and a message for each change."""
    before, now = (
        rows.preparation.in_original_units(quantiles.T).T
        for quantiles in (baseline.thresholds[:, [_LOW, _MEDIAN, _HIGH]], _quantiles(values)[:, [0, 2, -1]])
    )
    for j, name in enumerate(rows.preparation.numeric):
        if shifts[j].any():
            new, old = ("{1} (90% from {0} to {2})".format(*(number(x, 4) for x in one[j])) for one in (now, before))
            narrow, wide = sorted([np.ptp(now[j]), np.ptp(before[j])])
            doubt = "; is it in other units?" * bool(0 < 2 * narrow < wide)
            yield np.abs(shifts[j]).max(), name, f"{name!r} has the median {new}, against {old} in the fit{doubt}"
        if gaps[j]:
            shares = np.isnan(values[:, j]).mean(), 1 - baseline.n_present[j] / baseline.n_rows
            yield (
                abs(gaps[j]),
                name,
                "{!r} is missing in {:.1%} of the rows, against {:.1%} in the fit".format(name, *shares),
            )


def _category_changes(
    baseline: Baseline, rows: "Rows", shares: np.ndarray, effects: np.ndarray
) -> Iterator[tuple[float, str, str]]:
    first = 0
    for column, names in rows.preparation.categories.items():
        at = first + np.abs(effects[first : first + len(names)]).argmax()
        if effects[at]:
            change = f"{shares[at]:.1%} of the rows, against {baseline.n_in_category[at] / baseline.n_rows:.1%}"
            yield abs(effects[at]), column, f"{column!r} is {names[at - first]!r} in {change} in the fit"
        first += len(names)


def _effects(a: Any, n: Any, b: Any, m: Any, n_tests: int) -> np.ndarray:
    """Cohen's h from a of n rows to b of m, or 0 where it is small or may be chance.

    The chance of such counts from one population is at most about exp(-log likelihood ratio), a Chernoff bound.
    """
    with np.errstate(all="ignore"):
        pooled = (a + b) / (n + m)
        cells = (a, n * pooled), (n - a, n * (1 - pooled)), (b, m * pooled), (m - b, m * (1 - pooled))
        log_ratio = sum(np.where(count > 0, count * np.log(count / expected), 0) for count, expected in cells)
        effects = 2 * (np.arcsin(np.sqrt(b / m)) - np.arcsin(np.sqrt(a / n)))
    return np.where((log_ratio > math.log(n_tests / _FALSE_ALARMS)) & (np.abs(effects) >= _LEAST_EFFECT), effects, 0)


def _held_out(model: Model, X: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each fitted row's label and distance, had it not pulled its centre towards itself. New rows are like these."""
    labels, distances = model.nearest(X, min(2, model.n_clusters))
    own, total = distances[:, 0].astype(float), model.cluster_weights[labels[:, 0]]
    with np.errstate(all="ignore"):
        if model.space.objective.normalizes_rows:
            length, cosine = total - model.cluster_inertia[labels[:, 0]], 1 - own
            apart = 1 - (length * cosine - weights) / np.sqrt(length**2 - 2 * weights * length * cosine + weights**2)
        else:
            apart = own * total / (total - weights)
    apart = np.where(total > weights, np.fmax(apart, own), np.inf if model.n_clusters > 1 else own)
    if model.n_clusters > 1:
        labels[:, 0] = np.where(distances[:, 1] < apart, labels[:, 1], labels[:, 0])
        apart = np.minimum(apart, distances[:, 1])
    if model.cutoff is not None:
        labels[apart > model.cutoff] = -1
    return labels[:, 0] if model.prices is None else model.predict(X), apart


def _quantities(rows: "Rows", X: Any, distances: np.ndarray) -> np.ndarray:
    numeric = X[:, : len(rows.preparation.numeric)]
    return np.column_stack([numeric.toarray() if rows.preparation.is_sparse else numeric, distances.astype(float)])


def _quantiles(values: np.ndarray) -> np.ndarray:
    """[quantity, quantile] of the values that are present, which sort before NaN."""
    places = _QUANTILES[:, None] * np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    return np.take_along_axis(np.sort(values, axis=0), places.round().astype(np.intp), axis=0).T


def _counts(rows: "Rows", X: Any, values: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, ...]:
    """`n_beyond`, `n_present` and `n_in_category` of `Baseline`."""
    with np.errstate(over="ignore"):
        beyond = [side * (values - at) > _ROUNDING * np.abs(at) for side, at in zip(_SIDES, thresholds.T, strict=True)]
    indicators = X[:, X.shape[1] - rows.preparation.n_indicators :]
    return np.sum(beyond, axis=1).T, np.sum(~np.isnan(values), axis=0), np.asarray((indicators > 0).sum(axis=0))
