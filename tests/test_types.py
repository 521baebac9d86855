"""A type checker finds misspellings, knows the results' types, and accepts the manual."""

import re
import subprocess
import sys
from typing import get_args

import pytest

from fastkm.backends.dense.choice import ALGORITHMS
from fastkm.core import hints
from fastkm.core.weighting import DISPERSIONS, SCALES
from fastkm.fitting.efforts import EFFORTS
from fastkm.fitting.seeding import METHODS
from fastkm.objectives.registry import METRICS, MISSING
from fastkm.options import Options
from fastkm.tables.readers.options import ReadOptions

from .test_docs import PAGES, ROOT, examples

PREAMBLE = """\
from typing import assert_type
import numpy as np
import fastkm
X = np.zeros((9, 2))
model, estimator = fastkm.kmeans(X, 3), fastkm.KMeans(3).fit(X)
"""
WRONG = """\
fastkm.kmean(X, 3)
from fastkm import Kmeans
fastkm.metrics.silhoutte(X, model.labels)
fastkm.plot.cluster(model, X)
fastkm.kmeans(X, 3, efort="draft")
fastkm.kmeans(X, 3, effort="drat")
fastkm.kmeans(X, "Auto")
fastkm.kmeans(X, 3.0)
fastkm.kmeans(X, 3, init="kmeans++")
fastkm.kmeans(X, 3, feature_weights="sd")
fastkm.kmeans(X, 3, scale="standardize")
fastkm.kmeans(X, 3, metric="cos")
fastkm.kmeans(X, 3, missing="drop")
fastkm.kmeans(X, 3, algorithm="full")
fastkm.kmeans(X, 3, random_state="0")
fastkm.kmeans(X, 3, callback=lambda progress: progress.intertia)
fastkm.kmeans(X, 3).centres
fastkm.k_means(X, 3, n_inits=2)
centers, labels = fastkm.k_means(X, 3)
fastkm.kmeans_plusplus(X, 3, seed=0)
fastkm.dispersion_weights(X, "variance")
fastkm.KMeans(n_cluster=3)
fastkm.KMeans(3, effort="drat")
fastkm.KMeans(3, n_init="warn")
fastkm.MiniBatchKMeans(3, init="kmeans++")
fastkm.BalancedKMeans(3, scale="z")
fastkm.FuzzyCMeans(3, feature_weights="learnt")
estimator.labels
estimator.fit_predcit(X)
estimator.set_output(transform="panda")
model.predcit(X)
fastkm.Model.from_centers(X, metric="cos")
fastkm.Model.load("model.fastkm").centres
fastkm.choose_k(X, efort="draft")
fastkm.choose_k(X).bets
fastkm.compare_weightings(X, model.labels, scale="z")
fastkm.summarize(X, model)
fastkm.summarize(model, X).size
fastkm.stability(model, X, n_resample=3)
fastkm.breaks(X, "Auto")
fastkm.kmeans_many(X, 3).label
fastkm.metrics.silhouette(X, model.labels, metric="cos")
fastkm.text.cluster_documents(["a"], 3, efort="draft")
fastkm.cluster_table("rows.csv", 3, seperator=";")
fastkm.cluster_table("rows.csv", 3, scale="off")
fastkm.cluster_table("rows.csv", 3).profil()
"""
RIGHT = """\
assert_type(model, fastkm.Model)
assert_type(estimator, fastkm.KMeans)
assert_type(estimator.model_, fastkm.Model)
assert_type(estimator.cluster_centers_, np.ndarray)
assert_type(fastkm.choose_k(X).best, int)
assert_type(fastkm.k_means(X, 3)[2], float)
assert_type(fastkm.k_means(X, 3, return_n_iter=True)[3], int)
fastkm.kmeans(X, np.int64(3), init=model, feature_weights={"a": 2}, random_state=np.random.default_rng())
fastkm.KMeans(2, init=[[0, 0], [1, 1]], feature_weights=np.ones(2)).set_params(tol=0).fit(X).labels_.max()
fastkm.KMeans(2, init=lambda X, k, random_state: X[:k], feature_weights=(1, 2))
"""


def test_the_types_list_the_values_and_options_that_exist():
    tables = {
        hints.Algorithm: ALGORITHMS,
        hints.Dispersion: DISPERSIONS,
        hints.EffortName: EFFORTS,
        hints.Metric: METRICS,
        hints.Missing: MISSING,
        hints.Scale: set(SCALES) - {None},
        hints.Seeding: METHODS,
    }
    for literal, values in tables.items():
        assert set(get_args(literal)) == set(values)
    assert hints.FitOptions.__optional_keys__ == Options.__dataclass_fields__.keys()
    reading = hints.TableOptions.__optional_keys__ - hints.SearchOptions.__optional_keys__
    assert reading == ReadOptions.__dataclass_fields__.keys()


@pytest.mark.slow
def test_mypy_rejects_each_misspelling_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    programs = {"wrong": PREAMBLE + WRONG, "right": PREAMBLE + RIGHT}
    programs |= {f"page_{page.stem.replace('-', '_')}": "\n".join(examples(page.read_text("utf-8"))) for page in PAGES}
    for name, program in programs.items():
        (tmp_path / f"{name}.py").write_text(program, encoding="utf-8")
    # The manual is a script: it has functions without types, and uses a name again for another thing.
    options = "--allow-untyped-defs", "--allow-redefinition", "--follow-imports=silent"
    command = [sys.executable, "-m", "mypy", *options, *tmp_path.glob("*.py")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)

    errors = re.findall(r"(\w+)\.py:(\d+): error: (.*)", done.stdout)
    assert errors, done.stdout + done.stderr
    rejected = {programs[name].splitlines()[int(number) - 1]: error for name, number, error in errors}
    assert "\n".join(f"{line}: {error}" for line, error in rejected.items() if line not in WRONG.splitlines()) == ""
    assert [line for line in WRONG.splitlines() if line not in rejected] == []
