import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from fastkm import KMeans, MiniBatchKMeans, Model, kmeans, load
from fastkm.models.file import read_fields, write_fields
from fastkm.text.documents import cluster_documents
from tests.embedding.process import run

FIXTURES = Path(__file__).parents[1] / "fixtures"
X = np.random.default_rng(0).random((200, 3)) * [1, 10, 100]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastkm"


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {}),
        (X.astype("f4"), {"scale": "standard", "feature_weights": "mad"}),
        (X, {"metric": "cosine", "feature_weights": [0, 1, 2]}),
        (X * 1e160, {}),
        (X * 1e-170, {"scale": "minmax"}),
    ],
)
def test_a_model_comes_back_exactly(path, rows, options):
    model = kmeans(rows, 4, random_state=0, **options)
    model.save(path)
    loaded = load(path)
    assert type(loaded) is Model and loaded.labels is None
    assert_array_equal(loaded.cluster_centers_, model.centers, strict=True)
    assert_array_equal(loaded.predict(rows), model.labels)
    assert_array_equal(loaded.transform(rows), model.transform(rows), strict=True)
    assert (loaded.score(rows), loaded.inertia_, loaded.history) == (model.score(rows), model.inertia, model.history)
    saved = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == saved


def test_an_estimator_comes_back_with_its_parameters_and_columns(path):
    frame = pd.DataFrame(X, columns=["a", "面积", "c"])
    options = {"init": X[:2], "feature_weights": {"c": 0.5}, "callback": lambda _: False}
    fitted = KMeans(np.int64(2), scale="minmax", random_state=np.random.RandomState(0), **options).fit(frame)
    fitted.save(path)
    loaded = load(path)
    assert type(loaded) is KMeans and loaded.feature_names_in_.tolist() == ["a", "面积", "c"]
    assert (loaded.n_clusters, loaded.scale, loaded.callback, loaded.random_state) == (2, "minmax", None, None)
    assert_array_equal(loaded.centers, fitted.cluster_centers_)
    assert_array_equal(loaded.predict(frame), fitted.labels_)
    assert_array_equal(loaded.fit(frame).labels_, fitted.labels_)


def test_a_mini_batch_estimator_keeps_its_class(path):
    MiniBatchKMeans(2, batch_size=64, random_state=0).fit(X).save(path)
    assert (type(load(path)), load(path).batch_size) == (MiniBatchKMeans, 64)


def test_a_loaded_estimator_goes_on_learning(path):
    fitted = KMeans(2, init=X[:2], n_init=1).fit(X, sample_weight=np.full(200, 5.0))
    fitted.save(path)
    loaded = load(path)
    assert_allclose(loaded.partial_fit(X[:50] + 1).centers, fitted.partial_fit(X[:50] + 1).centers)


def test_an_unfitted_estimator_is_not_saved(path):
    with pytest.raises(NotFittedError):
        KMeans().save(path)
    assert not path.exists()


def test_documents_come_back_with_their_vocabulary(path):
    clusters = cluster_documents(["red apple", "green apple", "fast car", "slow car"], 2, random_state=0)
    clusters.save(path)
    assert load(path).top_terms(2) == clusters.top_terms(2)
    assert_array_equal(load(path).predict(["car", "apple"]), clusters.labels[[2, 0]])


def test_version_1_files_stay_readable():
    """Never write these files again: they stand for the files that users have."""
    model = load(FIXTURES / "weighted-v1.fastkm")
    assert model.cluster_centers_.tolist() == [[0, 1], [10, 19]]
    rows = pd.DataFrame({"x": [0.0, 10], "面积": [21.0, 9]})
    assert model.predict(rows).tolist() == [0, 1]
    # Weights 4 and 1, after dividing by the ranges 10 and 20.
    assert_allclose(model.transform(rows) ** 2, [[1, 4.01], [4.16, 0.25]])
    documents = load(FIXTURES / "text-v1.fastkm")
    assert documents.predict(["A red apple", "股市"]).tolist() == [0, 1]
    assert documents.top_terms(1) == [["apple"], ["股市"]]


def test_a_cut_or_a_changed_byte_is_refused_or_harmless(path):
    whole = (FIXTURES / "weighted-v1.fastkm").read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated|empty"):
            load(path)
    expected = load(FIXTURES / "weighted-v1.fastkm").model_.transform(X[:, :2])
    for place in range(0, len(whole), 5):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert_array_equal(loaded.model_.transform(X[:, :2]), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "newer format version 3.*upgrade"),
        ({"version": "one"}, "not a format version"),
        ({"format": "other"}, "not a fastkm model"),
        ({"feature_weights": np.ones(3)}, r"feature_weights should be of shape \(2,\)"),
        ({"feature_weights": np.array([-1.0, 1])}, "feature_weights"),
        ({"centers": np.full((2, 2), np.nan)}, "centers should be finite"),
        ({"centers": [[0, 1], [2, 3]]}, "centers should be an array"),
        ({"divisors": np.zeros(2)}, "divisors"),
        ({"columns": ["x"]}, "columns should be a list of 2"),
        ({"metric": "manhattan"}, "metric"),
        ({"unit": 3}, "unit"),
        ({"estimator": {"class": "load", "parameters": {}}}, "the estimator"),
        ({"estimator": {"class": "KMeans"}}, "lacks the field 'parameters'"),
    ],
)
def test_a_file_that_breaks_the_format_is_refused(path, change, cause):
    write_fields(path, read_fields(FIXTURES / "weighted-v1.fastkm") | change)
    with pytest.raises(ValueError, match=cause):
        load(path)


def rewrite(path, compression=zipfile.ZIP_STORED, only=None, **replaced):
    with zipfile.ZipFile(FIXTURES / "weighted-v1.fastkm") as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            content = replaced.get(Path(name).stem) or source.read(name)
            archive.writestr(name, content, compression if name == only else zipfile.ZIP_STORED)


@pytest.mark.parametrize("member", ["model.json", "centers.npy"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_compressed_member_is_refused_before_anything_is_read(path, monkeypatch, member, compression):
    rewrite(path, compression, member)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_, **__: pytest.fail("A member was read."))
    with pytest.raises(ValueError, match=f"{member} is compressed"):
        load(path)


def test_members_that_share_their_bytes_are_refused(path):
    rewrite(path, centers=bytes(10_000))
    with zipfile.ZipFile(path, "a") as archive:
        archive.filelist += [archive.getinfo("centers.npy")] * 3
        archive.comment = b"So that the directory is written again."
    with pytest.raises(ValueError, match="more bytes than it has"):
        load(path)


def test_a_shape_beyond_the_member_is_refused_before_it_is_allocated(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**50, 2)})
    rewrite(path, centers=header.getvalue())
    with pytest.raises(ValueError, match="too short for its shape"):
        load(path)


def test_another_kind_of_compressed_archive_is_no_model(tmp_path):
    np.savez_compressed(tmp_path / "rows.npz", X)
    with pytest.raises(ValueError, match="not a fastkm model file"):
        load(tmp_path / "rows.npz")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda clusters: clusters.model.centers.fill(np.nan), "centers contains NaN"),
        (lambda clusters: setattr(clusters.model, "cluster_sizes", [1, 2, 3]), "cluster_sizes"),
        (lambda clusters: setattr(clusters.model, "feature_names", ["a"]), "columns"),
        (lambda clusters: clusters.model.feature_weights.fill(-1), "feature_weights"),
        (lambda clusters: clusters.vocabulary.__setitem__(0, clusters.vocabulary[1]), "vocabulary"),
        (lambda clusters: clusters.idf.fill(np.inf), "idf"),
    ],
)
def test_save_keeps_the_good_file_rather_than_write_what_load_refuses(path, spoil, cause):
    clusters = cluster_documents(["red apple", "green apple", "fast car", "slow car"], 2, random_state=0)
    clusters.save(path)
    good = path.read_bytes()
    spoil(clusters)
    with pytest.raises(ValueError, match=f"cannot be stored: {cause}"):
        clusters.save(path)
    assert path.read_bytes() == good


def test_a_pickle_is_never_loaded(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "fastkm-model", "version": 1, "arrays": ["centers"]}))
        archive.writestr("centers.npy", pickled.getvalue())
    with pytest.raises(ValueError, match="allow_pickle"):
        load(path)


class OneWay(io.RawIOBase):
    """A stream that cannot seek, as a pipe or a download cannot."""

    def __init__(self, content=b""):
        self.content = io.BytesIO(content)
        self.read, self.write = self.content.read, self.content.write


def test_file_objects_hold_the_bytes_of_a_file(tmp_path):
    fitted, stream, buffer = KMeans(2).fit([[0.0], [1], [9]]), OneWay(), io.BytesIO()
    buffer.write(b"prefix")
    for destination in tmp_path / "model", stream, buffer:
        fitted.save(destination)
    content = (tmp_path / "model").read_bytes()
    assert stream.content.getvalue() == buffer.getvalue()[6:] == content
    buffer.seek(6)
    for source in OneWay(content), buffer:
        assert_array_equal(load(source).cluster_centers_, fitted.cluster_centers_)
        assert not source.closed
    with pytest.raises(ValueError, match="The file is truncated"):
        load(io.BytesIO(content[:-30]))
    for use in load, fitted.save:
        with pytest.raises(TypeError, match="binary mode; got StringIO"):
            use(io.StringIO())


def test_a_saved_estimator_serves_without_scikit_learn(tmp_path):
    KMeans(2, init=[[0], [9]]).fit([[0.0], [1], [9]]).save(tmp_path / "model")
    code = f"""
        import sys, fastkm
        print((fastkm.Model.load({str(tmp_path / "model")!r}).predict([[8]]).tolist(), "sklearn" in sys.modules))
    """
    assert run(code) == ([1], False)
