"""`patch_sklearn` and `k_means`."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn.cluster
from sklearn.datasets import make_blobs
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.preprocessing import KBinsDiscretizer

import fastkm
from fastkm.problem import Problem

NAMES = "KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"
X, CLASSES = make_blobs(150, centers=[[5, 5], [15, 5], [5, 15]], random_state=0)


def patched_names():
    return [name for name in NAMES if getattr(sklearn.cluster, name) is getattr(fastkm, name)]


def run_python(*arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_patch_acts_at_once_nests_and_ends_with_its_block():
    outer = fastkm.patch_sklearn()
    at_once = patched_names()
    with outer:
        with pytest.raises(KeyError), fastkm.patch_sklearn():
            raise KeyError
        assert patched_names() == at_once == list(NAMES)
    assert patched_names() == []


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianMixture(3),
        GaussianMixture(3, init_params="k-means++"),
        BayesianGaussianMixture(n_components=3),
        KBinsDiscretizer(3, strategy="kmeans"),
        sklearn.cluster.SpectralClustering(3, gamma=0.1),
        sklearn.cluster.SpectralCoclustering(2),
        sklearn.cluster.SpectralCoclustering(2, mini_batch=True),
    ],
    ids=repr,
)
def test_estimators_run_on_fastkm_only_under_the_patch(estimator, monkeypatch):
    problems, construct = [], Problem.__init__
    monkeypatch.setattr(Problem, "__init__", lambda *arguments: problems.append(construct(*arguments)))
    with fastkm.patch_sklearn():
        estimator.fit(X)
    assert problems
    problems.clear()
    estimator.fit(X)
    assert not problems


def test_scikit_learns_own_models_still_pickle_under_the_patch():
    theirs = sklearn.cluster.KMeans(3).fit(X)
    with fastkm.patch_sklearn():
        assert type(pickle.loads(pickle.dumps(theirs))) is type(theirs)


LEFTOVERS = """
import importlib, sys, fastkm
with fastkm.patch_sklearn():
    for name in "cluster", "mixture", "preprocessing", "manifold", "semi_supervised", "neighbors", "decomposition":
        importlib.import_module(f"sklearn.{name}")
    def holders(owner):
        for name, module in list(sys.modules.items()):
            values = (vars(module).get(key) for key in ("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"))
            if name.startswith("sklearn") and any(getattr(v, "__module__", "").startswith(owner) for v in values):
                yield name
    print(*holders("sklearn"))
print(*holders(("fastkm", "functools")), end="")
"""


def test_no_module_of_scikit_learn_is_missed_or_stays_patched():
    assert run_python("-c", LEFTOVERS) == "sklearn.cluster._kmeans\n"


def test_k_means_has_scikit_learns_signature():
    def parameters(function):
        return {name: (p.kind, p.default) for name, p in inspect.signature(function).parameters.items()}

    ours, theirs = parameters(fastkm.k_means), parameters(sklearn.cluster.k_means)
    assert list(ours) == list(theirs)
    assert [name for name in ours if ours[name] != theirs[name]] == ["algorithm"]


@pytest.mark.parametrize("return_n_iter", [False, True])
def test_k_means_has_scikit_learns_results(return_n_iter):
    options = {"init": X[:4], "sample_weight": CLASSES + 1.0, "return_n_iter": return_n_iter}
    for ours, theirs in zip(fastkm.k_means(X, 4, **options), sklearn.cluster.k_means(X, 4, **options), strict=True):
        np.testing.assert_allclose(ours, theirs)
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    ["mixture.tests.test_gaussian_mixture", "preprocessing.tests.test_discretization", "cluster.tests.test_spectral"],
)
def test_scikit_learns_tests_of_the_estimators_that_use_k_means(module):
    # Without our own options, which would refuse the markers of scikit-learn.
    options = "-o", "addopts=", "-p", "tests.estimators.sklearn_suite", "-p", "no:cacheprovider"
    report = run_python("-m", "pytest", "-q", *options, "--pyargs", f"sklearn.{module}")
    assert int(re.search(r"(\d+) passed", report)[1]) > 20
