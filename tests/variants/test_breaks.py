import io
import pickle

import numpy as np
import pandas as pd
import pytest

import fastkm
from fastkm.models.file import read_fields, write_fields

VALUES = [12, 1, 40, 3, 10, 2]


def test_a_small_case_by_hand():
    result = fastkm.breaks(VALUES, 3)
    assert result.edges.tolist() == [1, 6.5, 25.5, 40]
    assert result.centers.tolist() == [2, 11, 40]
    assert result.labels.tolist() == [1, 0, 2, 0, 1, 0]
    assert result.sizes.tolist() == [3, 2, 1]
    assert result.inertia == 4
    assert result.predict([-5, 6.5, 6.6, 1000]).tolist() == [0, 0, 1, 2]


def test_midwest_gives_its_reference(shared_data):
    density = pd.read_csv(shared_data / "tables" / "midwest.csv")["popdensity"]
    assert fastkm.breaks(density, 5).inertia == pytest.approx(1_237_994_805, abs=1)


def test_weights_count_as_repeats():
    rng = np.random.default_rng(0)
    x, weights = rng.lognormal(size=300), rng.integers(0, 4, 300)
    weighted, repeated = fastkm.breaks(x, 6, sample_weight=weights), fastkm.breaks(np.repeat(x, weights), 6)
    np.testing.assert_allclose(weighted.centers, repeated.centers, rtol=1e-13)
    assert weighted.inertia == pytest.approx(repeated.inertia)
    np.testing.assert_array_equal(weighted.labels, np.searchsorted(weighted.edges[1:-1], x))


def test_an_offset_changes_no_label():
    x = np.random.default_rng(1).integers(0, 100_000, 5000) / 1024
    np.testing.assert_array_equal(fastkm.breaks(x + 1e9, 9).labels, fastkm.breaks(x, 9).labels)


def test_fewer_distinct_values_than_classes():
    with pytest.warns(UserWarning, match="distinct clusters"):
        result = fastkm.breaks([5, 1, 5, 1, 5], 4)
    assert (result.sizes.tolist(), result.edges.tolist(), result.inertia) == ([2, 3, 0, 0], [1, 3, 5, 5, 5], 0)


def test_k_can_be_chosen():
    x = np.random.default_rng(2).normal(size=(3, 200)) + [[0], [30], [70]]
    assert fastkm.breaks(x.ravel(), "auto").sizes.tolist() == [200] * 3


def test_saving_and_pickling(tmp_path):
    result = fastkm.breaks(VALUES, 3)
    result.save(tmp_path / "breaks.fastkm")
    loaded, unpickled = fastkm.load(tmp_path / "breaks.fastkm"), pickle.loads(pickle.dumps(result))
    for copy in loaded, unpickled:
        assert (repr(copy), copy.sizes.tolist()) == (repr(result), [3, 2, 1])
        np.testing.assert_array_equal(copy.predict(VALUES), result.labels)
    assert loaded.labels is None
    np.testing.assert_array_equal(unpickled.labels, result.labels)


@pytest.mark.parametrize("change", [{"value_range": [1]}, {"variant": "other"}, {"variant": "many"}])
def test_a_damaged_file_is_refused(change, tmp_path):
    fastkm.breaks(VALUES, 3).save(tmp_path / "breaks.fastkm")
    write_fields(file := io.BytesIO(), read_fields(tmp_path / "breaks.fastkm") | change)
    with pytest.raises(ValueError, match="damaged"):
        fastkm.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    ("x", "k", "message"),
    [
        ([1, np.nan, 3], 2, "NaN at row 1"),
        ([[1, 2], [3, 4]], 2, "one column"),
        ([], 2, "0 sample"),
        (["1", "a"], 1, "'a'"),
        ([1, 2], 3, "n_samples=2"),
        ([1, 2], 0, "Expected k"),
        ([1, 2], "many", "Expected k"),
    ],
)
def test_bad_input_is_named(x, k, message):
    with pytest.raises(ValueError, match=message):
        fastkm.breaks(x, k)
