"""The convergence loop as users see it: stopping, repair, history, progress, restarts and starts."""

import numpy as np
import pytest

from fastkm import kmeans, kmeans_plusplus
from tests import reference
from tests.cases import ALGORITHMS, EFFORTS, INITS, Z_LABELS, Z, assert_same_fit, blobs, every_setting

pytestmark = pytest.mark.filterwarnings("error")

K = 6
X = blobs(1500, 5, K, spread=2)
START = X[:K]
#: The centres before each iteration.
PATH = [START]
for _ in range(100):
    PATH.append(reference.lloyd(X, PATH[-1], 1))
SHIFTS = np.square(np.diff(PATH, axis=0)).sum(axis=(1, 2))
#: Too many rows for seeding and search to see them all.
LONG = blobs(120_000, 3, K, spread=2)


def assert_describes_its_centres(model, rows=X):
    distances = reference.squared_distances(rows, model.centers)
    np.testing.assert_array_equal(model.labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(model.cluster_sizes, np.bincount(model.labels))
    np.testing.assert_allclose(model.cluster_inertia, np.bincount(model.labels, distances.min(axis=1)), rtol=1e-10)
    assert model.inertia == pytest.approx(distances.min(axis=1).sum(), rel=1e-12)
    assert model.n_iter == len(model.history)


def assert_stopped(model, reason, n_iter):
    assert (model.stop_reason, model.n_iter) == (reason, n_iter)
    np.testing.assert_allclose(model.centers, PATH[n_iter], atol=1e-12)
    assert_describes_its_centres(model)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_stops_when_no_label_changes(algorithm):
    assert_stopped(kmeans(X, K, init=START, tol=0, algorithm=algorithm), "labels", np.argmax(SHIFTS == 0) + 1)


@pytest.mark.parametrize("tol", [1e-2, 1e-1, np.inf])
def test_stops_when_the_centres_settle(tol):
    n_iter = np.argmax(tol * X.var(axis=0).mean() >= SHIFTS) + 1
    assert_stopped(kmeans(X, K, init=START, tol=tol), "centers", n_iter)
    assert kmeans(X * 1e6, K, init=START * 1e6, tol=tol).n_iter == n_iter


def test_stops_at_the_target_inertia():
    target = reference.rss(X, PATH[3]) * (1 + 1e-9)
    assert_stopped(kmeans(X, K, init=START, target_inertia=target), "inertia", 4)


@pytest.mark.parametrize("max_iter", [1, 2, 5])
def test_stops_after_max_iter(max_iter):
    assert_stopped(kmeans(X, K, init=START, max_iter=max_iter), "max_iter", max_iter)


@every_setting
@pytest.mark.parametrize("rows", [X, LONG], ids=["whole", "sampled"])
def test_every_search_keeps_the_stopping_rules(options, rows):
    options = options | {"random_state": 0, "n_init": 1}
    model = kmeans(rows, K, max_iter=2, tol=0, **options)
    assert (model.stop_reason, model.n_iter) == ("max_iter", 2)
    assert_describes_its_centres(model, rows)
    model = kmeans(rows, K, target_inertia=1e9, **options)
    assert (model.stop_reason, model.n_iter) == ("inertia", 1)


@pytest.mark.parametrize("effort", ["auto", "best"])
def test_a_search_reports_a_public_reason_within_max_iter(effort):
    for max_iter in range(1, 30, 1 if effort == "auto" else 9):
        model = kmeans(X, K, max_iter=max_iter, effort=effort, random_state=0)
        assert model.n_iter <= max_iter
        assert model.stop_reason in ("labels", "centers", "max_iter")
        assert model.stop_reason != "max_iter" or model.n_iter == max_iter
        assert (np.diff([step.inertia for step in model.history] + [model.inertia]) <= 1e-9).all()
        assert_describes_its_centres(model)


def test_history_follows_the_reference():
    history = kmeans(X, K, init=START, max_iter=8).history
    labels = np.array([np.full(len(X), -1), *(reference.nearest(X, centers) for centers in PATH[:8])])
    assert [step.moved for step in history] == np.count_nonzero(np.diff(labels, axis=0), axis=1).tolist()
    assert [step.inertia for step in history] == pytest.approx([reference.rss(X, centers) for centers in PATH[:8]])
    assert [step.shift for step in history] == pytest.approx(SHIFTS[:8])


def test_an_empty_cluster_takes_the_farthest_row():
    model = kmeans([[0], [1], [2], [9], [20], [21]], 3, init=[[1], [20], [500]], max_iter=1)
    assert model.centers.ravel().tolist() == [1, 20.5, 9]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "start", [np.zeros((K, 5)), START + 1e4, START * 1e100], ids=["equal", "far", "beyond float32"]
)
def test_every_empty_cluster_is_repaired(algorithm, start):
    model = kmeans(X, K, init=start, algorithm=algorithm)
    assert model.cluster_sizes.all()
    assert_describes_its_centres(model)


def test_repair_does_not_pick_copies_of_one_row():
    rows = np.repeat([[0.0], [1], [2], [50]], [400, 400, 400, 200], axis=0)
    assert kmeans(rows, 4, init=np.zeros((4, 1))).inertia == 0


def test_the_callback_sees_each_iteration():
    seen = []
    model = kmeans(X, K, init=START, max_iter=5, callback=seen.append)
    assert [(step.restart, step.n_iter) for step in seen] == [(0, i) for i in range(1, 6)]
    assert [(step.inertia, step.moved, step.shift) for step in seen] == model.history
    np.testing.assert_allclose([step.centers for step in seen], PATH[1:6], atol=1e-12)


@every_setting
def test_watching_does_not_change_a_fit(options):
    def scribble(progress):
        progress.centers[:] = 0

    options = options | {"random_state": 0, "n_init": 2}
    assert_same_fit(kmeans(X[:300], K, callback=scribble, **options), kmeans(X[:300], K, **options))


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("rows", [X, LONG], ids=["whole", "sampled"])
def test_the_callback_stops_all_restarts(effort, rows):
    seen = []
    model = kmeans(rows, K, n_init=5, effort=effort, callback=lambda step: seen.append(step) or True, random_state=0)
    assert (model.stop_reason, model.n_iter, len(seen)) == ("callback", 1, 1)
    np.testing.assert_array_equal(model.centers, seen[0].centers)
    assert_describes_its_centres(model, rows)


def test_an_error_in_the_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        kmeans(X, K, callback=lambda _: 1 / 0)


def test_verbose_shows_a_bar_on_standard_error(capsys):
    quiet = kmeans(X, K, init=START)
    assert capsys.readouterr() == ("", "")
    assert_same_fit(kmeans(X, K, init=START, verbose=1), quiet)
    out, err = capsys.readouterr()
    assert not out
    assert f"{quiet.n_iter} iterations" in err
    assert f"inertia {quiet.history[-1].inertia:.6g}" in err


def test_the_lowest_restart_wins():
    starts = [X[i : i + K] for i in range(0, 60, K)]
    singles = [kmeans(X, K, init=start) for start in starts]
    assert len({model.inertia for model in singles}) > 3
    remaining = iter(starts)
    model = kmeans(X, K, init=lambda *_, **__: next(remaining), effort="plain")
    best = min(singles, key=lambda single: single.inertia)
    assert_same_fit(model, best)
    assert model.history == best.history


@pytest.mark.parametrize("effort", EFFORTS[:3])
def test_more_restarts_are_never_worse(effort):
    inertias = [
        [kmeans(X[:500], 12, n_init=n_init, effort=effort, random_state=seed).inertia for n_init in (1, 2, 5)]
        for seed in range(4)
    ]
    assert (np.diff(inertias) <= 0).all()
    assert (np.diff(inertias) < 0).any()


@pytest.mark.parametrize("init", INITS)
def test_the_number_of_restarts(init):
    seen = []
    kmeans(Z, 4, init=init, callback=seen.append)
    assert {step.restart for step in seen} == set(range(10 if init == "random" else 1))


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("seed", [int, np.int64, np.random.RandomState, np.random.default_rng])
def test_a_seed_fixes_the_fit(init, seed):
    first, again, other = (kmeans(X, 12, init=init, effort="plain", random_state=seed(s)) for s in (1, 1, 2))
    assert_same_fit(first, again)
    assert first.inertia != other.inertia or init == "hierarchical"  # That one draws only to thin many rows.


def test_no_seed_follows_numpys_global_one():
    def after_seeding():
        np.random.seed(5)
        return [kmeans(X, 12, effort="plain").inertia for _ in range(2)]

    first, second = after_seeding()
    assert first != second
    assert after_seeding() == [first, second]


def test_a_callable_works_in_the_units_of_x():
    def first_rows(rows, n_clusters, random_state):
        assert isinstance(random_state, np.random.RandomState)
        np.testing.assert_array_equal(rows, X)
        return rows[:n_clusters]

    options = {"scale": "standard", "effort": "plain", "n_init": 1}
    assert_same_fit(kmeans(X, K, init=first_rows, **options), kmeans(X, K, init=START.tolist(), **options))


def test_given_centres_run_once():
    with pytest.warns(RuntimeWarning, match="only one init"):
        assert_same_fit(kmeans(X, K, init=START, n_init=3), kmeans(X, K, init=START, effort="plain"))


def test_trimmed_seeds_skip_outliers_but_label_them():
    rows = np.vstack([Z, [[40, 40], [-40, 40]]])
    for seed in range(5):
        model = kmeans(rows, 4, init="trimmed", effort="plain", random_state=seed)
        assert reference.partition(model.labels[:1000]) == reference.partition(Z_LABELS)
        assert model.cluster_sizes.sum() == len(rows)


@pytest.mark.parametrize("rows", [X, LONG], ids=["whole", "sampled"])
def test_kmeans_plusplus_gives_distinct_rows_of_positive_weight(rows):
    centers, places = kmeans_plusplus(rows, 40, sample_weight=np.arange(len(rows)) % 3, random_state=0)
    np.testing.assert_array_equal(centers, rows[places])
    assert len(set(places)) == 40
    assert (places % 3).all()


def test_cluster_weights_are_the_sums_of_sample_weights():
    weights = np.arange(len(X)) % 4 / 7
    model = kmeans(X, K, sample_weight=weights, random_state=0)
    np.testing.assert_allclose(model.cluster_weights, np.bincount(model.labels, weights))
