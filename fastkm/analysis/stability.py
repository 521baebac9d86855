"""Cluster-wise stability (Hennig, 2007): whether refits on resampled rows find each cluster again."""

import numpy as np

from fastkm.backends.base import LocalPoints
from fastkm.backends.trimming import within_cutoff
from fastkm.core.hints import Fitted, Matrix, SampleWeight, Seed
from fastkm.core.validation import as_generator, check_count
from fastkm.fitting.driver import Rules, Run, converge
from fastkm.fitting.efforts import Effort
from fastkm.fitting.pipeline import Pipeline
from fastkm.fitting.sampling import gather, sampler_around
from fastkm.kernels.threads.limits import limit_threads
from fastkm.objectives.fuzzy import Fuzzy
from fastkm.options import Options

from .summary import as_model

# Larger data is represented by a coreset of this size, which bounds the cost of the refits.
_LEAST_ROWS, _ROWS_PER_CLUSTER = 16_384, 128
# A resample of full size repeats the chance shape of the rows, and so confirms even an arbitrary cut. Smaller ones
# do not (the m-out-of-n bootstrap), but each cluster needs enough rows for each feature to place its centre.
_RESAMPLED_SHARE, _LEAST_ROWS_PER_FEATURE = 1 / 8, 8
_RULES = Rules(max_iter=100, shift=0.0, least_gain=1e-5)


def stability(
    model: Fitted, X: Matrix, *, n_resamples: int = 30, random_state: Seed = None, sample_weight: SampleWeight = None
) -> np.ndarray:
    """How well refits on resampled rows find each cluster again, from 0 to 1.

    Above 0.85 a cluster is stable. Below 0.75 other rows would have given another cluster.

    Parameters
    ----------
    model : Model or fitted estimator
        Refits use its k, its scaling, its feature weights and its objective. Rows that it trims are
        left out. A model with limits on the sizes is refused, since it does not keep them for a refit.
    X : array-like of shape (n_samples, n_features)
        The fitted rows or new ones, in any storage that `fastkm.kmeans` takes.
    n_resamples : int, default=30
        The number of refits.
    random_state : int, numpy.random.Generator or None, default=None
        Seeds the resampling and the refits.
    sample_weight : array-like of shape (n_samples,), optional
        Rows are drawn regardless of their weights, which then count in the refits and the overlaps.

    Returns
    -------
    numpy.ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard overlap with its best match in a refit; 0 if it has no row of X.

    Examples
    --------
    >>> import numpy as np, fastkm
    >>> X = np.repeat([[0, 0], [20, 0]], 100, axis=0) + np.random.default_rng(0).normal(size=(200, 2))
    >>> fastkm.stability(fastkm.kmeans(X, 2), X, random_state=0)
    array([1., 1.])
    """
    model = as_model(model)
    if model.prices is not None:
        raise ValueError(
            "stability cannot judge a model with limits on the sizes (BalancedKMeans, size_min, size_max): "
            "refits without the limits would find other clusters."
        )
    check_count("n_resamples", n_resamples)
    rng = as_generator(random_state)
    with limit_threads(model.n_threads):
        points, centers = model.bind(X, sample_weight), model.space.internal(model.centers)
        if not points.n_positive:
            return np.zeros(len(centers))
        size = max(_LEAST_ROWS, _ROWS_PER_CLUSTER * len(centers))
        sample = gather(points, sampler_around(points, centers, size, rng)).points
        if model.space.cutoff is not None:
            kept = np.flatnonzero(within_cutoff(sample, centers, sample.nearest(centers), model.space.cutoff))
            if not len(kept):
                return np.zeros(len(centers))
            sample = sample.part(kept)
        return bootstrap_overlaps(sample, centers, Options().resolved_effort, n_resamples, rng)


def bootstrap_overlaps(
    points: LocalPoints, centers: np.ndarray, effort: Effort, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """`stability` for internal centres, on rows of positive weight in memory."""
    labels, sums = points.nearest(centers), np.zeros(len(centers))
    for _ in range(n_resamples):
        indices, weights = _resample(points, labels, rng)
        resample, own = points.subset(indices, weights), labels[indices]
        run = refit(resample, len(np.unique(own)), "k-means++", _RULES, effort, rng)
        if (m := points.space.m) is not None:  # Fuzzy c-means starts from k-means, as its own fit does.
            fuzzy = resample.source.bind(points.space.replace(objective=Fuzzy(m)))
            run = converge(fuzzy.assigner(len(run.centers)), run.centers, fuzzy.space, _RULES, None)
        sums += _best_overlaps(own, resample.nearest(run.centers), weights, len(centers))
    return sums / n_resamples


def _resample(points: LocalPoints, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights of rows drawn with replacement from each cluster, so that each keeps its total weight."""
    sizes = np.bincount(labels)
    n_draws = np.minimum(sizes, np.maximum(_RESAMPLED_SHARE * sizes, _LEAST_ROWS_PER_FEATURE * points.space.d))
    clusters = np.repeat(np.arange(len(sizes)), n_draws.astype(np.intp))
    positions = (sizes.cumsum() - sizes)[clusters] + rng.integers(sizes[clusters])
    indices, repeats = np.unique(np.argsort(labels, kind="stable")[positions], return_counts=True)
    weights, own = repeats * points.weights[indices], labels[indices]
    return indices, weights * np.bincount(labels, points.weights)[own] / np.bincount(own, weights)[own]


def refit(points: LocalPoints, k: int, method: str, rules: Rules, effort: Effort, rng: np.random.Generator) -> Run:
    """One fit from fresh seeds, on rows that are already in a space."""
    pipeline = Pipeline(points, k, method, rules, effort, rng)
    return pipeline.improve_and_finish([pipeline.descend(rng, None)], is_last=True)


def _best_overlaps(labels: np.ndarray, others: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """The highest Jaccard coefficient of each cluster of `labels` with one of `others`."""
    pairs, codes = np.unique(labels.astype(np.int64) * k + others, return_inverse=True)
    (first, second), shared = np.divmod(pairs, k), np.bincount(codes, weights)
    unions = np.bincount(first, shared)[first] + np.bincount(second, shared)[second] - shared
    best = np.zeros(k)
    np.maximum.at(best, first, shared / unions)
    return best
