"""Each cluster of a table in words: what sets it apart from all rows, and from its nearest neighbour."""

import functools
from typing import NamedTuple

import numpy as np

from fastkm.reports.overview import number
from fastkm.tables.result import TableClusters

_MOST_FEATURES = 3
# Below this share of the cluster's strongest contrast, or this many standard deviations, a feature says little.
_LEAST_SHARE, _LEAST_CONTRAST = 0.25, 0.15
# A feature that correlates this closely with one that was named repeats it.
_REDUNDANT = 0.9
_CANDIDATES, _CORRELATED_ROWS = 24, 2000


class Description(NamedTuple):
    overall: str
    neighbour: str

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.overall, self.neighbour and f"compared with {self.neighbour}"]))


def describe(clusters: TableClusters, contrasts: np.ndarray) -> list[Description]:
    """`contrasts` are those of `summarize`. A vector's elements say nothing to a reader, so they are not named."""
    model, k = clusters.model, clusters.model.n_clusters
    if k == 1:
        return [Description("", "")]
    labels, distances = model.nearest(model.centers, 2)
    # A centre that coincides with an earlier one comes second in its own list.
    neighbours = np.where(labels[:, 0] == np.arange(k), labels[:, 1], labels[:, 0]).tolist()
    names = clusters.names
    if model.space.metric == "geographic":
        return [
            Description(_place(*model.centers[c]), f"{names[other]}: {number(distances[c, 1], 3)} km away")
            for c, other in enumerate(neighbours)
        ]
    if clusters.preparation.vectors is not None:
        return [Description("", f"{names[b]}: {number(distances[c, 1], 3)} away") for c, b in enumerate(neighbours)]
    describer = _Describer(clusters)
    return [
        Description(describer.against_all(c, contrasts[c]), f"{names[other]}: {describer.against(c, other)}")
        for c, other in enumerate(neighbours)
    ]


def _place(latitude: float, longitude: float) -> str:
    return f"around {abs(latitude):.2f}°{'NS'[int(latitude < 0)]} {abs(longitude):.2f}°{'EW'[int(longitude < 0)]}"


class _Describer:
    def __init__(self, clusters: TableClusters) -> None:
        model, rows, preparation = clusters.model, clusters.fitted().rows, clusters.preparation
        self._model, self._centers = model, clusters.centers
        mean = np.average(model.centers, axis=0, weights=model.cluster_weights)
        self._overall, self._names = preparation.in_original_units(mean[None])[0], rows.feature_names
        self._sample, self._n_numeric = rows.sample(_CORRELATED_ROWS)[1], len(preparation.numeric)
        self._correlation = functools.cache(self._measure_correlation)
        self._columns = preparation.numeric + [name for name, some in preparation.categories.items() for _ in some]

    def against_all(self, c: int, contrasts: np.ndarray) -> str:
        if not self._model.cluster_sizes[c]:
            return "no rows"
        least = 0 if self._model.space.objective.normalizes_rows else _LEAST_CONTRAST
        chosen = self._telling(contrasts * (self._model.feature_weights > 0), least, _MOST_FEATURES)
        words = ("low", "high"), ("seldom", "often")
        return ", ".join(self._phrase(c, j, self._overall[j], words) for j in chosen) or "near the average throughout"

    def against(self, c: int, other: int) -> str:
        centers, space = self._model.centers, self._model.space
        differences = (centers[c] - centers[other]) * np.sqrt(space.weights[: space.d])
        words = ("lower", "higher"), ("less often", "more often")
        chosen = self._telling(differences, 0, _MOST_FEATURES - 1)
        return ", ".join(self._phrase(c, j, self._centers[other, j], words) for j in chosen) or "no different"

    def _telling(self, differences: np.ndarray, least: float, count: int) -> list[int]:
        """The features that differ most, without those that repeat one before them."""
        sizes, signs = np.abs(differences), np.sign(differences)
        # Of two categories that differ alike, the one that the cluster has says more than the one that it lacks.
        sizes[self._n_numeric :] *= np.where(differences[self._n_numeric :] < 0, 0.99, 1)
        chosen: list[int] = []
        for j in np.argsort(-sizes, kind="stable")[:_CANDIDATES].tolist():
            if len(chosen) == count or not sizes[j] > max(least, _LEAST_SHARE * sizes.max()):
                break
            if not any(self._repeats(j, earlier, signs[j] * signs[earlier]) for earlier in chosen):
                chosen.append(j)
        return chosen

    def _repeats(self, j: int, earlier: int, direction: float) -> bool:
        """A feature that goes against its usual companion is news, however closely they correlate."""
        is_same_column = self._columns[j] == self._columns[earlier]
        return is_same_column or self._correlation(j, earlier) * direction > _REDUNDANT

    def _measure_correlation(self, first: int, second: int) -> float:
        pair = self._sample[:, [first, second]]
        pair = pair if isinstance(pair, np.ndarray) else pair.toarray()
        pair = pair[~np.isnan(pair).any(axis=1)]
        with np.errstate(all="ignore"):
            return np.corrcoef(pair.T)[0, 1] if len(pair) > 2 else 0

    def _phrase(self, c: int, j: int, other: float, words: tuple[tuple[str, str], ...]) -> str:
        value, is_category = self._centers[c, j], j >= self._n_numeric
        if is_category:
            figures = f"{abs(value):.0%}", f"{abs(other):.0%}"
        else:  # Enough digits to show the difference.
            digits = next((n for n in range(3, 16) if number(value, n) != number(other, n)), 3)
            figures = number(value, digits), number(other, digits)
        return f"{words[is_category][int(value > other)]} {self._names[j]} ({figures[0]} vs {figures[1]})"
