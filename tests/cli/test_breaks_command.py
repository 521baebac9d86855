import polars as pl
import pytest


@pytest.fixture(autouse=True)
def towns(tmp_path):
    rows = "a,12,1\nb,1,1\nc,,1\nd,40,1\ne,3,2\nf,10,1\ng,2,0\n"
    (tmp_path / "towns.csv").write_text("town,density,people\n" + rows)


def test_classes_ascend_and_a_gap_gets_none(fastkm):
    found = fastkm.json("breaks towns.csv --column density -k 3 -o classed.csv")
    assert (found["edges"], found["sizes"], found["inertia"]) == ([1, 6.5, 25.5, 40], [3, 2, 1], 4)
    assert pl.read_csv("classed.csv")["cluster"].to_list() == [1, 0, -1, 2, 0, 1, 0]


def test_rows_have_weights(fastkm):
    found = fastkm.json("breaks towns.csv --column 2 -k 3 --row-weight people")
    assert found["centers"] == pytest.approx([7 / 3, 11, 40])


def test_the_summary_tells_close_edges_apart(fastkm, tmp_path):
    (tmp_path / "close.csv").write_text("x\n1000.001\n1000.003\n1000.011\n1000.013\n")
    words = fastkm("breaks close.csv --column x -k 2").out.split()
    assert {"1000.001", "1000.007", "1000.013"} <= set(words)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--column town -k 2", "town"), ("--column area -k 2", "area"), ("--column density -k 7", "6 row")],
)
def test_a_failure_names_its_cause(fastkm, options, cause):
    assert cause in fastkm.error(f"breaks towns.csv {options}")
