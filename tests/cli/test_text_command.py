import json
from pathlib import Path

import polars as pl
import pytest

from fastkm import load

DOCUMENTS = [
    "the striker scored a late goal in the football match",
    "a football match ended without a goal",
    "fans cheered the goal and the football striker",
    "the football match drew many fans",
    "股市今天上涨",
    "股市基金上涨",
    "基金带动股市",
]
LABELS = [0, 0, 0, 0, 1, 1, 1]


def test_a_text_column(fastkm):
    pl.DataFrame({"id": range(7), "Body": DOCUMENTS, "topic": LABELS}).write_csv("t.csv")
    result = fastkm.json("cluster t.csv --text body --truth topic -k 2 -o out.csv --model m --report r.html")
    assert (result["sizes"], result["accuracy"], result["metric"]) == ([4, 3], 1, "cosine")
    assert [terms[0] for terms in result["top_terms"]] == ["football", "股市"]
    assert len(result["columns"]) == len(result["centers"][0]) == len(result["feature_weights"])
    written = pl.read_csv("out.csv")
    assert written["cluster"].to_list() == LABELS
    assert result["inertia"] == pytest.approx(written["distance"].sum())
    assert ", ".join(result["top_terms"][1]) in Path("r.html").read_text(encoding="utf-8")

    assert load("m").predict(["基金", "what a goal"]).tolist() == [1, 0]
    Path("new.jsonl").write_text("\n".join(json.dumps({"n": 1, "Body": text}) for text in ("基金", "what a goal")))
    assert pl.read_csv(fastkm("predict m new.jsonl").out.encode())["cluster"].to_list() == [1, 0]


def test_plain_text_has_one_document_a_line(fastkm):
    Path("t.txt").write_text("\n".join([*DOCUMENTS, "", "the"]), encoding="utf-8")
    summary = fastkm("cluster t.txt -k 2 --model m -o out.csv --text").out
    assert "2 documents without a usable term" in summary and "football" in summary
    written = pl.read_csv("out.csv")
    assert written["cluster"].to_list() == [*LABELS, -1, -1]
    assert written["distance"].to_list()[-2:] == [None, None]
    assert pl.read_csv(fastkm("predict m t.txt").out.encode()).equals(written)


def test_k_is_chosen_for_documents(fastkm):
    topics = [[f"{topic}{j}" for j in range(6)] for topic in ("aa", "bb", "cc")]
    lines = [" ".join(words[: i % 6] + words[i % 6 + 1 :]) for words in topics for i in range(30)]
    Path("t.txt").write_text("\n".join(lines))
    assert fastkm.json("cluster t.txt -k auto --max-k 6 --text")["sizes"] == [30, 30, 30]


@pytest.mark.parametrize("words", ["Football,goal", "words.txt"])
def test_stop_words(fastkm, words):
    Path("words.txt").write_text("Football\ngoal\n")
    Path("t.txt").write_text("\n".join(DOCUMENTS), encoding="utf-8")
    terms = fastkm.json("cluster t.txt -k 2 --stop-words", words, "--text")["top_terms"][0]
    assert "match" in terms and not {"football", "goal", "the"} & set(terms)
    assert "the" in fastkm.json("cluster t.txt -k 2 --stop-words none --model m --text")["top_terms"][0]
    assert load("m").predict(["the"]).tolist() == [0]


def test_vectors_are_clustered_and_texts_describe_them(fastkm):
    vectors = [[5.0 * label, 0.1 * i] for i, label in enumerate(LABELS)]
    pl.DataFrame({"body": DOCUMENTS, "emb": vectors}).write_ndjson("t.jsonl")
    result = fastkm.json("cluster t.jsonl --vectors emb --text body -k 2 -o out.csv --model m --report r.html")
    assert (result["sizes"], [terms[0] for terms in result["top_terms"]]) == ([4, 3], ["football", "股市"])
    assert result["centers"][1] == pytest.approx([5, 0.5])
    assert pl.read_csv(fastkm("predict m out.csv").out.encode())["cluster_2"].to_list() == LABELS
