"""What must hold for the result of any job. The reference is naive, and in the widest type that NumPy has."""

import io
import pickle
import re
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastkm
from fastkm.core.memory import MemoryPlan

from .jobs import draw_job

EARTH_RADIUS = 6371.0088
Wide = np.longdouble


def _on_sphere(places):
    latitude, longitude = np.radians(places).T
    return np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]


def _unit_rows(rows):
    lengths = np.sqrt((rows * rows).sum(axis=1, keepdims=True))
    return rows / np.where(lengths > 0, lengths, np.nan)


class Reference:
    """Each row's cost at each centre, in the units of the inertia. A row that has no cluster has NaN."""

    def __init__(self, X, centers, metric="euclidean", feature_weights=1.0, divisors=None):
        X, centers, self.metric = np.asarray(X, Wide), np.asarray(centers), metric
        self.precision = 1e-6 if centers.dtype == np.float32 else 1e-12
        centers, weights = centers.astype(Wide), np.broadcast_to(np.asarray(feature_weights, Wide), X.shape[1:])
        weights = weights if divisors is None else weights / np.asarray(divisors, Wide) ** 2
        # Rows that are normalised or placed on the sphere are rounded, which moves a root of a cost by `slack`.
        self.slack, self.has_no_direction = 0, np.zeros(len(X), bool)
        if metric == "cosine":
            X, centers = _unit_rows(X * np.sqrt(weights)), centers * np.sqrt(weights)
            assert_allclose((centers * centers).sum(axis=1).astype(float), 1, 10 * self.precision)
            weights, self.slack, self.has_no_direction = np.full(X.shape[1], 0.5), 2e-7, np.isnan(X[:, 0])
        elif metric == "geographic":
            X = np.where(np.isnan(X).any(axis=1, keepdims=True), np.nan, _on_sphere(X))
            centers, weights, self.slack = _on_sphere(centers), np.full(3, EARTH_RADIUS**2), 1e-10
        present = ~np.isnan(X)
        self.costs = np.stack([np.where(present, (X - c) ** 2, 0) @ weights for c in centers], axis=1)
        self.usable = present @ (weights > 0)
        self.costs[~self.usable] = np.nan

    def assert_costs(self, actual, expected, rtol=1e-9, weight=1.0):
        """`weight` is that of the rows which were summed."""
        expected = np.asarray(expected, Wide)
        with np.errstate(over="ignore", invalid="ignore"):
            allowed = rtol * expected + self.slack * (2 * np.sqrt(expected * weight) + self.slack * weight) + 1e-300
            is_close = (np.abs(actual - expected) <= allowed) | (actual == expected.astype(float))
        assert is_close.all(), (np.asarray(actual)[~is_close][:5], expected[~is_close][:5])

    def assert_distances(self, actual, costs):
        """Of `transform` or `nearest`."""
        rtol, limits = (1e-6 if actual.dtype == np.float32 else 1e-11), np.finfo(actual.dtype)
        assert (actual[self.has_no_direction] == 1).all()
        assert np.isnan(actual[~self.usable & ~self.has_no_direction]).all()
        actual, costs = actual[self.usable].astype(Wide), costs[self.usable]
        if self.metric == "geographic":
            actual = 2 * EARTH_RADIUS * np.sin(actual / (2 * EARTH_RADIUS))
        is_normal = (costs == 0) | (costs > Wide(limits.tiny) ** (1 if self.metric == "cosine" else 2))
        self.assert_costs((actual if self.metric == "cosine" else actual**2)[is_normal], costs[is_normal], rtol)

    def own(self, labels):
        return np.where((labels >= 0) & self.usable, self.costs[np.arange(len(labels)), labels], 0)

    def assert_cheapest(self, labels, prices=0.0, rtol=1e-13, cutoff=None):
        assert (labels[self.has_no_direction] == (-1 if cutoff is not None and cutoff < 1 else 0)).all()
        assert (labels[~self.usable & ~self.has_no_direction] == -1).all()
        rows = self.usable & (labels >= 0)
        costs, priced = self.own(labels)[rows], self.costs[rows] + prices
        excess = priced[np.arange(len(priced)), labels[rows]] - priced.min(axis=1)
        allowed = rtol * (costs + np.abs(prices).max()) + 4 * self.slack * (np.sqrt(costs) + self.slack)
        assert (excess <= allowed).all(), (np.flatnonzero(rows)[~(excess <= allowed)][:5], excess.max())


def _check_scaling(job, model):
    scale, kept = job.options["scale"], job.weights > 0
    for column, divisor in zip(job.X[kept].astype(Wide).T, model.space.divisors, strict=True):
        values, weights = column[~np.isnan(column)], job.weights[kept][~np.isnan(column)]
        if np.ptp(values) == 0:
            continue
        shifted = values - values[weights.argmax()]
        expected = np.sqrt(np.average((shifted - np.average(shifted, weights=weights)) ** 2, weights=weights))
        if scale == "minmax":
            expected = np.ptp(values)
        elif scale == "robust":
            if (weights % 1).any():
                continue
            expected = np.ptp(np.percentile(values.astype(float).repeat(weights.astype(int)), [25, 75])) or expected
        assert abs(divisor - expected) <= 1e-6 * expected + 1e-15 * np.abs(values).max(), (divisor, expected)


def _check_trimming(job, reference, labels):
    least, weights = reference.costs.min(axis=1), job.weights * reference.usable
    trimmed, kept = reference.usable & (labels < 0), (labels >= 0) & (weights > 0)
    allowed = job.options.get("trim", 0) * weights.sum()
    assert weights[trimmed].sum() <= allowed * (1 + 1e-9) and (allowed or not trimmed.any())
    rim = np.sqrt(least[kept].max())
    margin = reference.precision * rim + 2 * reference.slack
    assert (np.sqrt(least[trimmed]) >= rim - margin).all()
    assert weights[np.sqrt(least) >= rim - margin].sum() >= allowed * (1 - 1e-9)  # No more could have been trimmed.


def _check_limits(job, reference, labels, prices):
    """With every row at its cheapest centre, these conditions prove the assignment optimal."""
    weights = job.weights * reference.usable
    lows, highs = job.options.get("size_min", 0), job.options.get("size_max", np.inf)
    slack = 0 if set(weights) <= {0, 1} else weights.max() + 1e-9 * weights.sum()
    if not job.options.keys() & {"size_min", "size_max"}:
        lows = highs = weights.sum() / job.k
        lows, highs = (lows, highs) if slack else (np.floor(lows), np.ceil(highs))
    sizes = np.bincount(labels[labels >= 0], weights[labels >= 0], job.k)
    assert (lows - slack <= sizes).all() and (sizes <= highs + slack).all()
    assert (sizes >= highs - slack)[prices > 0].all() and (sizes <= lows + slack)[prices < 0].all()


def _check_means(job, model, labels):
    X = job.X.astype(Wide)
    for c, center in enumerate(model.centers):
        weights = (job.weights * (labels == c))[:, None] * ~np.isnan(X)
        has_cells = weights.any(axis=0) & (model.feature_weights > 0)
        means = (weights * np.nan_to_num(X)).sum(axis=0)[has_cells] / weights.sum(axis=0)[has_cells]
        precision = 1e-6 if center.dtype == np.float32 else 1e-9
        assert (np.abs(center[has_cells] - means) <= precision * np.nanmax(np.abs(X), axis=0)[has_cells]).all()


def _check_new_rows(job, model):
    """Mixtures of the fitted rows, in another storage and type."""
    X = job.X[:40].astype(float) / 2 + job.X[::-1][:40].astype(float) / 2
    metric = model.space.metric
    rows = X if job.storage == "sparse" or metric == "geographic" or np.isnan(X).any() else sparse.csr_array(X)
    reference = Reference(X, model.centers, metric, model.feature_weights, model.space.divisors)
    reference.assert_cheapest(model.predict(rows), cutoff=model.cutoff)
    reference.assert_distances(model.transform(rows), reference.costs)


def _memberships(costs, m):
    with np.errstate(invalid="ignore"):
        shares = np.where(costs == 0, 1, costs.min(axis=1, keepdims=True) / costs) ** (1 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)


def _copies(fitted):
    file = io.BytesIO()
    fitted.save(file)
    return fastkm.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(fitted))


def _fit(job, X, **changes):
    return getattr(fastkm, job.kind)(job.k, **job.options | changes).fit(X, sample_weight=job.sample_weight)


def _check_estimator(job, X):
    if isinstance(job.options["init"], str) and job.options["init"] == "model":
        job.options["init"] = _fit(job, X, init="random", max_iter=1)
    fitted, weights, m = _fit(job, X), job.weights, job.options.get("m")
    model, metric = fitted.model_, job.options.get("metric", "euclidean")
    labels, predicted = np.asarray(fitted.labels_), np.asarray(fitted.predict(X))
    k = model.n_clusters if job.k == "auto" else job.k
    assert model.centers.shape == (k, job.X.shape[1]) and np.isfinite(model.centers).all()
    if job.options["scale"]:
        _check_scaling(job, model)
    reference = Reference(job.X, model.centers, metric, model.feature_weights, model.space.divisors)

    if job.kind == "BalancedKMeans":
        prices = np.ldexp(model.scaled_prices.astype(Wide), 2 * model.space.exponent)
        with np.errstate(over="ignore"):
            assert_array_equal(fitted.prices_, prices.astype(float))
        _check_limits(job, reference, labels, prices)
        reference.assert_cheapest(np.where(reference.usable, labels, predicted), prices, 1e-9)
        reference.assert_cheapest(predicted, prices, 1e-9)
        assert (labels[reference.usable] >= 0).all()
    else:
        assert_array_equal(predicted, labels)
        reference.assert_cheapest(labels, cutoff=model.cutoff)
        _check_trimming(job, reference, labels)
    assert_array_equal(model.cluster_sizes, np.bincount(labels[labels >= 0], minlength=k))
    if model.stop_reason == "labels" and metric == "euclidean" and job.kind == "KMeans":
        _check_means(job, model, labels)

    nearest, distances = map(np.asarray, fitted.nearest(X, min(k, 3)))
    reference.assert_cheapest(nearest[:, 0])
    reference.assert_distances(distances, np.sort(reference.costs)[:, :3])
    reference.assert_distances(distances, np.take_along_axis(reference.costs, nearest, axis=1))
    reference.assert_distances(np.asarray(fitted.transform(X)), reference.costs)

    score = fitted.score(X, sample_weight=job.sample_weight)
    if m:
        memberships = _memberships(reference.costs, m)
        assert_allclose(fitted.membership(X), memberships.astype(float), atol=1e-4)
        objective = float(weights @ (memberships**m * reference.costs).sum(1))
        # The fuzzy pass subtracts an origin from rows and centres, which rounds them by an ulp of the data's extent.
        rounding = np.finfo(float).eps ** 2 * float(weights @ reference.costs.max(axis=1))
        assert_allclose([model.inertia, -score], objective, 1e-4, rounding + 1e-300)
    else:
        costs = weights * reference.own(labels)
        reference.assert_costs(model.inertia, costs.sum(), weight=weights.sum())
        by_cluster = [costs[labels == c].sum() for c in range(k)]
        reference.assert_costs(model.cluster_inertia, by_cluster, weight=weights.sum())
        plain = weights @ reference.own(np.where(labels < 0, -1, nearest[:, 0]))
        reference.assert_costs(-score, plain, weight=weights.sum())

    for copy in _copies(fitted):
        assert type(copy) is type(fitted) and copy.inertia_ == model.inertia
        assert_array_equal(copy.cluster_centers_, model.centers)
        assert_array_equal(np.asarray(copy.predict(X)), predicted)
    if job.kind != "BalancedKMeans":
        _check_new_rows(job, model)
    if job.options["random_state"] % 5 == 0:
        again = _fit(job, X, n_threads=3 - job.options["n_threads"])
        assert_array_equal(again.cluster_centers_, model.centers)
        assert_array_equal(np.asarray(again.labels_), labels)


def _check_breaks(job):
    x = job.X[:, 0]
    result = fastkm.breaks(x, job.k, sample_weight=job.sample_weight)
    reference = Reference(job.X, result.centers[:, None])
    reference.assert_cheapest(result.labels)
    reference.assert_costs(result.inertia, job.weights @ reference.own(result.labels))
    assert_array_equal(result.sizes, np.bincount(result.labels, minlength=job.k))
    assert (result.edges[1:] >= result.edges[:-1]).all()
    for copy in result, *_copies(result):
        assert_array_equal(copy.predict(x), result.labels)


def _check_many(job):
    problems = np.stack([job.X, job.X[::-1], np.zeros_like(job.X)], axis=1).swapaxes(0, 1)
    options = {name: job.options[name] for name in ("max_iter", "n_threads", "random_state")}
    result = fastkm.kmeans_many(problems, job.k, sample_weight=job.sample_weight, **options)
    for X, centers, labels, inertia in zip(problems, result.centers, result.labels, result.inertia, strict=True):
        reference = Reference(X, centers)
        reference.assert_cheapest(labels)
        reference.assert_costs(inertia, job.weights @ reference.own(labels))
    for copy in result, *_copies(result):
        assert_array_equal(copy.predict(problems), result.labels)


def _refusals(job):
    """For each reason that the job may be refused for, the words that the message must have."""
    options, metric = job.options, job.options.get("metric", "euclidean")
    is_learned = isinstance(options["feature_weights"], str) and options["feature_weights"] == "learned"
    cells = job.X[job.weights > 0].astype(float)
    weightless = np.asarray(options["feature_weights"]) == 0
    unusable = (np.isnan(job.X) | weightless | ((job.X == 0) & (metric == "cosine"))).all(axis=1)
    unusable |= np.isnan(job.X).any(axis=1) & (metric == "geographic")
    is_given = isinstance(options["init"], np.ndarray)
    reasons = {
        ("scale", metric): options["scale"] and metric != "euclidean",
        ("feature_weights", metric): options["feature_weights"] is not None and metric == "geographic",
        ("learned", metric): is_learned and metric == "cosine",
        ("learned", "trim"): is_learned and options.get("trim"),
        ("learned", "auto"): is_learned and job.k == "auto",
        ("missing", "cosine"): options.get("missing") == "ignore" and metric == "cosine",
        ("sparse", "geographic"): job.storage == "sparse" and metric == "geographic",
        ("[Ss]parse", "FuzzyCMeans|[Ff]uzzy"): job.storage == "sparse" and job.kind == "FuzzyCMeans",
        ("column", "no "): np.isnan(cells).all(axis=0).any(),
        ("every row of positive weight",): unusable[job.weights > 0].all(),
        ("size_min",): unusable.any() and "size_min" in options,
        ("direction",): is_given and metric == "cosine" and ((options["init"] == 0) | weightless).all(axis=1).any(),
    }
    return [words for words, applies in reasons.items() if applies]


def check(seed):
    """Whether the job was fitted. Otherwise it was rightly refused."""
    job = draw_job(seed)
    plan = MemoryPlan(free_bytes=0, most_block_rows=job.block_rows)
    stays_on_disk = job.storage == "disk" and job.k != "auto" and seed % 4
    for_job = (lambda *_, **__: plan) if stays_on_disk else MemoryPlan.for_job
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(MemoryPlan, "for_job", for_job),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "Number of distinct|Explicit initial|.* have collapsed")
        try:
            if job.kind.endswith("Means"):
                _check_estimator(job, job.stored(Path(folder)))
            else:
                {"breaks": _check_breaks, "many": _check_many}[job.kind](job)
        except Exception as error:
            if isinstance(error, ValueError) and any(
                all(re.search(word, str(error)) for word in words) for words in _refusals(job)
            ):
                return False
            error.add_note(f"Seed {seed}: {job.kind}({job.k}) on {job.X.shape} {job.X.dtype} as {job.storage}")
            raise
    return True
