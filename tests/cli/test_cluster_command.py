import gzip
import io
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastkm import kmeans, load
from fastkm.tables.labelling import number_by_size

BY_SIZE = np.repeat([2, 0, 1], [10, 30, 20])


def test_rows_come_back_with_clusters_numbered_by_size(fastkm, blobs):
    result = fastkm.json("cluster blobs.csv -k 3 --truth kind --scale none -o out.csv")
    centers = np.array([blobs[c == BY_SIZE].mean(axis=0) for c in range(3)])
    distances = np.linalg.norm(blobs - centers[BY_SIZE], axis=1)
    assert (result["k"], result["sizes"], result["columns"]) == (3, [30, 20, 10], ["x", "y"])
    assert (result["feature_weights"], result["accuracy"]) == ([1, 1], 1)
    assert_allclose(result["centers"], centers)
    assert result["inertia"] == pytest.approx((distances**2).sum())
    written = pl.read_csv("out.csv")
    assert written.drop("cluster", "distance").equals(pl.read_csv("blobs.csv"))
    assert_array_equal(written["cluster"], BY_SIZE)
    assert_allclose(written["distance"], distances)


def test_the_summary_says_which_columns_were_used(fastkm, blobs):
    summary = fastkm("cluster blobs.csv -k 3").out
    assert "Features  x, y\nLeft out  id (looks like an ID), name (text), kind (text)\n" in summary
    assert "Note" not in summary


def test_a_column_that_decides_alone_is_pointed_out(fastkm):
    Path("t.csv").write_text("income,age\n20000,30\n21000,70\n90000,31\n91500,69\n")
    assert "'income' alone makes 100%" in fastkm("cluster t.csv -k 2 --scale none").out
    assert "alone" not in fastkm("cluster t.csv -k 2").out + fastkm("cluster t.csv -k 1 --scale none").out


@pytest.mark.parametrize(
    "method", ["--scale standard --weights X=4", "--scale minmax --weights cv", "--metric cosine --effort best"]
)
def test_distances_are_those_of_the_saved_model(fastkm, blobs, method):
    result = fastkm.json("cluster blobs.csv -k 3 -o out.parquet --model m", method)
    model, written = load("m"), pl.read_parquet("out.parquet")
    assert_array_equal(written["cluster"], model.predict(blobs))
    assert_allclose(written["distance"], model.transform(blobs).min(axis=1), atol=1e-12)
    assert result["inertia"] == pytest.approx(-model.score(blobs))
    assert (result["feature_weights"] == [4, 1]) == ("X=4" in method)


def test_a_tied_row_follows_the_new_numbers():
    X = np.array([[0.0], [2], [4], [4], [4]])
    model = kmeans(X[:4], 2, init=[[0], [4]], sample_weight=[1, 0, 1, 1])
    model.cluster_sizes = np.array([2, 3])
    labelling = number_by_size(model, X, np.zeros(0, int))
    assert model.centers.tolist() == [[4], [0]]
    assert labelling.labels.tolist() == model.predict(X).tolist() == [1, 0, 0, 0, 0]
    assert model.cluster_sizes.tolist() == [4, 1]


def _decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


def _chinese(text):
    return "面积,周长,紧密度,籽粒长,籽粒宽,不对称系数,腹沟长,品种\n" + text.partition("\n")[2]


SEEDS_FORMS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "decimal commas": lambda text: _decimal_commas(text).encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "spaces": lambda text: text.replace(",", ", ").encode(),
    "title": lambda text: f"Wheat kernels, 2010\n\n{text}".encode(),
    "empty rows": lambda text: text.replace("Kama\n", "Kama\n\n,,,,,,,\n").encode(),
    "chinese": lambda text: _chinese(text).encode(),
    "gbk": lambda text: _chinese(text).encode("gbk"),
    "gzip": lambda text: gzip.compress(text.encode()),
}
SEEDS_FIT = "-k 3 --weights cv --n-init 50"


@pytest.mark.parametrize("form", SEEDS_FORMS)
def test_seeds_in_every_form(fastkm, shared_data, form):
    Path("t.csv").write_bytes(SEEDS_FORMS[form]((shared_data / "small" / "seeds.csv").read_text()))
    result = fastkm.json("cluster t.csv", SEEDS_FIT, *["--encoding gbk"] * (form == "gbk"))
    assert result["inertia"] == pytest.approx(1137.223, abs=5e-4)


def test_the_original_seeds_file(fastkm, shared_data):
    result = fastkm.json("cluster", shared_data / "small" / "seeds_dataset.txt", SEEDS_FIT, "--ignore 8")
    assert result["inertia"] == pytest.approx(1137.223, abs=5e-4)


def test_the_shipped_example(fastkm):
    example = Path(__file__).parents[2] / "examples" / "football.csv"
    summary = fastkm("cluster", example, "-k 3 --scale minmax --n-init 200").out
    assert "1.135704" in summary
    assert "Japan, South Korea, Iran, Saudi Arabia\n" in summary


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.xlsx", "t.npy"])
def test_other_formats(fastkm, blobs, name):
    frame = pl.read_csv("blobs.csv")
    frame.write_parquet("t.parquet")
    frame.write_ndjson("t.jsonl")
    pytest.importorskip("pandas").read_csv("blobs.csv").to_excel("t.xlsx", index=False)
    np.save("t.npy", blobs)
    assert fastkm.json("cluster", name, "-k 3")["centers"] == fastkm.json("cluster blobs.csv -k 3")["centers"]


def test_a_pipe_carries_only_rows(fastkm, blobs, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("blobs.csv").read_bytes())))
    _, out, err = fastkm("cluster - -k 3 -o -")
    assert_array_equal(pl.read_csv(out.encode())["cluster"], BY_SIZE)
    assert err.startswith("standard input: 60 rows in 3 clusters")


def test_a_terminal_gets_a_progress_bar(fastkm, blobs, monkeypatch):
    assert fastkm("cluster blobs.csv -k 3").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "k-means" in fastkm("cluster blobs.csv -k 3").err


def test_k_is_chosen(fastkm, blobs):
    assert fastkm.json("cluster blobs.csv -k auto")["sizes"] == [30, 20, 10]
    choice = fastkm.json("choose-k blobs.csv --max-k 6 --plot p.png")
    assert (choice["best"], [line["k"] for line in choice["table"]]) == (3, [1, 2, 3, 4, 5, 6])
    assert choice["table"][0]["rss"] == pytest.approx(2 * 60)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert choice["evidence"] == "strong" and " best\n" in fastkm("choose-k blobs.csv --max-k 6").out


def test_weightings_are_compared(fastkm, shared_data):
    command = "compare", shared_data / "small" / "seeds.csv", "--truth variety --runs 50"
    correct = {name: outcome["correct"] for name, outcome in fastkm.json(*command)["weightings"].items()}
    assert correct == {"none": 188, "mad": 185, "std": 187, "var": 179, "cv": 190, "learned": 186}
    assert "1137.223" in fastkm(*command).out


def test_predict_matches_columns_by_name(fastkm, blobs):
    fastkm("cluster blobs.csv -k 3 --scale minmax --model m -o fitted.csv")
    pl.read_csv("fitted.csv").select("y", "cluster", "distance", "x").write_csv("new.csv")
    _, out, err = fastkm("predict m new.csv")
    written = pl.read_csv(out.encode())
    assert written["cluster_2"].to_list() == written["cluster"].to_list()
    assert written["distance_2"].to_list() == written["distance"].to_list()
    assert "the new one is 'cluster_2'" in err


def test_predict_by_position(fastkm, blobs):
    fastkm("cluster blobs.csv -k 3 --model named")
    np.save("swapped.npy", blobs[:, ::-1])
    assert fastkm.json("predict named swapped.npy --columns 2,1")["sizes"] == [30, 20, 10]
    kmeans(blobs, 3, init=blobs[[0, 10, 40]]).save("unnamed")
    assert fastkm.json("predict unnamed blobs.csv")["sizes"] == [10, 30, 20]
    assert "2 features, not the 1" in fastkm.error("predict unnamed blobs.csv --columns x")
