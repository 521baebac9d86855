"""Pickles and model files that earlier code wrote are users' data, and stay readable."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkm import load
from tests.fixtures.stored import FRAME, X, observe

from .test_pickling import names_in

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = {
    f"{path.parent.name}/{name}": seen
    for path in sorted(FIXTURES.glob("*/expected.json"))
    for name, seen in json.loads(path.read_text()).items()
}
# Release 0.1.0 reported stale figures for these, so what it saw is not all right.
EDITED = "0.1.0/kmeans-reordered.pickle", "0.1.0/kmeans-cut.pickle"


def read(name):
    return load(FIXTURES / name) if name.endswith(".fastkm") else pickle.loads((FIXTURES / name).read_bytes())


def assert_as_expected(seen, expected):
    assert seen.keys() == expected.keys()
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            assert_allclose(seen[name], value, rtol=1e-6, atol=1e-7, err_msg=name)
        else:
            assert seen[name] == value, name


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in EDITED])
def test_it_loads_whole_and_goes_on(name):
    assert_as_expected(observe(read(name)), EXPECTED[name])
    assert_as_expected(observe(pickle.loads(pickle.dumps(read(name)))), EXPECTED[name])


@pytest.mark.parametrize(("name", "kept"), list(zip(EDITED, ([2, 1, 0], [0, 1]), strict=True)))
def test_centres_that_were_set_before_pickling_are_followed(name, kept):
    loaded, edited_now = read(name), read("0.1.0/kmeans-without-labels.pickle")
    assert loaded.predict(FRAME[::7]).tolist() == EXPECTED[name]["predict"]
    edited_now.cluster_centers_, edited_now.labels_ = edited_now.cluster_centers_[kept], None
    assert_as_expected(observe(loaded), observe(edited_now))


@pytest.mark.parametrize("folder", ["0.1.0", "pickle-v1"])
def test_a_stream_keeps_the_digits_that_its_float32_centres_lack(folder):
    from_pickle, from_file = read(f"{folder}/kmeans-stream.pickle"), read(f"{folder}/kmeans-stream.fastkm")
    shifts = [stream.partial_fit(stream.cluster_centers_).history_[0].shift for stream in (from_pickle, from_file)]
    assert shifts[0] > shifts[1] == 0


def test_a_dask_fit_of_the_first_release():
    """Its graph is that of Dask 2026.11."""
    pytest.importorskip("dask", minversion="2026.11")
    loaded = read("0.1.0/dask-fit.pkl")
    assert_array_equal(loaded.labels_.compute(), loaded.predict(X))
    assert loaded.cluster_sizes_.tolist() == [20, 20, 20]
    assert not any("dask" in name for name in names_in(pickle.dumps(loaded)))
    assert loaded.partial_fit(X).cluster_sizes_.tolist() == [20, 20, 20]
    assert_names_are_documented([FIXTURES / "0.1.0/dask-fit.pkl"])


def assert_names_are_documented(paths):
    page = (FIXTURES.parents[1] / "docs" / "model-format.md").read_text(encoding="utf-8")
    names = {name for path in paths for name in names_in(path.read_bytes()) if name.startswith("fastkm")}
    assert names and [name for name in names if f"`{name}`" not in page] == []


def test_the_manual_lists_the_names_that_must_stay_importable():
    assert_names_are_documented(FIXTURES.glob("*/*.pickle"))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("0.1.0/*.pickle")), ids=lambda path: path.stem)
def test_no_record_of_the_migration_outlives_it(path):
    loaded = pickle.loads(path.read_bytes())
    assert not any("migration" in name for name in names_in(pickle.dumps(loaded)))
    model = getattr(loaded, "model_", getattr(loaded, "model", loaded))
    for part in getattr(model, "space", None), *getattr(model, "history", ()):
        assert "migration" not in type(part).__module__
