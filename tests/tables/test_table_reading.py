import datetime
import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from fastkm.tables import read_documents, read_table, select_features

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
    features = select_features(table)
    assert table.frame["name"].to_list() == ["ash", "elm", "oak"]
    assert features.names == ["width", "depth"]
    assert_array_equal(features.matrix, VALUES)


def test_json_array(saved):
    assert read_table(saved('[{"x": 1}, {"x": 2.5}]', "a.json")).frame.rows() == [(1,), (2.5,)]


def test_gbk_needs_its_encoding(saved):
    path = saved(CLEAN.replace("width", "宽度").encode("gbk"))
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path)
    assert select_features(read_table(path, encoding="gbk")).names == ["宽度", "depth"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_array_equal(select_features(read_table("-")).matrix, VALUES)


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
        ("x\n1,5\n2,25\n", ["x"], [1.5]),
    ],
)
def test_header_is_told_from_data(saved, content, names, first_row):
    features = select_features(read_table(saved(content)))
    assert features.names == names
    assert features.matrix[0].tolist() == first_row
    assert len(features.matrix) == 2


def test_header_can_be_declared(saved):
    assert read_table(saved("400.5,401\n1,2\n"), header=True).columns == ["400.5", "401"]


def test_quotes_inside_cells_do_not_join_rows(saved):
    table = read_table(saved('item,x\n5" disk,1\nbolt 3",2\n"a, ""b""\nc",7\n'))
    assert table.frame["item"].to_list() == ['5" disk', 'bolt 3"', 'a, "b"\nc']


def test_a_company_named_total_is_data(saved):
    assert read_table(saved("firm,x\nBP,3\nShell,4\nTotal,5\n")).n_rows == 3


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("data")
    day = datetime.date(2024, 1, 2)
    for row in [["Trees"], [], ["code", "day", "x"], ["007", day, 1.2345678901234e-12], ["008", day, 4]]:
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx")
    assert table.frame.row(1) == ("008", "2024-01-02", "4")
    assert table.row_number(0) == 4
    assert select_features(table).matrix.tolist() == [[1.2345678901234e-12], [4]]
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
        ('a,b\n1,2\n3,"x\n6,7\n', "a.csv", "row 3 has an unmatched quote"),
        ('{"a":1}\n{"a":\n', "a.jsonl", "line 2 is not valid JSON"),
        ('{"a":NaN}\n', "a.jsonl", "line 1 holds NaN"),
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
    code = "import sys; sys.modules['polars'] = None; import fastkm.tables"
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "pip install 'fastkm[cli]'" in run.stderr.splitlines()[-1]


@pytest.mark.skipif(not SEEDS.exists(), reason="needs the seeds data in ../shared/data")
def test_original_seeds_file_equals_the_tidy_one():
    original = select_features(read_table(SEEDS / "seeds_dataset.txt"), ignore=["8"])
    assert_array_equal(original.matrix, np.loadtxt(SEEDS / "seeds_dataset.txt")[:, :7])
    assert_array_equal(original.matrix, select_features(read_table(SEEDS / "seeds.csv")).matrix)
