import gzip
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score

from fastkm import kmeans
from fastkm.text.documents import DocumentClusters, cluster_documents, split_terms, vectorize_documents
from tests import reference
from tests.backends.sparse.matrices import unit_rows

PETS = ["The cat chased the dog", "A dog and a cat are pets", "My cat naps on sofas, rugs and warm laps"]
MONEY = ["Stock markets fell", "The stock and bond markets rose", "Buy stock"]


@pytest.fixture(scope="module")
def result():
    return cluster_documents([*PETS, *MONEY, "", None, "the of!"], 2, random_state=0)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The Cat's 2 cafe\u0301s", ["cat", "cafés"]),
        ("足球赛，ＮＢＡ球", ["足", "球", "赛", "足球", "球赛", "球", "nba"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
    ],
)
def test_terms(text, terms):
    assert split_terms(text) == terms


@pytest.mark.parametrize("n", [40, 1200])
def test_rows_are_scikit_learns_tf_idf(n):
    rng = np.random.default_rng(n)
    pieces = [
        *map(chr, range(128)),
        *["The", "of", "a", "7", "x_y", "Café", "é", "STOCK", "stock"],
        *[" "] * 60,
    ]
    texts = ["".join(pieces[i] for i in rng.integers(len(pieces), size=rng.integers(60))) for _ in range(n + 20)]
    peer = TfidfVectorizer(stop_words="english", sublinear_tf=True, norm=None, min_df=1 + (n > 1000)).fit(texts[:n])
    X, vocabulary, idf = vectorize_documents(texts[:n])
    assert vocabulary == list(peer.get_feature_names_out()) and X.dtype == np.float32
    np.testing.assert_allclose(idf, peer.idf_, rtol=1e-6)
    np.testing.assert_allclose(X.toarray(), peer.transform(texts[:n]).toarray(), rtol=1e-6)
    new = DocumentClusters(kmeans(X, 1, metric="cosine"), vocabulary, idf).vectorize(texts[n:])
    np.testing.assert_allclose(new.toarray(), peer.transform(texts[n:]).toarray(), rtol=1e-6)


def test_topics(result):
    pets, money = result.labels[[0, 3]]
    assert list(result.labels) == [pets] * 3 + [money] * 3 + [-1] * 3 and pets != money
    assert set(result.top_terms(2)[pets]) == {"cat", "dog"} and result.top_terms(1)[money] == ["stock"]
    assert set(result.top_terms(99)[money]) == set(split_terms(" ".join(MONEY)))
    assert list(result.predict(["a purring cat", "bond prices", "unheard words"])) == [pets, money, -1]


def test_typical_documents_are_the_nearest_and_never_empty(result):
    cosines = (unit_rows(result.vectorize(PETS + MONEY).toarray()) @ result.model.centers.T).max(axis=1)
    np.testing.assert_allclose(result.similarities, np.r_[cosines, [np.nan] * 3], rtol=1e-6)
    typical = result.typical_documents(9)[result.labels[3]]
    assert list(typical) == list(3 + np.argsort(-cosines[3:]))
    assert [len(places) for places in result.typical_documents(1)] == [1, 1]


def test_rebuilding_from_plain_data(result):
    vocabulary, idf = json.loads(json.dumps([result.vocabulary, result.idf.tolist()]))
    rebuilt = DocumentClusters(result.model, vocabulary, np.array(idf))
    np.testing.assert_array_equal(rebuilt.predict(PETS + MONEY), result.labels[:6])
    assert rebuilt.top_terms() == result.top_terms()
    with pytest.raises(ValueError, match="keeps no documents"):
        rebuilt.typical_documents()
    with pytest.raises(ValueError, match="a term and an idf"):
        DocumentClusters(result.model, vocabulary[1:], np.array(idf))


def test_chinese_needs_no_option():
    texts = [
        "足球比赛今晚开始",
        "中国足球队赢得比赛",
        "足球教练下课",
        "股票市场大涨",
        "银行股票下跌",
        "股票基金市场回暖",
    ]
    found = cluster_documents(texts, 2, random_state=0)
    assert reference.partition(found.labels) == reference.partition([0, 0, 0, 1, 1, 1])
    assert sorted(found.top_terms(1)) == [["股票"], ["足球"]]


@pytest.mark.parametrize(
    "container", [iter, np.array, pd.Series, lambda texts: pd.Series([*texts, None], dtype="string")]
)
def test_containers(container):
    labels = cluster_documents(container(PETS + MONEY), 2, random_state=0).labels[:6]
    assert reference.partition(labels) == reference.partition([0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (["", "the", "?", None], {}, "None of the 4 documents has a usable term"),
        ([], {}, "usable term"),
        (["cat", "", ""], {}, "only 1 of the 3"),
        ("one text", {}, "sequence of strings"),
        (pd.DataFrame({"text": PETS}), {}, "sequence of strings"),
        (["cat", 7], {}, "document 1 is int"),
        (PETS, {"metric": "euclidean"}, "cosine"),
        (PETS, {"colour": 1}, "an option"),
    ],
)
def test_refusals(texts, options, message):
    with pytest.raises(ValueError, match=message):
        cluster_documents(texts, 2, **options)


@pytest.mark.parametrize(
    ("name", "least"),
    [("ag_news", 0.42), ("thucnews_titles", 0.35), pytest.param("20newsgroups", 0.62, marks=pytest.mark.slow)],
)
def test_public_corpora(shared_data, name, least):
    with gzip.open(shared_data / "text" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        texts, classes = zip(*((row["text"], row["label"]) for row in map(json.loads, lines)), strict=True)
    k = len(set(classes))
    first, X = cluster_documents(texts, k, random_state=0), vectorize_documents(texts)[0]
    np.testing.assert_array_equal(first.predict(texts), first.labels)
    fits = [first, *(kmeans(X, k, metric="cosine", random_state=seed) for seed in range(1, 5))]
    score = np.mean([normalized_mutual_info_score(classes, fit.labels) for fit in fits])
    print(f"{name}: mean NMI {score:.3f}")
    assert score >= least
