"""Next month's rows: drift, and refits under the earlier numbers."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkm
from fastkm import cluster_table

COLUMNS = ["age", "spend", "visits"]


def customers(n, seed, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=shares)
    columns = {
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(np.array([25, 45, 70])[kind], 6).round()),
        "spend": rng.lognormal(np.array([4, 7, 5.5])[kind], 0.5),
        "visits": rng.poisson(np.array([0.2, 6, 2])[kind]),
        "plan": np.where((kind == 1) ^ (rng.random(n) < 0.1), "pro", "basic"),
        "shop": rng.integers(150, size=n).astype(str),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def noise(n, seed):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(n, 60)))


KINDS = {
    "plain": (customers, {"columns": COLUMNS}),
    "prepared": (customers, {"columns": COLUMNS, "log": ["spend"], "categorical": ["plan"]}),
    "sparse": (customers, {"columns": COLUMNS, "categorical": ["shop"]}),
    "trimmed": (customers, {"columns": COLUMNS, "trim": 0.05}),
    "balanced": (customers, {"columns": COLUMNS, "balance": True}),
    "wide": (noise, {}),
    "cosine": (noise, {"metric": "cosine"}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [40, 1500])
def test_a_second_sample_shows_no_drift(kind, n):
    draw, options = KINDS[kind]
    for seed in range(2):
        found = cluster_table(draw(n, seed), 5, **options)
        for m in 1, 25, 5000:
            assert found.drift(draw(m, 100 + seed)) == []
        assert found.drift(draw(n, seed)) == []


@pytest.mark.parametrize("kind", ["plain", "prepared", "sparse", "trimmed", "balanced"])
@pytest.mark.parametrize(("m", "factor"), [(10, 1000), (10, 0.001), (2000, 2.2)])
def test_a_column_in_other_units_is_named(kind, m, factor):
    found = cluster_table(customers(600, 0), 3, **KINDS[kind][1])
    drift = found.drift(customers(m, 1).with_columns(pl.col("spend") * factor))
    assert drift[0].kind == "column" and {name for one in drift for name in one.columns} == {"spend"}


def test_other_changes_are_found_after_saving(tmp_path):
    found = cluster_table(customers(1000, 0), 3, **KINDS["prepared"][1])
    found.save(tmp_path / "m")
    new = customers(500, 1)
    for model in fastkm.load(tmp_path / "m"), pickle.loads(pickle.dumps(found)):
        shifted = customers(500, 1, (0.2, 0.3, 0.5))
        assert model.drift(shifted) == found.drift(shifted) and sorted(model.drift(shifted)[-1].clusters) == [0, 2]
        assert "'plan' is 'basic' in 0.0%" in model.drift(new.with_columns(plan=pl.lit("trial")))[0].message
        assert "'age' is missing in 100.0%" in model.drift(new.with_columns(age=pl.lit(None, pl.Float64)))[0].message


def test_a_broken_relation_shows_in_the_distances():
    x = np.random.default_rng(0).normal(size=(3, 500))
    found = cluster_table(pl.DataFrame({"a": x[0], "b": x[0] + x[1] / 10}), 4)
    drift = found.drift(pl.DataFrame({"a": x[1], "b": x[2]}))
    assert (drift[0].kind, drift[0].columns) == ("distances", [])


@pytest.mark.parametrize("kind", ["plain", "prepared", "sparse", "trimmed", "balanced"])
def test_a_refit_keeps_the_numbers_and_the_distance(kind):
    options = KINDS[kind][1]
    earlier, new = cluster_table(customers(1500, 0), 3, **options, names=["a", "b", "c"]), customers(1500, 1)
    again = {name: options[name] for name in ("trim", "balance") if name in options}
    refit = cluster_table(new.select(new.columns[::-1]), init=earlier, **again)
    stayed = refit.migration[refit.migration[:, 0] == refit.migration[:, 1], 2].sum()
    assert stayed == np.sum(refit.labels == earlier.predict(new)) >= 0.95 * 1500
    assert (refit.names, refit.preparation) == (earlier.names, earlier.preparation)
    assert_array_equal(refit.space.divisors, earlier.space.divisors)
    assert refit.inertia == pytest.approx(np.nansum(refit.distances**2))
    assert not np.array_equal(refit.centers, earlier.centers)


def test_a_refit_keeps_its_prices_at_any_magnitude():
    x = np.random.default_rng(0).exponential(1e-170, (2, 90))
    earlier, new = cluster_table(pl.DataFrame({"x": x[0]}), 3, scale="none"), pl.DataFrame({"x": 8 * x[1]})
    refit = cluster_table(new, init=earlier, balance=True)
    assert refit.space.exponent == earlier.space.exponent and np.mean(refit.predict(new) == refit.labels) > 0.95


def test_a_refit_is_not_renumbered_by_size():
    earlier = cluster_table(customers(900, 0), 3, **KINDS["prepared"][1])
    refit = cluster_table(customers(900, 1, (0.15, 0.3, 0.55)), init=earlier, effort="best")
    assert refit.cluster_sizes.argmax() == 2 and any("shares have shifted" in note for note in refit.notes)
    assert_allclose(refit.centers[:, 0], earlier.centers[:, 0], atol=4)


def test_equal_rows_are_split_and_profiled_as_assigned():
    table = pl.DataFrame({"x": [0.0] * 9 + [5.0] * 3, "kind": ["a", "b"] * 6})
    found = cluster_table(table, 4, balance=True)
    assert np.bincount(found.labels).tolist() == list(found.profile().row(0)[4:]) == [3] * 4
    assert_allclose(found.centers[found.labels, 0], table["x"])


def test_descriptions_and_the_notebook_view(tmp_path):
    size, group = np.tile([0.0, 0.1], 30) + np.repeat([1, 1, 9], 20), np.repeat([0.0, 4, 2], 20)
    table = pl.DataFrame({"<i>size": size, "twin": 2 * size, "depth": group})
    found = cluster_table(table, 3, names={2: "$<b>$"})
    assert found.descriptions[2].split(";")[0] in ("high <i>size (9.05 vs 3.72)", "high twin (18.1 vs 7.43)")
    assert not any("size" in text and "twin" in text for text in (one.split(";")[0] for one in found.descriptions))
    assert {text.split(": ")[1] for text in found.descriptions[:2]} == {"lower depth (0 vs 4)", "higher depth (4 vs 0)"}
    page = found._repr_html_()
    assert "Profile" in page and "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    found.save(tmp_path / "m")
    assert fastkm.load(tmp_path / "m")._repr_html_() is None
