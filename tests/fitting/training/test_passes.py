"""The trainer's kernels against naive arithmetic on the decoded rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastkm.backends import open_source
from fastkm.fitting.sampling import draw_all
from fastkm.fitting.training.encoding import encode_sample
from fastkm.fitting.training.learner import Learner
from fastkm.fitting.training.splits import split_clusters
from fastkm.kernels.training import codebook
from fastkm.objectives.space import Space
from tests import reference


def encoded(X, weights, in_bytes):
    points = open_source(X, weights).bind(Space(np.ones(X.shape[1])))
    frame = points.space.pad(np.array([np.zeros(X.shape[1]), np.ones(X.shape[1])]))
    return encode_sample(points, draw_all, frame, in_bytes)


@given(st.integers(0, 1000), st.integers(1, 70), st.integers(2, 32), st.booleans())
def test_a_pass_without_memory_is_a_lloyd_iteration(seed, d, k, in_bytes):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(300, d)), rng.random(300) + 0.1
    sample = encoded(X, weights, in_bytes)
    rows, weights = sample.values(np.arange(300)).astype(np.float64), weights / weights.max()
    assert np.abs(rows - X).max() < np.abs(X).max() * (1 / 250 if in_bytes else 1e-4)
    learner = Learner(sample, rows[:k], k, 32, False, rng)
    rss, labels = learner.run_pass(1, 0.0), learner.assignment.labels

    distances = np.sqrt(reference.squared_distances(rows, rows[:k]))
    own, rounding = distances[np.arange(300), labels], np.abs(X).max() * (np.sqrt(d) / 63 if in_bytes else 5e-3)
    assert (own <= distances.min(axis=1) + rounding).all()
    assert rss == pytest.approx(weights @ own**2, rel=1e-4)
    for c in np.unique(labels):
        mean = np.average(rows[labels == c], axis=0, weights=weights[labels == c])
        np.testing.assert_allclose(learner.codebook.means[c, :d], mean, atol=1e-4)
    if not in_bytes:
        gaps = np.diff(np.sort(distances, axis=1)[:, :2] ** 2)[:, 0]
        removal_costs = learner.statistics[:, codebook.REMOVAL_COST]
        np.testing.assert_allclose(removal_costs, np.bincount(labels, weights * gaps, k), rtol=0.01, atol=0.02 * d)


@pytest.mark.parametrize("n_batches", [1, 3, 16])
def test_each_row_is_in_one_batch_of_a_pass(n_batches):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1001, 5)), rng.random(1001)
    learner = Learner(encoded(X, weights, False), X[:4], 4, 16, False, rng)
    learner.run_pass(n_batches, 0.3)
    seen = learner.statistics[:, codebook.SIDE_WEIGHT : codebook.SIDE_WEIGHT + 2].sum(axis=1)
    np.testing.assert_allclose(seen, np.bincount(learner.assignment.labels, weights / weights.max()), rtol=1e-6)


def test_a_split_finds_the_means_of_two_uneven_groups():
    rng = np.random.default_rng(0)
    groups = np.array([[0.0] * 20, [8.0] * 20, [-100.0] * 20])
    X = groups[rng.choice(3, 3000, p=[0.6, 0.1, 0.3])] + rng.normal(size=(3000, 20))
    learner = Learner(encoded(X, None, False), groups[[0, 2]], 3, 16, False, rng)
    for _ in range(3):
        learner.run_pass(8, 1.0)
    split_clusters(learner, 1, relocates=False, evenness=0)
    assert reference.squared_distances(groups, learner.codebook.means[:, :20]).min(axis=1).max() < 1


def test_the_index_finds_the_nearest_centres_and_nearly_every_label():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    learner = Learner(encoded(X, None, False), X[:32], 512, 32, False, rng)
    for memory in [0.2] * 10 + [0.0]:
        learner.update_neighbours()
        centers = learner.codebook.means[: learner.k, :6].copy()
        learner.run_pass(4 if memory else 1, memory)
        if learner.k < 512:
            split_clusters(learner, learner.k, relocates=True, evenness=0)
    neighbours, true = learner.codebook.neighbours, reference.squared_distances(centers, centers).argsort(axis=1)
    assert all(len(set(listed)) == 32 for listed in neighbours.tolist())
    assert np.mean(neighbours[:, :4] == true[:, :4]) > 0.95
    assert np.mean(learner.assignment.labels == reference.nearest(X, centers)) > 0.98


def test_a_price_set_between_batches_turns_later_rows_away():
    rng, sizes = np.random.default_rng(0), []
    learner = Learner(encoded(X := rng.normal(size=(1000, 5)), None, False), X[:3], 3, 16, False, rng)

    def raise_price():
        learner.statistics[0, codebook.PRICE] = 1e3
        sizes.append(learner.statistics[0, codebook.SIDE_WEIGHT : codebook.SIDE_WEIGHT + 2].sum())

    learner.run_pass(4, 1.0, raise_price)
    assert sizes == [sizes[0]] * 4 and sizes[0] > 0
