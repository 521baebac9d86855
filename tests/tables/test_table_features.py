import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastkm.tables import read_table, select_features, select_model_features

MIXED = "Name,Leaf Width,height,zip,day,kind\na,1.5,7,01234,2024-01-02,1\nb,2.5,9,98765,2024-01-03,2\n"


def test_numeric_columns_are_chosen_and_the_rest_explained(saved):
    features = select_features(read_table(saved(MIXED)), truth="KIND")
    assert features.names == ["Leaf Width", "height"]
    assert features.truth.tolist() == ["1", "2"]
    assert features.left_out == {
        "Name": "text",
        "zip": "codes with leading zeros",
        "day": "text",
        "kind": "the known classes",
    }


def test_names_forgive_case_and_spacing_and_may_be_positions(saved):
    table = read_table(saved(MIXED))
    assert select_features(table, ["3", "leaf_width"]).matrix.tolist() == [[7, 1.5], [9, 2.5]]
    assert select_features(table, ignore=[" HEIGHT", "6"]).names == ["Leaf Width"]
    assert select_model_features(table, ["Height", "leafwidth"]).names == ["height", "Leaf Width"]
    with pytest.raises(ValueError, match="no column '3'; its columns are 'Name'"):
        select_model_features(table, ["3"])


def test_a_name_that_fits_two_columns_is_refused(saved):
    table = read_table(saved("ab,AB\n1,2\n"))
    assert select_features(table, ["AB"]).matrix.tolist() == [[2]]
    with pytest.raises(ValueError, match="could be any of 'ab', 'AB'"):
        select_features(table, ["Ab"])


@pytest.mark.parametrize(
    ("cell", "problem"),
    [("", "the cell is empty"), ("n/a", "'n/a'"), ("inf", "'inf'"), ("5,763", "'5,763' could be a decimal")],
)
def test_a_bad_cell_is_named_with_its_row_in_the_file(saved, small_batches, cell, problem):
    content = "Title\n\nx,y\n" + "1.5,2.25\n" * 30 + f'\n1.5,"{cell}"\n1.5,2.25\n'
    with pytest.raises(ValueError, match=f"row 35, column 'y': {problem}"):
        select_features(read_table(saved(content)))


def test_a_bad_first_row_is_not_taken_for_a_title_or_header(saved):
    with pytest.raises(ValueError, match=r"row 2, column 'x': '\\x1b\[31m'"):
        select_features(read_table(saved("name,x\na,\x1b[31m\nb,2\nc,3\nd,4\n")))


def test_no_numeric_column(saved):
    with pytest.raises(ValueError, match=r"no numeric column.*'a' \(text\)"):
        select_features(read_table(saved("a,b\nx,y\n")))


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
        (["1.234", "5.678"], [1.234, 5.678]),
    ],
)
def test_numbers_as_people_write_them(saved, cells, values):
    content = "name;x\n" + "".join(f"a;{cell}\n" for cell in cells)
    assert select_features(read_table(saved(content))).matrix[:, 0].tolist() == values


@pytest.mark.parametrize("cells", [("192.168.100.200", "192.168.100.201"), ("1.20.300", "1.21.100")])
def test_dotted_names_are_not_thousands(saved, cells):
    features = select_features(read_table(saved("host,load\n{},1.250\n{},2.500\n".format(*cells))))
    assert features.names == ["load"]
    assert features.matrix.tolist() == [[1.25], [2.5]]


def test_an_ambiguous_mark_needs_the_option(saved):
    path = saved("x;y\n1,234;7\n5,678;9\n")
    with pytest.raises(ValueError, match="row 2, column 'x': '1,234' could be.*--decimal"):
        select_features(read_table(path))
    assert select_features(read_table(path, decimal=",")).matrix[0, 0] == 1.234
    assert select_features(read_table(path, decimal=".")).matrix[0, 0] == 1234


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", range(1, 31), True),
        ("n", [3, 0, 4, 1, 2], True),
        ("n", range(100, 400, 7), True),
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
    assert (table.columns[0] in select_features(table).left_out) == is_id
    assert select_features(table, ["1"]).matrix[:, 0].tolist() == list(values)


@pytest.mark.parametrize("memory_limit", [0, 1 << 20])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_parquet_beyond_the_limit_stays_on_disk(tmp_path, small_batches, memory_limit, dtype):
    values = np.random.default_rng(0).random((100, 2)).astype(dtype)
    frame = pl.DataFrame({"^a.*$": values[:, 0], "tag": ["t"] * 100, "*": values[:, 1]})
    frame.write_parquet(tmp_path / "a[1].parquet", row_group_size=30)
    matrix = select_features(read_table(tmp_path / "a[1].parquet"), memory_limit=memory_limit).matrix
    assert isinstance(matrix, np.memmap) == (memory_limit == 0)
    assert_array_equal(matrix, values, strict=True)


def test_npy_is_mapped_and_checked(tmp_path, small_batches):
    values = np.random.default_rng(0).random((50, 3), dtype="f4")
    np.save(tmp_path / "good.npy", values)
    table = read_table(tmp_path / "good.npy")
    assert select_features(table).matrix.filename == table.source
    assert_array_equal(select_features(table, ignore=["2"]).matrix, values[:, [0, 2]], strict=True)
    values[41, 1] = np.nan
    np.save(tmp_path / "bad.npy", values.astype(">f8"))
    with pytest.raises(ValueError, match="row 42, column 'column_2': 'nan'"):
        select_features(read_table(tmp_path / "bad.npy"))
