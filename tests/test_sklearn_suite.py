"""scikit-learn's own k-means tests, as they ship in its wheel, run against fastkm."""

import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_tests_pass_but_for_the_listed_differences():
    plugins = ["-p", "tests.sklearn_suite", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "-q", *plugins, "--pyargs", "sklearn.cluster.tests.test_k_means"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed.* xfailed", done.stdout)[1]) > 100
