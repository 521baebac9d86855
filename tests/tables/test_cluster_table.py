import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastkm
from fastkm import cluster_table
from fastkm.cli import main
from tests import memory, reference

N = 240
GROUPS = np.repeat([0, 1, 2], [120, 80, 40])


def customers(gaps=False):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "customer_id": np.arange(N),
            "age": rng.normal(np.array([25, 45, 70])[GROUPS], 3),
            "spend": rng.lognormal(np.array([3, 6, 9])[GROUPS], 0.3),
            "plan": np.where(rng.random(N) < 0.9, np.array(["basic", "plus", "pro"])[GROUPS], "trial"),
            "city": rng.choice(["Oslo", "Rome"], N),
        }
    )
    if gaps:
        table.loc[::7, "age"] = table.loc[::11, "spend"] = table.loc[::5, "plan"] = None
    return table


def explicit(table, categorical, has_gaps=True):
    """Standardised numbers, and for each column of categories indicators of total variance 1."""
    numbers = table[["age", "spend"]]
    parts = [(numbers - numbers.mean()) / numbers.std(ddof=0)]
    for name in categorical:
        indicators = pd.get_dummies(table[name], dtype=float).where(table[name].notna() | (not has_gaps))
        parts.append(indicators / np.sqrt(indicators.var(ddof=0).sum()))
    return pd.concat(parts, axis=1).to_numpy()


def assert_is_kmeans_of(found, X):
    """Each row is at the nearest mean of the clusters, over the cells that it has."""
    means = np.array([np.nanmean(X[found.labels == c], axis=0) for c in range(found.n_clusters)])
    distances = np.sqrt(np.nansum((X[:, None] - means) ** 2, axis=2))
    usable = ~np.isnan(X).all(axis=1)
    assert_array_equal(found.labels, np.where(usable, distances.argmin(axis=1), -1))
    assert_allclose(found.distances, np.where(usable, distances.min(axis=1), np.nan), atol=1e-9)
    assert found.inertia == pytest.approx(np.nansum(found.distances**2))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("categorical", [[], ["plan", "city"]])
def test_the_result_is_kmeans_on_the_explicit_encoding(gaps, categorical):
    table = customers(gaps)
    found = cluster_table(table, 3, categorical=categorical, tol=0)
    assert found.features == ["age", "spend", *categorical]
    assert_is_kmeans_of(found, explicit(table, categorical))
    assert (np.diff(found.cluster_sizes) <= 0).all() and table.equals(customers(gaps))


@pytest.mark.parametrize("gaps", [False, True])
def test_many_categories_stay_sparse(gaps):
    table = customers(gaps).assign(shop=[f"s{i // 2}" for i in range(N)])
    found = cluster_table(table, 3, categorical="auto", tol=0)
    filled = table.fillna(table[["age", "spend"]].mean())
    assert_is_kmeans_of(found, explicit(filled, ["plan", "city", "shop"], has_gaps=False))
    assert_allclose(found.centers[:, :2], filled.groupby(found.labels)[["age", "spend"]].mean())
    assert any("count as their column's mean" in note for note in found.notes) == gaps
    assert_array_equal(pickle.loads(pickle.dumps(found)).predict(table), found.labels)
    wide = pl.DataFrame({"x": np.arange(20_000) % 3, "shop": np.arange(20_000) % 5000})
    assert memory.peak_bytes(lambda: cluster_table(wide, 3, categorical=["shop"])) < 20_000 * 5000 / 5


def test_every_kind_of_table_and_the_command_agree(tmp_path):
    table, options = customers(True), {"categorical": "auto", "log": ["spend"]}
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    table.to_excel(tmp_path / "t.xlsx", index=False)
    found = cluster_table(table, 4, **options)
    frames = pl.from_pandas(table), pl.from_pandas(table).lazy(), pa.table(table), table.astype({"plan": "category"})
    for other in (*frames, table.convert_dtypes(), *tmp_path.iterdir()):
        assert_array_equal(cluster_table(other, 4, **options).labels, found.labels)
        assert_array_equal(found.predict(other), found.labels)
    arguments = f"cluster {tmp_path}/t.csv -k 4 --categorical auto --log spend -o {tmp_path}/o.csv --model {tmp_path}/m"
    assert main(arguments.split()) == 0
    assert_array_equal(pl.read_csv(tmp_path / "o.csv")["cluster"], found.labels)
    assert_array_equal(fastkm.load(tmp_path / "m").predict(table), found.labels)


def test_predict_copes_with_order_gaps_and_unseen_categories():
    found = cluster_table(customers(), 3, categorical=["plan"], log=["spend"])
    new = pl.DataFrame(
        {"Plan": ["gold", " pro", None, "gold"], "spend": [20, None, None, None], "age": [25, None, None, None]}
    )
    assert found.predict(new).tolist() == [0, 2, -1, -1]
    with pytest.raises(ValueError, match="no column 'age'"):
        found.predict(new.drop("age"))
    with pytest.raises(ValueError, match="row 1, column 'age': the cell is empty"):
        cluster_table(customers(), 3, missing="error").predict(new)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_logarithms_allow_zeros_and_negative_values_in_any_unit(unit):
    x = np.array([-3000, -2000, -1000, 0, 1, 2, 1000, 2000, 9000]) * unit
    found = cluster_table(pl.DataFrame({"x": x}), 3, log="x")
    assert found.labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert found.centers[2, 0] / unit == pytest.approx(np.cbrt(1001 * 2001 * 9001) - 1, rel=1e-3)


def test_row_weights_count_as_repeats():
    table = customers().assign(n=np.arange(N) % 3 + 1)
    weighted = cluster_table(table, 3, row_weight="n", categorical=["plan"], log=["spend"])
    repeated = cluster_table(table.loc[table.index.repeat(table.n)], 3, ignore="n", categorical=["plan"], log=["spend"])
    assert_allclose(weighted.centers, repeated.centers, atol=1e-12)
    assert_allclose(weighted.profile().iloc[1:, 3:], repeated.profile().iloc[1:, 3:])


def test_coordinates_give_the_nearest_centre_on_the_sphere():
    rng = np.random.default_rng(0)
    places = pd.DataFrame(
        {"lon": (rng.normal(180, 20, N) + 180) % 360 - 180, "lat": rng.uniform(-80, 80, N), "pop": 1.5}
    )
    places.loc[3, "lat"] = None
    found = cluster_table(places, 5, coordinates=("lat", "lon"))
    (lat, lon), (center_lat, center_lon) = (
        np.radians(places[["lat", "lon"]].to_numpy().T[..., None]),
        np.radians(found.centers.T),
    )
    haversines = (
        np.sin((lat - center_lat) / 2) ** 2 + np.cos(lat) * np.cos(center_lat) * np.sin((lon - center_lon) / 2) ** 2
    )
    assert_array_equal(found.labels, np.where(places.lat.isna(), -1, haversines.argmin(axis=1)))
    assert_allclose(found.distances, 2 * 6371 * np.arcsin(np.sqrt(haversines.min(axis=1))), rtol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_only_vector_column_is_the_features(metric):
    V = (np.eye(3)[GROUPS] + np.random.default_rng(0).normal(0, 0.1, (N, 3))).astype(np.float32)
    table = pl.DataFrame({"emb": V, "rank": np.arange(N) / 2})
    found = cluster_table(table, 3, metric=metric)
    assert (found.features, found.centers.dtype, found.space.divisors) == (["emb"], np.float32, None)
    assert np.shares_memory(found.fitted().rows.X, table["emb"].to_numpy())
    assert_array_equal(found.labels, GROUPS)
    assert found.predict(pd.DataFrame({"emb": [None, V[-1]]})).tolist() == [-1, 2]
    with pytest.raises(ValueError, match="row 1, column 'emb': expected a list of 3 finite numbers"):
        found.predict(pl.DataFrame({"emb": [[1.0, 2, 3], [1.0]]}))
    with pytest.raises(ValueError, match="vectors in 'emb', 'other'; choose one"):
        cluster_table(table.with_columns(other="emb"), 3)


@pytest.mark.parametrize(
    ("table", "options", "is_scaled"),
    [
        (pd.DataFrame(np.eye(4)), {}, True),
        (pd.DataFrame(np.eye(4)), {"feature_weights": {0: 2}}, True),
        (pd.DataFrame(np.eye(4)), {"scale": "none"}, False),
        (pd.DataFrame(np.eye(4)), {"feature_weights": "std"}, False),
        (pd.DataFrame(np.eye(4)), {"metric": "cosine"}, False),
        (pd.DataFrame(np.eye(101)), {}, False),
        (np.eye(4), {}, False),
    ],
)
def test_what_is_standardised_by_default(table, options, is_scaled):
    assert (cluster_table(table, 2, **options).space.divisors is not None) == is_scaled


def test_the_profile_is_in_original_units():
    table = customers(True).assign(tenure=np.arange(N) % 9)
    found = cluster_table(table, 3, ignore=["tenure"], log=["spend"], categorical=["city"])
    found.names = {0: "young"}
    profile, groups = found.profile().set_index(["column", "figure"]), table.groupby(found.labels)
    assert list(profile) == ["is_feature", "overall", "young", "cluster 1", "cluster 2"]
    for name, is_feature in ("spend", True), ("tenure", False):
        assert profile.loc[name, "mean"].tolist() == pytest.approx(
            [is_feature, table[name].mean(), *groups[name].mean()]
        )
    shares = pd.crosstab(table.plan, found.labels, normalize="columns")
    assert_allclose(profile.loc[("plan", "share of trial"), found.names].tolist(), shares.loc["trial"])
    assert profile.loc[("plan", "share missing"), "overall"] == pytest.approx(0.2)
    assert "customer_id" not in profile.index and isinstance(found.profile(pa.table(table)), pl.DataFrame)


def test_saving_keeps_the_preparation_and_the_names(tmp_path):
    table = customers(True)
    found = cluster_table(table, 3, categorical=["plan"], log=["spend"])
    found.names = ["<b>", "middle", "old"]
    found.save(tmp_path / "m")
    found.report(tmp_path / "r.html")
    assert "&lt;b&gt;" in (tmp_path / "r.html").read_text(encoding="utf-8")
    loaded, unpickled = fastkm.load(tmp_path / "m"), pickle.loads(pickle.dumps(found))
    for other in loaded, unpickled:
        assert other.names == found.names and other.profile(table).equals(found.profile())
        assert_array_equal(other.centers, found.centers)
    assert loaded.labels is None and reference.partition(unpickled.labels) == reference.partition(found.labels)
    with pytest.raises(ValueError, match="keeps no rows"):
        loaded.profile()


@pytest.mark.parametrize(("options", "version"), [({}, 1), ({"log": ["age"]}, 2), ({"categorical": "auto"}, 2)])
def test_only_what_an_older_reader_would_misread_has_version_2(tmp_path, options, version):
    cluster_table(customers(), 3, **options).save(tmp_path / "m")
    assert json.loads(zipfile.ZipFile(tmp_path / "m").read("model.json"))["version"] == version


def test_a_preparation_that_does_not_fit_the_centres_is_not_saved(tmp_path):
    found = cluster_table(customers(), 3, categorical=["city"])
    found.preparation.categories["city"].append("Bern")
    with pytest.raises(ValueError, match="the preparation should be of 4 features"):
        found.save(tmp_path / "m")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["age", "plan"]}, "row 0, column 'plan': .* see categorical="),
        ({"log": ["age"], "ignore": ["age"]}, "log=... names 'age', which is not a feature: ignored"),
        ({"log": ["age"], "categorical": ["age"]}, "both log=... and categorical="),
        ({"vectors": "age", "columns": ["age"]}, "vectors=.* cannot be combined with columns="),
        ({"categorical": "auto", "metric": "cosine"}, "categorical=... cannot be combined with metric="),
        ({"coordinates": ["age"]}, "two columns"),
        ({"scale": "big"}, "scale"),
        ({"missing": "fill"}, "missing"),
        ({"colour": 1}, "an option"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        cluster_table(customers(), 3, **options)


def test_trimmed_rows_are_in_no_cluster():
    found = cluster_table(customers(), 3, trim=0.05)
    assert np.count_nonzero(found.labels < 0) == 12 == N - found.cluster_sizes.sum()
    assert_array_equal(found.predict(customers()), found.labels)


@pytest.mark.parametrize(("scale", "variance"), [("none", 1), ("robust", 1), ("minmax", 1 / 12)])
def test_a_column_of_categories_counts_alike_under_any_scale(scale, variance):
    found = cluster_table(customers(), 1, columns=["plan"], categorical="auto", scale=scale)
    assert found.inertia / N == pytest.approx(variance)
