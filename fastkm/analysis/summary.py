"""What each cluster of a fit is like."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastkm.backends import Source, open_source
from fastkm.backends.base import LocalPoints, Points
from fastkm.backends.columns import column_statistics, moments_within_cutoff
from fastkm.backends.prices import totals_of_labels
from fastkm.backends.trimming import assigner_for, labels_for_users
from fastkm.core.display import format_table
from fastkm.core.hints import Fitted, Matrix, SampleWeight
from fastkm.core.validation import check_count
from fastkm.kernels.threads.limits import limit_threads
from fastkm.models.model import Model

_MOST_PRINTED_COLUMNS = 12
# A feature whose contrast is below this share of the cluster's strongest does not set it apart.
_LEAST_CONTRAST = 0.25


@dataclasses.dataclass(eq=False, repr=False)
class Summary:
    """The result of `summarize`. It prints as a table.

    Attributes
    ----------
    feature_names : list of str
    sizes, shares, rss : ndarray of shape (n_clusters,)
        Each cluster's rows, its share of the total weight, and its RSS.
    centers : ndarray of shape (n_clusters, n_features)
        In the units of X.
    contrasts : ndarray of shape (n_clusters, n_features)
        The cluster's mean minus the overall mean, in standard deviations of the column. For cosine, the plain
        difference between means of rows scaled to unit length.
    distinctive : list of list of (str, float)
        The name and contrast of the features that set each cluster apart, strongest first.
    typical_rows : list of ndarray
        The positions in X of the rows nearest to each centre, nearest first.
    """

    feature_names: list[str]
    sizes: np.ndarray
    shares: np.ndarray
    rss: np.ndarray
    centers: np.ndarray
    contrasts: np.ndarray
    distinctive: list[list[tuple[str, float]]]
    typical_rows: list[np.ndarray]

    def __repr__(self) -> str:
        shown = self.feature_names if len(self.feature_names) <= _MOST_PRINTED_COLUMNS else []
        header = ["cluster", "size", "share", "RSS", *shown, "set apart by", "typical rows"]
        lines = [
            [
                c, self.sizes[c], f"{self.shares[c]:.1%}", f"{self.rss[c]:.6g}",
                *(f"{value:.5g}" for value in self.centers[c, : len(shown)]),
                ", ".join(f"{name} {contrast:+.2g}" for name, contrast in self.distinctive[c]),
                ", ".join(map(str, self.typical_rows[c])),
            ]
            for c in range(len(self.sizes))
        ]  # fmt: skip
        return format_table(header, lines, left=[len(header) - 2, len(header) - 1])


def as_model(fitted: Any) -> Model:
    """A `Model`, or the one that a fitted estimator holds."""
    model = getattr(fitted, "model_", fitted)
    if not isinstance(model, Model):
        raise ValueError(f"Expected a fitted fastkm estimator or the result of kmeans(); got {type(fitted).__name__}.")
    return model


def names_of(model: Model, source: Source, given: Sequence[str] | None) -> list[str]:
    if given is None:
        return model.feature_names or source.names or [f"x{j}" for j in range(model.n_features)]
    if len(given) != model.n_features:
        raise ValueError(f"Expected {model.n_features} feature_names, one for each column; got {len(given)}.")
    return [str(name) for name in given]


def checked_labels(labels: Any, model: Model, source: Source) -> np.ndarray:
    labels, n, k = np.asarray(labels), source.shape[0], model.n_clusters
    if labels.shape != (n,) or labels.dtype.kind not in "iu" or labels.min() < -1 or labels.max() >= k:
        raise ValueError(f"Expected labels to be {n} integers from -1 to {k - 1}, one for each row.")
    return labels.astype(np.int32, copy=False)


def summarize(
    model: Fitted,
    X: Matrix,
    *,
    sample_weight: SampleWeight = None,
    labels: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    n_features: int = 3,
    n_rows: int = 3,
) -> Summary:
    """Describe the clusters that a model makes of X: their sizes, what sets each apart, and typical rows.

    Parameters
    ----------
    model : Model or fitted estimator
    X, sample_weight
        The fitted rows or new ones, as for `fastkm.kmeans`.
    labels : array of shape (n_samples,), optional
        The rows' clusters, if they are not those of `predict`, as after a fit with limits on the sizes.
    feature_names : list of str, optional
        By default those of the model or of X.
    n_features, n_rows : int
        The most distinctive features, and the most typical rows, to name for each cluster.

    Returns
    -------
    Summary

    Examples
    --------
    >>> X = [[1.0], [2.0], [3.0], [20.0]]
    >>> fastkm.summarize(fastkm.kmeans(X, 2), X).shares
    array([0.75, 0.25])
    """
    model, source = as_model(model), open_source(X, sample_weight)
    check_count("n_features", n_features)
    check_count("n_rows", n_rows)
    with limit_threads(model.n_threads):
        points, space, names = model.bind(source), model.space, names_of(model, source, feature_names)
        moments, centers = column_statistics(source, model.missing, may_be_empty=True), space.internal(model.centers)
        if model.prices is None and labels is None:
            assigner = assigner_for(points, model.n_clusters)
            totals, own_labels = assigner.step(centers), assigner.labels
            labels = labels_for_users(points, assigner, centers)
        else:
            labels = own_labels = checked_labels(model.predict(source) if labels is None else labels, model, source)
            totals = totals_of_labels(points, centers, own_labels)
        if space.cutoff is not None and space.objective.centers_are_means:
            # Outliers would make every contrast look small.
            moments = moments_within_cutoff(points, centers, own_labels, moments)
        contrasts = space.objective.contrasts(totals, space, moments)
        return Summary(
            feature_names=names,
            sizes=points.sizes(labels, model.n_clusters),
            shares=totals.weights / totals.weights.sum(),
            rss=space.inertia(totals.rss),
            centers=model.centers,
            contrasts=contrasts,
            distinctive=[[(names[j], float(row[j])) for j in _strongest(row, n_features)] for row in contrasts],
            typical_rows=_typical_rows(points, own_labels, centers, n_rows),
        )


def _strongest(contrasts: np.ndarray, count: int) -> np.ndarray:
    sizes = np.abs(contrasts)
    strong = np.flatnonzero(sizes > _LEAST_CONTRAST * sizes.max())
    return strong[np.argsort(-sizes[strong], kind="stable")[:count]]


def _typical_rows(points: Points, labels: Any, centers: np.ndarray, count: int) -> list[np.ndarray]:
    parts = points.map_blocks(functools.partial(_nearest_in_block, centers, count), labels)
    rows, labels, distances = map(np.concatenate, zip(*parts, strict=True))
    return [rows[places[places >= 0]] for places in _nearest_of_each(labels, distances, len(centers), count).T]


def _nearest_in_block(
    centers: np.ndarray, count: int, points: LocalPoints, first_row: int, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    is_left_out, labels, cutoff = (labels < 0) | (points.weights == 0), np.maximum(labels, 0), points.space.cutoff
    distances = points.own_distances(points.space.aligned_copy(centers), labels)
    distances[is_left_out | (cutoff is not None and points.space.distances(distances) > cutoff)] = np.inf
    places = _nearest_of_each(labels, distances.copy(), len(centers), count)
    rows = np.sort(places[places >= 0])
    return rows + first_row, labels[rows], distances[rows]


def _nearest_of_each(labels: np.ndarray, distances: np.ndarray, k: int, count: int) -> np.ndarray:
    """[rank, cluster]: the place of a least distance, the earliest on a tie, or -1. It overwrites `distances`."""
    ranked = np.full((count, k), -1)
    for places in ranked:
        least = np.full(k, np.inf)
        np.minimum.at(least, labels, distances)
        nearest = np.flatnonzero((distances == least[labels]) & (distances < np.inf))
        clusters, firsts = np.unique(labels[nearest], return_index=True)
        places[clusters], distances[nearest[firsts]] = nearest[firsts], np.inf
    return ranked
