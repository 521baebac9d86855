"""scikit-learn's own k-means tests, as they ship in its wheel, run against fastkm."""

import re
import subprocess
import sys
from pathlib import Path

UPSTREAM = """
import pytest
from sklearn.cluster import KMeans, _kmeans

@pytest.fixture
def model():
    return KMeans(2).fit([[0.0], [1.0]])

def test_private_attribute(model):
    assert model._new_secret == 1

def test_private_patch(monkeypatch):
    calls = []
    monkeypatch.setattr(_kmeans, "lloyd_iter_chunked_dense", calls.append)
    assert calls

def test_public_attribute(model):
    assert model.new_result_ == 1

def test_public_value_before_a_private_one(model):
    assert model.inertia_ == 5
    assert model._new_secret == 1

def test_private_attribute_that_fastkm_itself_misses():
    model = KMeans(2, callback=lambda _: model._new_secret)
    model.fit([[0.0], [1.0], [3.0]])
"""


def run_suite(*arguments):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.estimators.sklearn_suite",
        "-p",
        "no:cacheprovider",
        *arguments,
    ]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)


def test_scikit_learns_tests_pass_but_for_the_listed_differences():
    done = run_suite("-q", "--pyargs", "sklearn.cluster.tests.test_k_means")
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed.* xfailed", done.stdout)[1]) > 100


def test_new_tests_are_excused_only_for_private_names(tmp_path):
    (tmp_path / "test_upstream.py").write_text(UPSTREAM)
    done = run_suite("-v", tmp_path / "test_upstream.py")
    assert dict(re.findall(r"::test_(\w+) ([A-Z]+)", done.stdout)) == {
        "private_attribute": "XFAIL",
        "private_patch": "SKIPPED",
        "public_attribute": "FAILED",
        "public_value_before_a_private_one": "FAILED",
        "private_attribute_that_fastkm_itself_misses": "FAILED",
    }
