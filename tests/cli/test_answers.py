"""What the command tells people about its clusters, and the options that shape them."""

import csv
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_wine

from fastkm import load

from .test_report import Page


def write(name, **columns):
    pl.DataFrame(columns, nan_to_null=True).write_csv(name)


def write_customers(name, n=300, seed=0, factor=1):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    age = np.where(rng.random(n) < 0.05, np.nan, rng.normal(np.array([25, 45, 70])[kind], 4))
    income = factor * rng.normal(np.array([30, 90, 55])[kind], 6)
    plan = np.where((kind == 1) ^ (rng.random(n) < 0.1), "pro", "basic")
    write(name, id=[f"c{i}" for i in range(n)], age=age, income=income, plan=plan, w=rng.integers(1, 9, n))


@pytest.mark.parametrize("options", ["--columns age,income", "--ignore w --categorical plan"])
def test_equal_sizes_are_the_cheapest_assignment(fastkm, options):
    write_customers("t.csv", 120)
    result = fastkm.json("cluster t.csv -k 4 --balance -o out.csv --model m", options)
    written, model = pl.read_csv("out.csv"), load("m")
    labels, costs = written["cluster"].to_numpy(), model.transform("t.csv") ** 2
    assert result["sizes"] == np.bincount(labels).tolist() == [30] * 4
    assert_allclose(written["distance"] ** 2, costs[np.arange(120), labels])
    assert_allclose(result["cluster_inertia"], np.bincount(labels, written["distance"] ** 2))
    seats = costs.repeat(30, axis=1)
    assert result["inertia"] == pytest.approx(seats[linear_sum_assignment(seats)].sum())
    # The prices are a certificate for the labels, so they must have followed the renumbering.
    priced = costs + result["prices"]
    assert_allclose(priced[np.arange(120), labels], priced.min(axis=1), atol=1e-6)
    predicted = pl.read_csv(fastkm("predict m t.csv").out.encode())
    assert_array_equal(predicted["cluster"], model.predict("t.csv"))
    assert_allclose(priced[np.arange(120), predicted["cluster"]], priced.min(axis=1), atol=1e-9)
    assert_allclose(predicted["distance"] ** 2, costs[np.arange(120), predicted["cluster"]])
    assert (predicted["cluster"].to_numpy() != costs.argmin(axis=1)).any()


def test_each_limit_stays_with_its_number(fastkm):
    write_customers("t.csv")
    assert fastkm.json("cluster t.csv -k 3 --ignore w --max-size 20,180,100")["sizes"] == [20, 180, 100]
    summary = fastkm("cluster t.csv -k 3 --ignore w --min-size 80 --max-size 130 --report r.html").out
    assert "held to at least 80; at most 130" in summary and "at least 80" in Page("r.html").text


def test_territories_of_equal_weight(fastkm):
    rng = np.random.default_rng(0)
    lat, weights = np.r_[np.nan, rng.normal(45, 3, 399)], rng.integers(1, 20, 400)
    write("t.csv", lat=lat, lon=rng.normal(9, 4, 400), people=weights)
    result = fastkm.json("cluster t.csv -k 6 --lat lat --lon lon --row-weight people --balance -o out.csv")
    written = pl.read_csv("out.csv")
    totals = np.bincount(written["cluster"][1:], weights[1:])
    assert written["cluster"][0] == -1 and np.abs(totals - totals.mean()).max() <= 19
    assert_allclose(result["cluster_weights"], totals)
    assert result["sizes"] == sorted(result["sizes"], reverse=True)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("-k auto --balance", "--balance, -k auto"),
        ("-k 3 --max-size 200 --outliers 1%", "--max-size, --outliers"),
        ("-k 3 --min-size 5 --stability", "--min-size, --stability"),
        ("-k 3 --min-size 200", "--min-size adds up to 600, 300 rows"),
        ("-k 2 --min-size 1,000", "--min-size, a comma separates"),
        ("-k 3 --min-k 2", "--min-k, -k auto"),
        ("-k auto --min-k 5 --max-k 4", "--min-k 5, --max-k 4"),
        ("-k 3 --outliers 5", "--outliers, 1%"),
        ("-k 3 --outliers 1% --weights learned", "--outliers, --weights learned"),
        ("-k 3 --names a,b", "3 different strings"),
        ("--seed 1", "required: -k"),
        ("--from m -k 4", "--from, -k 4"),
        ("--from m -k auto", "--from, -k auto"),
        ("--from m --log income", "--from, --log"),
        ("--from m --columns age", "--from, --columns"),
        ("--from m --ignore age", "--from, --ignore"),
        ("--from m --scale minmax", "--from, --scale"),
        ("--from m --init random", "--from, --init"),
        ("--from m --text plan", "--from, --text"),
        ("--from m --report m", "is an input file"),
    ],
)
def test_refusals_name_both_options(fastkm, options, names):
    write_customers("t.csv")
    fastkm.json("cluster t.csv -k 3 --model m")
    message = fastkm.error("cluster t.csv", options)
    assert all(name in message for name in names.split(", ")), message


def test_a_mistyped_income_is_flagged_or_set_aside(fastkm):
    write_customers("t.csv")
    assert "remote" not in fastkm("cluster t.csv -k 12 --ignore w").out
    table = pl.read_csv("t.csv")
    table[7, "income"] = 99999
    table.write_csv("t.csv")
    note = fastkm.json("cluster t.csv -k 4 --ignore w")["notes"][-1]
    assert all(
        part in note for part in ("cluster 3 is only 1 remote row (id 'c7')", "'income' at 99,999", "--outliers")
    )
    summary = fastkm("cluster t.csv -k 3 --ignore w --outliers 1% -o out.csv").out
    labels = pl.read_csv("out.csv")["cluster"]
    assert "3 outliers moved no centre" in summary and labels[7] == -1 and (labels == -1).sum() == 3
    assert "outliers inflate the scale of 'income'" in summary and "--scale robust" in summary
    assert "inflate" not in fastkm("cluster t.csv -k 3 --ignore w --outliers 1% --scale robust").out


def test_without_evidence_other_k_are_offered(fastkm):
    write("t.csv", **dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 300)), strict=True)))
    result = fastkm.json("cluster t.csv -k auto")
    assert (result["k"], result["evidence"]) == (1, "none")
    offer = f"try k = {result['candidates'][1]}"
    assert offer in result["verdict"] and offer in fastkm("cluster t.csv -k auto").out
    for options in "--min-k 3", "--min-k 3 --max-k 5":
        raised = fastkm.json("cluster t.csv -k auto", options)
        assert raised["k"] == raised["candidates"][1] >= 3
    assert "since at least 3 were asked for" in fastkm("cluster t.csv -k auto --min-k 3").out


def test_doubt_about_k_shows_everywhere(fastkm, shared_data):
    pl.read_csv(shared_data / "tables" / "credit_data.csv").drop_nulls().write_csv("t.csv")
    command = "cluster t.csv", "-k auto"
    results = [fastkm.json(*command, f"--seed {seed}") for seed in range(3)]
    assert len({result["k"] for result in results}) == 1 and results[0]["k"] <= 5
    assert results[0]["evidence"] == "weak"
    summary = fastkm(*command, "--report r.html").out
    for shown in summary, Page("r.html").text, results[0]["verdict"]:
        assert "The evidence is weak" in shown and "Best" not in shown


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.integers(1, 11, n) / 2,
        lambda rng, n: rng.integers(2, size=n),
        lambda rng, n: rng.lognormal(size=n),
    ],
    ids=["ratings", "coins", "lognormal"],
)
@pytest.mark.parametrize("scale", ["auto", "none"])
def test_independent_columns_are_never_strong(fastkm, draw, scale):
    rng = np.random.default_rng(0)
    write("t.csv", **{name: draw(rng, 400) for name in "abcd"})
    assert fastkm.json("cluster t.csv -k auto --scale", scale)["evidence"] != "strong"


def test_one_cluster_has_no_separation_to_explain(fastkm):
    load_wine(as_frame=True).data.to_csv("t.csv", index=False)
    assert "Note" not in fastkm("cluster t.csv -k 1 --scale none --model m --report r.html").out


def test_stability_is_measured_on_request(fastkm, blobs):
    assert "stability" not in fastkm.json("cluster blobs.csv -k 3")
    assert fastkm.json("cluster blobs.csv -k 3 --stability")["stability"] == [1, 1, 1]
    write("t.csv", **dict(zip("xy", np.random.default_rng(0).normal(size=(2, 600)), strict=True)))
    assert "other clusters in place of cluster" in fastkm("cluster t.csv -k 4 --stability").out


def test_a_refit_keeps_numbers_and_names(fastkm):
    write_customers("a.csv")
    write_customers("b.csv", seed=1)
    options = "--ignore w --log income --categorical auto"
    fastkm("cluster a.csv -k 3 --model m --names young,rich,old", options)
    before = load("m").predict("b.csv")
    result = fastkm.json("cluster b.csv --from m -o out.csv --model m2")
    written = pl.read_csv("out.csv")
    assert result["names"] == load("m2").names == ["young", "rich", "old"] and result["drift"] == []
    assert written["cluster_name"].to_list() == [result["names"][c] for c in written["cluster"]]
    for move in result["migration"]:
        assert move["rows"] == np.sum((before == move["from"]) & (written["cluster"].to_numpy() == move["to"]))
    assert sum(move["rows"] for move in result["migration"]) == 300
    assert "How the rows migrated" in fastkm("cluster b.csv -k 3 --from m --model m", options).out


def test_a_column_in_other_units_is_named(fastkm):
    write_customers("a.csv")
    write_customers("b.csv", seed=1)
    write_customers("c.csv", seed=1, factor=1000)
    fastkm("cluster a.csv -k 3 --ignore w --model m")
    assert fastkm.json("predict m b.csv")["drift"] == []
    drift = fastkm.json("predict m c.csv")["drift"]
    assert [(one["kind"], one["columns"]) for one in drift] == [
        (kind, ["income"]) for kind in ("column", "distances", "shares")
    ]
    assert (
        "Note: drift: 'income' has the median" in (summary := fastkm("predict m c.csv").err)
        and "other units" in summary
    )


def test_the_diamonds_are_told_apart(fastkm, shared_data):
    fastkm("cluster", shared_data / "tables" / "diamonds.csv.gz", "-k 5 --report r.html")
    text = Page("r.html").text
    words = [card.split("compared with")[0] for card in text.split("set apart by")[1:]]
    named = [frozenset(part.split(" (")[0] for part in card.split("), ")) for card in words]
    assert len(set(named)) == 5 and all(" vs " in card for card in words)
    assert all(sum(phrase.split()[-1] in ("x", "y", "z", "carat") for phrase in one) <= 1 for one in named)


def test_names_stay_text(fastkm, blobs):
    fastkm("cluster blobs.csv -k 3 --names =1+1,<script>,@a -o out.csv --model m --report r.html")
    assert "script" not in Page("r.html").tags and "1: <script>" in Page("r.html").text
    for text in Path("out.csv").read_text(), fastkm("predict m blobs.csv").out:
        assert {row["cluster_name"] for row in csv.DictReader(text.splitlines())} == {"'=1+1", "<script>", "'@a"}
    fastkm("predict m blobs.csv -o out.parquet")
    assert set(pl.read_parquet("out.parquet")["cluster_name"]) == {"=1+1", "<script>", "@a"}


def test_documents_take_the_same_options(fastkm):
    Path("t.txt").write_text("red apple pie\n" * 9 + "fast blue car\n" * 3 + "the\n")
    result = fastkm.json("cluster t.txt --text -k 2 --stability -o out.csv --model m")
    assert result["stability"] == [1, 1] and pl.read_csv("out.csv")["cluster"][-1] == -1
    assert fastkm.json("predict m t.txt --text")["drift"] == []
    assert fastkm.json("cluster t.txt --text -k 2 --balance")["sizes"] == [6, 6]
