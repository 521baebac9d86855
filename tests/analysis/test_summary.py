import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

from fastkm import KMeans, kmeans, summarize
from fastkm.core.display import format_table
from tests.reference import squared_distances

X = load_iris().data


def test_figures_equal_naive_ones():
    weights = np.random.default_rng(0).integers(3, size=150)
    model = kmeans(X, 3, sample_weight=weights, feature_weights=[1, 2, 3, 0], tol=0, random_state=0)
    summary = summarize(model, X, sample_weight=weights)
    distances, repeated = squared_distances(X, model.centers, model.feature_weights), X.repeat(weights, axis=0)
    contrasts = (model.centers - repeated.mean(axis=0)) / repeated.std(axis=0)
    np.testing.assert_allclose(summary.contrasts, contrasts)
    for c in range(3):
        members = np.flatnonzero((model.labels == c) & (weights > 0))
        assert summary.sizes[c] == (model.labels == c).sum()
        assert summary.shares[c] == pytest.approx(weights[members].sum() / weights.sum())
        assert summary.rss[c] == pytest.approx(distances[members, c] @ weights[members])
        assert list(summary.typical_rows[c]) == list(members[np.argsort(distances[members, c], kind="stable")[:3]])
        assert summary.distinctive[c][0][0] == f"x{np.abs(contrasts[c]).argmax()}"


@pytest.mark.filterwarnings("error")
def test_new_rows_may_leave_clusters_empty_and_columns_constant():
    frame = load_iris(as_frame=True).data
    fitted = KMeans(3, random_state=0).fit(frame)
    summary = summarize(fitted, frame[:2])
    assert sorted(summary.sizes) == sorted(map(len, summary.typical_rows)) == [0, 0, 2]
    assert np.isfinite(summary.contrasts).all()
    assert "petal width (cm)" in str(summary)


@pytest.mark.parametrize("store", [sparse.csr_array, lambda rows: da.from_array(rows, chunks=(40, 4))])
def test_storage_does_not_matter(store):
    model = kmeans(X, 3, random_state=0)
    assert str(summarize(model, store(X))) == str(summarize(model, X))


def test_tables_line_up_and_stay_text():
    assert format_table(["长度", "b"], [[1, "\x1b[2J\n"]], left=[1]) == "长度  b\n   1  \\x1b[2J\\n"


def test_bad_requests_are_refused():
    model = kmeans(X, 2)
    with pytest.raises(ValueError, match="fitted"):
        summarize(KMeans(), X)
    with pytest.raises(ValueError, match="4 feature_names"):
        summarize(model, X, feature_names=["a"])
    with pytest.raises(ValueError, match="has 2 features"):
        summarize(model, X[:, :2])
