import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastkm.tables.encoding import encode_for_model
from fastkm.tables.preparation import Preparation
from fastkm.tables.readers.reading import read_table

from .helpers import features_of

MIXED = "Name,Leaf Width,height,zip,day,kind\na,1.5,7,01234,2024-01-02,1\nb,2.5,9,98765,2024-01-03,2\n"


def test_numeric_columns_are_chosen_and_the_rest_explained(saved):
    features = features_of(read_table(saved(MIXED)), truth="KIND")
    assert features.feature_names == ["Leaf Width", "height"]
    assert features.left_out == {
        "Name": "text",
        "zip": "codes with leading zeros",
        "day": "dates",
        "kind": "the known classes",
    }


def test_names_forgive_case_and_spacing_and_may_be_positions(saved):
    table = read_table(saved(MIXED))
    assert features_of(table, ["3", "leaf_width"]).X.tolist() == [[7, 1.5], [9, 2.5]]
    assert features_of(table, ignore=[" HEIGHT", "6"]).feature_names == ["Leaf Width"]
    assert encode_for_model(table, Preparation(["Height", "leafwidth"]), "euclidean", 2).X[0].tolist() == [7, 1.5]
    with pytest.raises(ValueError, match="no column '3'; its columns are 'Name'"):
        encode_for_model(table, Preparation(["3"]), "euclidean", 1)


def test_a_name_that_fits_two_columns_is_refused(saved):
    table = read_table(saved("ab,AB\n1,2\n"))
    assert features_of(table, ["AB"]).X.tolist() == [[2]]
    with pytest.raises(ValueError, match="could be any of 'ab', 'AB'"):
        features_of(table, ["Ab"])


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("", "the cell is empty"), ("ca. 5", "'ca. 5'"), ("inf", "'inf'"), ("5,763", "'5,763' could be a decimal")],
)
def test_a_bad_cell_is_named_with_its_row_in_the_file(saved, small_batches, cell, problem):
    content = "Title\n\nx,y\n" + "1.5,2.25\n" * 30 + f'\n1.5,"{cell}"\n1.5,2.25\n'
    with pytest.raises(ValueError, match=f"row 35, column 'y': {problem}"):
        features_of(read_table(saved(content)), missing="error")


def test_each_usual_spelling_of_no_value_is_a_missing_cell(saved):
    spellings = ["", " ", "NA", "n/a", "NaN", "#N/A", "?", "-", "null", "None", "#DIV/0!", "\\N", "–"]
    rows = features_of(read_table(saved("x,y\n1.5,2\n" + "".join(f"3,{cell}\n" for cell in spellings) + "NA,NA\n")))
    assert np.isnan(rows.X[1:, 1]).all() and rows.missing == {"x": 1, "y": 14} and rows.unusable.tolist() == [14]


def test_a_column_that_is_filled_only_outside_the_sample_is_a_feature(tmp_path):
    pl.DataFrame({"x": np.ones(6000), "late": [None] * 5999 + ["2,5"], "never": None}).write_parquet(tmp_path / "t.pq")
    rows = features_of(read_table(tmp_path / "t.pq"))
    assert (rows.X[-1].tolist(), rows.left_out) == ([1, 2.5], {"never": "empty"})


def test_earlier_results_are_left_out(saved):
    assert list(features_of(read_table(saved("x,Cluster,DISTANCE,cluster_2\n1.5,0,1,1\n"))).feature_names) == ["x"]
    assert features_of(read_table(saved("x,distance\n1.5,2\n"))).feature_names == ["x", "distance"]


@pytest.mark.parametrize("content", ["n;x\na;1.200\nb;12.500\n", "n,x\na,1.200\nb,950\n"])
def test_a_point_that_may_separate_thousands_needs_the_option(saved, content):
    with pytest.raises(ValueError, match="row 2, column 'x': '1.200' could be.*decimal="):
        features_of(read_table(saved(content)))
    assert features_of(read_table(saved(content), decimal=",")).X[0, 0] == 1200
    assert features_of(read_table(saved("n,x\na,1.200\nb,12.500\n"))).X[0, 0] == 1.2


def test_a_bad_first_row_is_not_taken_for_a_title_or_header(saved):
    with pytest.raises(ValueError, match=r"row 2, column 'x': '\\x1b\[31m'"):
        features_of(read_table(saved("name,x\na,\x1b[31m\nb,2\nc,3\nd,4\n")))


def test_no_numeric_column(saved):
    with pytest.raises(ValueError, match=r"no numeric column.*'a' \(text\)"):
        features_of(read_table(saved("a,b\nx,y\n")))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "3"], [1234.5, 2000, 3]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["$1,234,567", "($5)", "-$2", "7-"], [1234567, -5, -2, -7]),
        (["12,34,567.5", "1,000.25"], [1234567.5, 1000.25]),
        (["1.000.000.000", "2.100.200.300"], [1e9, 2100200300]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["−１２.５", " 1e3 "], [-12.5, 1000]),
        (["1.234", "0.678"], [1.234, 0.678]),
        (["39,1 kg", "40kg", "7"], [39.1, 40, 7]),
        (["TRUE", "false"], [1, 0]),
    ],
)
def test_numbers_as_people_write_them(saved, cells, values):
    content = "name;x\n" + "".join(f"a;{cell}\n" for cell in cells)
    assert features_of(read_table(saved(content))).X[:, 0].tolist() == values


@pytest.mark.parametrize(
    "cells", [("192.168.100.200", "192.168.100.201"), ("1.20.300", "1.21.100"), ("4A", "5A"), ("4 kg", "5 lb")]
)
def test_dotted_names_are_not_thousands(saved, cells):
    features = features_of(read_table(saved("host,load\n{},1.250\n{},2.500\n".format(*cells))))
    assert features.feature_names == ["load"]
    assert features.X.tolist() == [[1.25], [2.5]]


def test_an_ambiguous_mark_needs_the_option(saved):
    path = saved("x;y\n1,234;7\n5,678;9\n")
    with pytest.raises(ValueError, match="row 2, column 'x': '1,234' could be.*decimal="):
        features_of(read_table(path))
    assert features_of(read_table(path, decimal=",")).X[0, 0] == 1.234
    assert features_of(read_table(path, decimal=".")).X[0, 0] == 1234


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", range(1, 31), False),
        ("income", range(100, 400, 7), False),
        ("custid", [907, 13, 907], True),
        ("PID", [907, 13, 55], True),
        ("paid", [907, 13, 55], False),
        ("Year", [2020, 2021, 2020], True),
        ("year built", [1920, 2021, 1990], False),
        ("created_at", [1700000000000, 1700000500000], True),
        ("", [17, 3, 99], True),
        ("CustomerID", [907, 13, 907], True),
        ("order no", [907, 13, 55], True),
        ("编号", [907, 13, 55], True),
        ("OrderDate", [45292.5, 45300, 45292], True),
        ("日期", [20240102, 20231231], True),
        ("sales to date", [45292, 45300, 45292], False),
        ("", [0, 1, 0, 1], True),
        ("__index_level_0__", [0, 1, 0, 1], True),
        ("acid", [907, 13, 55], False),
        ("ID", [2.5, 3.1], False),
        ("age", [31, 18, 64, 40, 22], False),
    ],
)
def test_identifiers_are_left_out_unless_named(saved, name, values, is_id):
    table = read_table(saved(f"{name},x\n" + "".join(f"{value},0.5\n" for value in values)))
    assert (table.columns[0] in features_of(table).left_out) == is_id
    assert features_of(table, ["1"]).X[:, 0].tolist() == list(values)


@pytest.mark.parametrize("memory_limit", [0, 1 << 20])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_parquet_beyond_the_limit_stays_on_disk(tmp_path, small_batches, monkeypatch, memory_limit, dtype):
    monkeypatch.setattr("fastkm.tables.columns.matrix.MEMORY_LIMIT", memory_limit)
    values = np.random.default_rng(0).random((100, 2)).astype(dtype)
    frame = pl.DataFrame({"^a.*$": values[:, 0], "tag": ["t"] * 100, "*": values[:, 1]})
    frame.write_parquet(tmp_path / "a[1].parquet", row_group_size=30)
    matrix = features_of(read_table(tmp_path / "a[1].parquet")).X
    assert isinstance(matrix, np.memmap) == (memory_limit == 0)
    assert_array_equal(matrix, values, strict=True)


def test_npy_is_mapped_and_checked(tmp_path, small_batches):
    values = np.random.default_rng(0).random((50, 3), dtype="f4")
    np.save(tmp_path / "good.npy", values)
    table = read_table(tmp_path / "good.npy")
    assert features_of(table).X.filename == table.label
    assert_array_equal(features_of(table, ignore=["2"]).X, values[:, [0, 2]], strict=True)
    values[41, 1] = np.inf
    np.save(tmp_path / "bad.npy", values.astype(">f8"))
    with pytest.raises(ValueError, match="row 42, column 'column_2': 'inf'"):
        features_of(read_table(tmp_path / "bad.npy"))
