import csv
import datetime
import decimal
import gzip
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from fastkm.core.files import atomic_write
from fastkm.tables.readers.reading import read_table
from fastkm.tables.writing import check_output, write_table

ADDED = {"cluster": np.array([1, 0]), "distance": np.array([0.5, 2.0])}
TYPED = 'code,day,x,n\n007,1/2/24,1.50,3\n010,"May 3, 2024",-2e0,4\n'
WRITTEN = 'code,day,x,n,cluster,distance\n007,1/2/24,1.50,3,1,0.5\n010,"May 3, 2024",-2e0,4,0,2.0\n'


def test_cells_travel_as_typed(saved, tmp_path, capfd):
    table = read_table(saved(TYPED))
    for name in [tmp_path / "out.csv", tmp_path / "out.csv.gz", tmp_path / "out.tsv", "-"]:
        write_table(table, ADDED, name)
    assert (tmp_path / "out.csv").read_text() == WRITTEN
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == WRITTEN
    assert (tmp_path / "out.tsv").read_text().endswith("010\tMay 3, 2024\t-2e0\t4\t0\t2.0\n")
    assert capfd.readouterr().out == WRITTEN


def test_parquet_gets_numbers_as_numbers(saved, tmp_path):
    write_table(read_table(saved(TYPED)), ADDED, tmp_path / "out.parquet")
    frame = pl.read_parquet(tmp_path / "out.parquet")
    assert frame.row(0) == ("007", "1/2/24", 1.5, 3, 1, 0.5)
    assert frame["n"].dtype == pl.Int64


def test_a_spreadsheets_dialect_is_kept(saved, tmp_path):
    write_table(read_table(saved("\ufeff名;x\na;1,5\nb;2\n")), ADDED, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode().startswith("\ufeff名;x;cluster;distance\na;1,5;1;0,5\n")


def test_clashing_names_lose_nothing(saved, tmp_path):
    table = read_table(saved("Cluster,cluster_2,x\na,b,1\nc,d,2\n"))
    assert write_table(table, ADDED, tmp_path / "out.csv") == ["cluster_3", "distance"]
    assert pl.read_csv(tmp_path / "out.csv").row(0) == ("a", "b", 1, 1, 0.5)


def test_formulas_stay_text(saved, tmp_path):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-5", "-1.5%", "a=b"]
    table = read_table(saved("x,=name\n" + "".join(f"1,{cell}\n" for cell in cells)))
    write_table(table, {}, tmp_path / "out.csv")
    written = [row[1] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert written == ["'=name", *("'" + cell for cell in cells[:5]), *cells[5:]]


def test_nested_values_become_json(saved, tmp_path):
    write_table(read_table(saved('{"x":1,"tags":["a","b"]}\n', "a.jsonl")), {}, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv").row(0) == (1, '["a", "b"]')


@pytest.mark.parametrize("source", ["in.npy", "in.parquet"])
@pytest.mark.parametrize(("name", "read"), [("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)])
def test_batches_stay_aligned(tmp_path, small_batches, source, name, read):
    values = np.arange(100.0).reshape(50, 2)
    np.save(tmp_path / "in.npy", values)
    pl.DataFrame(values).write_parquet(tmp_path / "in.parquet", row_group_size=13)
    write_table(read_table(tmp_path / source), {"cluster": np.arange(50)}, tmp_path / name)
    assert read(tmp_path / name).rows() == [(2 * row, 2 * row + 1, row) for row in range(50)]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_input_is_never_overwritten(saved, tmp_path, link):
    path = saved(TYPED)
    link(path, tmp_path / "link.csv")
    with pytest.raises(ValueError, match="is an input file"):
        write_table(read_table(path), ADDED, tmp_path / "link.csv")
    assert path.read_text() == TYPED


def test_redirected_input_is_never_overwritten(saved, monkeypatch):
    with saved(TYPED).open() as file:
        monkeypatch.setattr("sys.stdin", file)
        with pytest.raises(ValueError, match="is an input file"):
            check_output(file.name, "-")


def test_unusable_outputs_are_refused_early(tmp_path):
    with pytest.raises(ValueError, match="must end in"):
        check_output(tmp_path / "out.xlsx")
    with pytest.raises(OSError, match="folder does not exist"):
        check_output(tmp_path / "absent/out.csv")


def test_an_existing_file_survives_a_failure(saved, tmp_path):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_follow_the_umask_or_the_replaced_file(saved, tmp_path):
    old, new = saved("old"), tmp_path / "new"
    old.chmod(0o600)
    previous = os.umask(0o027)
    try:
        for path in (old, new):
            with atomic_write(path) as file:
                file.write(b"new")
    finally:
        os.umask(previous)
    assert [(path.read_text(), path.stat().st_mode & 0o777) for path in (old, new)] == [
        ("new", 0o600),
        ("new", 0o640),
    ]


def test_parquet_types_survive_the_batches(tmp_path, small_batches):
    frame = pl.DataFrame(
        {
            "a": [{"b": i} for i in range(9)],
            "a.b": np.arange(9) / 2,
            "kind": pl.Series(list("xyzxyzuvw"), dtype=pl.Categorical),
            "when": pl.Series(range(9)).cast(pl.Datetime("us", "Asia/Shanghai")),
            "price": pl.Series(range(9)).cast(pl.Decimal(9, 2)),
            "list": [[i, None] for i in range(9)],
            "none": [None] * 9,
        }
    )
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=4)
    write_table(read_table(tmp_path / "in.parquet"), {"cluster": np.arange(9)}, tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet").drop("cluster")
    assert written.schema == frame.schema and written.equals(frame)


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([decimal.Decimal("0.13")], pa.decimal256(50, 3)), "0.130"),
        (pa.array([0], pa.timestamp("s", "+05:30")), "1970-01-01 05:30:00.000+0530"),
        (pa.array(pd.period_range("2020-01", periods=1, freq="M")), "2020-01"),
        (pa.array(pd.period_range("2020-04", periods=1, freq="Q")), "2020Q2"),
        (pa.array([datetime.timedelta(hours=1)]), "1:00:00"),
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), '[["a", 1]]'),
        (pa.array(["=1"]).dictionary_encode(), "'=1"),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_columns_of_any_type_pass_through(tmp_path, column, text):
    parquet.write_table(pa.table({"x": [1.5], "z": column}), tmp_path / "in.parquet")
    for name in "out.parquet", "out.csv":
        write_table(read_table(tmp_path / "in.parquet"), {"distance": np.array([np.nan])}, tmp_path / name)
    assert parquet.read_table(tmp_path / "out.parquet")["z"] == parquet.read_table(tmp_path / "in.parquet")["z"]
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1] == ["1.5", text, ""]


@pytest.mark.parametrize("time", [pa.array([datetime.datetime(9999, 12, 31)]), pa.array([1], pa.timestamp("ns"))])
def test_old_parquet_times_are_unchanged(tmp_path, time):
    parquet.write_table(pa.table({"z": time}), tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    write_table(read_table(tmp_path / "in.parquet"), {}, tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["z"].chunk(0) == time


def test_naming_the_encoding_adds_no_byte_order_mark(saved, tmp_path):
    write_table(read_table(saved(TYPED), encoding="UTF-8"), ADDED, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == WRITTEN.encode()
