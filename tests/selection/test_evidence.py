"""The shortlist and the evidence on data without plain clusters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from fastkm import choose_k
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.selection import choose

from .test_choose_k import blobs

# Model-judged, from the known classes or from how textbooks use the table.
ACCEPTED = {
    "iris": {2, 3},
    "wine": {3},
    "breast_cancer": {2},
    "small/seeds": {3},
    "tables/faithful": {2},
    "tables/ruspini": {4},
    "tables/xclara": {3},
    "tables/olive": set(range(3, 10)),
    "tables/penguins": {2, 3},
    "tables/USArrests": {2, 4},
    "football": {2, 3, 4},
}
TOO_FEW_ROWS = {"tables/USArrests", "football"}
NOISE = {
    "half stars": lambda rng, shape: rng.integers(1, 11, shape) / 2,
    "coin flips": lambda rng, shape: rng.integers(2, size=shape),
    "rare events": lambda rng, shape: rng.random(shape) < 0.15,
    "polarised ratings": lambda rng, shape: rng.choice(5, shape, p=[0.35, 0.1, 0.05, 0.1, 0.4]),
    "lognormal": lambda rng, shape: rng.lognormal(0, 1.5, shape),
}


@pytest.mark.parametrize("seeds", [[0], pytest.param([1, 2, 3, 4], marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ACCEPTED)
def test_public_tables(request, name, seeds):
    if "/" in name:
        table = pd.read_csv(request.getfixturevalue("shared_data") / f"{name}.csv")
        X = table.select_dtypes("number").drop(columns="year", errors="ignore").dropna()
    elif name == "football":
        X = pd.read_csv(Path(__file__).parents[2] / "examples" / "football.csv", index_col=0)
    else:
        X = getattr(datasets, f"load_{name}")().data
    for seed in seeds:
        choice = choose_k(X, scale="standard", random_state=seed)
        assert ACCEPTED[name] & set(choice.candidates[: 3 if name in TOO_FEW_ROWS else 1])


@pytest.mark.parametrize("seed", range(5))
def test_five_groups_of_two_hundred_rows(seed):
    sizes, means = [81, 39, 35, 23, 22], [(55, 50), (87, 82), (88, 17), (26, 21), (26, 79)]
    deviations = [(9, 6), (16, 9), (16, 10), (8, 13), (8, 10)]
    X = np.random.default_rng(seed).normal(np.repeat(means, sizes, axis=0), np.repeat(deviations, sizes, axis=0))
    assert choose_k(X, scale="standard", random_state=seed).best == 5


@pytest.mark.parametrize("shape", [(300, 1), (1000, 2), (600, 4)])
@pytest.mark.parametrize("kind", NOISE)
def test_discrete_or_skewed_noise_is_never_strong(kind, shape):
    X = NOISE[kind](np.random.default_rng(0), shape).astype(float)
    assert choose_k(X, range(1, 18), scale="standard", random_state=0).evidence != "strong"


def test_groups_in_discrete_answers_are_strong():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 20)) < rng.choice([0.15, 0.85], (4, 20))[rng.integers(4, size=1000)]
    choice = choose_k(X.astype(float), range(1, 9), random_state=0)
    assert (choice.best, choice.evidence) == (4, "strong")


def test_nearly_constant_columns_hide_no_groups():
    X = np.c_[blobs(1000, 8, 4), np.arange(1000)[:, None] % 250 == np.arange(2)]
    assert choose_k(X, range(1, 10), scale="standard", random_state=0).evidence != "none"


def test_skewed_amounts_give_one_small_k_and_show_the_doubt():
    rng = np.random.default_rng(0)
    X = np.exp(0.7 * rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 4)))
    first, *others = (choose_k(X, range(1, 16), scale="standard", random_state=seed) for seed in range(3))
    assert {choice.best for choice in others} == {first.best} <= {2, 3, 4}
    assert (first.evidence, first.is_clear, len(first.candidates)) == ("weak", False, 3)
    assert "evidence is weak" in str(first) and "best" not in str(first).lower()


@pytest.mark.parametrize("n_outliers", [1, 5])
def test_a_few_outliers_are_no_evidence(n_outliers):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(800, 3)), 100 * rng.normal(size=(n_outliers, 3))]
    choice = choose_k(X, range(1, 12), random_state=0)
    assert choice.evidence == "none"
    assert np.sort(choice.model(choice.candidates[1]).cluster_sizes)[-2] > 100


def test_a_small_remote_group_is_evidence():
    rng = np.random.default_rng(0)
    choice = choose_k(np.r_[rng.normal(size=(3000, 2)), rng.normal(size=(50, 2)) + 20], range(1, 8), random_state=0)
    assert (choice.best, choice.evidence) == (2, "strong")


@pytest.mark.parametrize(("n_rows", "min_k"), [(300, 3), (300, 5), (300, 30), (20, 12), (20, 20)])
def test_an_open_range_can_start_above_one(n_rows, min_k):
    choice = choose(Problem(blobs(n_rows, 2, 3), None, Options(random_state=0)), min_k=min_k)
    in_range = [k for k in choice.candidates if k > 1]
    assert choice.table.k[0] == min_k <= min(in_range)
    assert (choice.evidence == "strong") == (min_k == 3)
