import csv
import datetime
import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pyarrow import parquet

from fastkm.tables.readers.reading import read_documents, read_table

from .helpers import features_of

CLEAN = "name,width,depth\nash,1.25,5.763\nelm,-2.5,5.554\noak,30,5.291\n"
VALUES = [[1.25, 5.763], [-2.5, 5.554], [30, 5.291]]
ROOT = Path(__file__).parents[2]
SEEDS = ROOT.parent / "shared/data/small"

FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "doubled tabs": CLEAN.replace(",", "\t").replace("\t30", "\t\t30"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", ").replace("elm", '"elm"'),
    "title": "Trees, measured\n\n" + CLEAN,
    "padded title": "Trees,,\n,,\n" + CLEAN,
    "export details": "Exported:,2024-01-02\nRows:,3\n\n" + CLEAN,
    "group names": ",size,size\n" + CLEAN,
    "units": CLEAN.replace("depth\n", "depth\n,(m),(m)\n"),
    "bare units": CLEAN.replace("depth\n", "depth\n,mm,kg/m2\n"),
    "dashes for units": CLEAN.replace("depth\n", "depth\n,-,-\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "some trailing separators": CLEAN.replace("5.554", "5.554,,"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("elm", "\n,,\n  \nelm") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,28.75,16.608\n",
    "json lines": '{"name":"ash","width":1.25,"depth":5.763}\n\n'
    '{"name":"elm","depth":5.554,"width":-2.5}\n{"name":"oak","width":30,"depth":"5.291"}',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(saved, form):
    table = read_table(saved(FORMS[form]))
    features = features_of(table)
    assert pl.DataFrame(table.rows)["name"].to_list() == ["ash", "elm", "oak"]
    assert features.feature_names == ["width", "depth"]
    assert_array_equal(features.X, VALUES)


def test_json_array(saved):
    assert read_table(saved('[{"x": 1}, {"x": 2.5}]', "a.json")).rows["x"].to_pylist() == [1, 2.5]


def test_gbk_needs_its_encoding(saved):
    path = saved(CLEAN.replace("width", "宽度").encode("gbk"))
    with pytest.raises(ValueError, match="encoding="):
        read_table(path)
    assert features_of(read_table(path, encoding="gbk")).feature_names == ["宽度", "depth"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_array_equal(features_of(read_table("-")).X, VALUES)


@pytest.mark.parametrize(
    ("content", "names", "first_row"),
    [
        ("1.5,2\n3,4\n", ["column_1", "column_2"], [1.5, 2]),
        ("1.5,2,a\n3,4,b\n", ["column_1", "column_2"], [1.5, 2]),
        ("Title\n1.5,2\n3,4\n", ["column_1", "column_2"], [1.5, 2]),
        ("pool,2006,2010\nJapan,28,9\nIran,25,40\n", ["2006", "2010"], [28, 9]),
        ("0,1\n0.5,2\n3,4\n", ["0", "1"], [0.5, 2]),
        ("leaf width\n1.5\n2\n", ["leaf width"], [1.5]),
        ("# by hand, in May\nx,y\n1.5,2\n3,4\n", ["x", "y"], [1.5, 2]),
        ("id,400,405,410\n1,0.5,0.2,0.4\n2,0.3,0.9,0.1\n", ["400", "405", "410"], [0.5, 0.2, 0.4]),
        ("x,y,tags;more\n1,5,a;b\n7,2,a;b\n", ["x", "y"], [1, 5]),
        ("x\n1,5\n2,25\n", ["x"], [1.5]),
    ],
)
def test_header_is_told_from_data(saved, content, names, first_row):
    features = features_of(read_table(saved(content)))
    assert features.feature_names == names
    assert features.X[0].tolist() == first_row
    assert len(features.X) == 2


def test_header_can_be_declared(saved):
    assert read_table(saved("400.5,401\n1,2\n"), header=True).columns == ["400.5", "401"]


def test_quotes_inside_cells_do_not_join_rows(saved):
    table = read_table(saved('item,x\n5" disk,1\nbolt 3",2\n"a, ""b""\nc",7\n'))
    assert pl.DataFrame(table.rows)["item"].to_list() == ['5" disk', 'bolt 3"', 'a, "b"\nc']


cells = st.text(st.sampled_from('ab ,;"\n\té'), max_size=5)


@given(st.lists(st.tuples(cells, st.integers(0, 9), cells), min_size=2, max_size=9), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("a", "n", "b"), *rows])
    assert pl.DataFrame(read_table(path).rows).fill_null("").rows() == [(a, str(n), b) for a, n, b in rows]


@pytest.mark.parametrize("block_bytes", [64, 1 << 23], ids=["threads", "serial"])
def test_short_rows_keep_their_places(saved, monkeypatch, block_bytes):
    monkeypatch.setattr("fastkm.tables.readers.delimited._LEAST_BLOCK_BYTES", block_bytes)
    lines = [",".join([str(i), "0.5", "7"][: 3 - i % 7 // 5 - (i == 13)]) for i in range(40)]
    table = read_table(saved("Title\n\nx,y,z\n" + "\n".join(lines)))
    X = features_of(table).X
    assert X[:, 0].tolist() == list(range(40)) and table.row_number(39) == 43
    assert np.isnan(X).sum(axis=1).tolist() == [2 - line.count(",") for line in lines]
    assert "10 row(s) end early" in table.notes[1]


@pytest.mark.parametrize("header", ["x,y,z,w\n", "x,y,z,w\n\n", ""])
def test_first_rows_with_gaps_are_data(saved, header):
    rows = features_of(read_table(saved(header + "1.5,,,\n,NA,2.5,\n" + "1.5,2,3,4\n" * 6)))
    assert len(rows.X) == 8 and sum(rows.missing.values()) == 6


def test_the_layout_can_be_declared(saved):
    table = read_table(saved("1:2\n3:4\na:b\n5:6\n"), separator=":", skip_rows=2)
    assert (table.rows.to_pydict(), table.row_number(0)) == ({"a": ["5"], "b": ["6"]}, 4)


def test_json_takes_nan_and_never_parses_a_number_again(saved):
    lines = '{"a": 1.125, "b": NaN}\n{"a": "1.234,5", "b": true}\n{"b": 2}\n'
    assert_array_equal(features_of(read_table(saved(lines, "a.jsonl"))).X, [[1.125, np.nan], [1234.5, 1], [np.nan, 2]])
    without_nan = '{"a": 1.125}\n{"a": "1.234,5"}\n'
    assert features_of(read_table(saved(without_nan, "a.jsonl"))).X.tolist() == [[1.125], [1234.5]]


def test_a_workbooks_hidden_sheets_errors_and_mixed_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["lo"], [1], [2]]:
        book.active.append(row)
    sheet, book["Sheet"].sheet_state = book.create_sheet("data"), "hidden"
    for row in [["x", "price"], [1, "1.234,5"], ["#N/A", "#DIV/0!"], [3, 1.125], [4, "2,25"]]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    rows = features_of(read_table(tmp_path / "book.xlsx"))
    assert_array_equal(rows.X, [[1, 1234.5], [np.nan, np.nan], [3, 1.125], [4, 2.25]])
    assert rows.unusable.tolist() == [1]
    assert read_table(tmp_path / "book.xlsx", sheet="Sheet").columns == ["lo"]


def test_a_parquet_folder_is_one_table(tmp_path, small_batches):
    for part in range(12):
        folder = tmp_path / f"g={part // 10}" / "site=a%2Fb"
        folder.mkdir(parents=True, exist_ok=True)
        columns = {"x": np.full(20, part, "i4" if part % 2 else "f8")} | ({"y": np.ones(20)} if part else {})
        parquet.write_table(pa.table(columns), folder / f"part.{part + 5}.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path)
    rows = features_of(table)
    assert_array_equal(rows.X, np.repeat([[0, np.nan], *([part, 1] for part in range(1, 12))], 20, axis=0))
    assert rows.left_out == {"g": "the folders' key", "site": "the folders' key"}
    assert set(table.strings("site")) == {"a/b"}


def test_tabs_need_no_quoting(saved):
    table = read_table(saved('text\tx\n"Hi" he said\t1\n"open\t2\nplain\t3\n'))
    assert table.rows["text"].to_pylist() == ['"Hi" he said', '"open', "plain"]


@pytest.mark.parametrize("header", ["name,x,y\n", ""])
def test_a_first_row_without_numbers_is_not_dropped(saved, header):
    assert read_table(saved(header + "bob,NA,NA\nal,1.5,2\ncy,3,4\n")).n_rows == 3
    with pytest.raises(ValueError, match="row 2, column 'x': 'unknown'"):
        features_of(read_table(saved("name,x,y\nbob,unknown,unknown\nal,1.5,2\ncy,3,4\ndi,5,1\n")))


def test_a_company_named_total_is_data(saved):
    table = read_table(saved("firm,x\nBP,3\nShell,4\nTotal,5\n"))
    assert table.n_rows == 3 and "says 'Total', but is not the sum" in table.notes[0]


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("data")
    day = datetime.date(2024, 1, 2)
    for row in [["Trees"], [], ["code", "day", "x"], ["007", day, 1.2345678901234e-12], ["008", day, 4]]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert pl.DataFrame(table.rows).row(1) == ("008", "2024-01-02", 4)
    assert table.row_number(0) == 4
    assert features_of(table).X.tolist() == [[1.2345678901234e-12], [4]]
    with pytest.raises(ValueError, match="its sheets are 'Sheet', 'data'"):
        read_table(tmp_path / "book.xlsx", sheet="other")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("a,b\n", "a.csv", "no data rows"),
        (",,\n,,\n", "a.csv", "no data"),
        ("a,a\n1,2\n", "a.csv", "2 columns are named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "a.csv", "row 3 has 3 cells"),
        ("a,b\nx,1,2\ny,3,4\nz,5,6\n", "a.csv", "row 2 has 3 cells"),
        ('a,b\n1,2\n3,"x\n6,7\n', "a.csv", "line 3 has an unmatched quote"),
        ('{"a":1}\n{"a":\n', "a.jsonl", "line 2 is not valid JSON"),
        ("country,2020\nJapan,28\nIran,25\n", "a.csv", "row 1, .* could be names or data; say which with header="),
        ("n,7,40\n" + "a,0.5,1.5\n" * 5, "a.csv", "could be names or data"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", "ended before"),
        ("", "a.parquet", "empty"),
        ("PAR1 and no more", "a.parquet", "cannot read"),
        ("", "a.npy", "not a complete"),
        ("", "a.xlsx", "cannot read"),
    ],
)
def test_bad_files_get_one_line(saved, content, name, message):
    with pytest.raises(ValueError, match=message) as caught:
        read_table(saved(content, name))
    assert "\n" not in str(caught.value)


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, 1], dtype=object))
    with pytest.raises(ValueError, match="objects"):
        read_table(tmp_path / "a.npy")


def test_documents(saved):
    table, texts = read_documents(saved('one, "two\r\n\r\n三\x0c四\r\n', "notes.txt"))
    assert texts == ['one, "two', "", "三\x0c四"]
    assert table.columns == ["text"]
    assert read_documents(saved('Body,tag\n"a, b",x\n,y\n'), "body")[1] == ["a, b", ""]


def test_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['polars'] = None; import fastkm.tables.clustering"
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "pip install 'fastkm[cli]'" in run.stderr.splitlines()[-1]


@pytest.mark.skipif(not SEEDS.exists(), reason="needs the seeds data in ../shared/data")
def test_original_seeds_file_equals_the_tidy_one():
    original = features_of(read_table(SEEDS / "seeds_dataset.txt"), ignore=["8"])
    assert_array_equal(original.X, np.loadtxt(SEEDS / "seeds_dataset.txt")[:, :7])
    assert_array_equal(original.X, features_of(read_table(SEEDS / "seeds.csv")).X)
