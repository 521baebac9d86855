"""Small files that would outgrow the memory are refused before a reader runs out of it."""

import gzip
import struct
import tracemalloc
import zipfile

import openpyxl
import polars as pl
import pytest

from fastkm.core import memory
from fastkm.tables.readers.reading import read_documents, read_table


@pytest.fixture(autouse=True)
def sixteen_megabytes(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 16_000_000)


def test_a_gzip_is_not_decompressed_past_the_limit(saved):
    path = saved(gzip.compress(b"1,2\n" * 250_000) * 200, "t.csv.gz")
    tracemalloc.start()
    with pytest.raises(MemoryError, match="t.csv.gz expands past the limit of 2 MB, which is 1/8 of the free memory"):
        read_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16_000_000


def test_a_gzip_at_the_limit_is_read_whole(saved):
    line = b"1.23456789,2.345678\n"
    assert read_table(saved(gzip.compress(line * 50_000) * 2, "t.csv.gz")).n_rows == 100_000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("short_cells.csv", "a,b\n" + "1,2\n" * 400_000),
        ("empty_rows.csv", "a,b,c,d,e,f,g,h\n" + "1,2,3,4,5,6,7,8\n" * 300 + "\n" * 100_000),
        ("records.jsonl", '{"a":1}\n' * 240_000),
        ("lines.txt", "ab\n" * 200_000),
    ],
    ids=lambda value: value[:15],
)
def test_text_within_the_limit_may_still_have_too_many_cells(saved, name, text):
    with pytest.raises(MemoryError, match=rf"{name}.gz needs about \d+ MB for its [\d,]+ cells, but 16 MB are free"):
        read_documents(saved(gzip.compress(text.encode()), f"{name}.gz"))


def test_a_workbook_is_refused_for_its_stated_size_or_for_a_false_one(tmp_path):
    path = tmp_path / "t.xlsx"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 3_000_000)
    with pytest.raises(MemoryError, match="t.xlsx expands past the limit of 2 MB"):
        read_table(path)
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 3_000_000), struct.pack("<I", 100)))
    with pytest.raises(ValueError, match="t.xlsx: the archive is damaged"):
        read_table(path)


def test_a_sheet_with_a_far_cell_is_refused(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["Z10000"] = 1
    workbook.save(tmp_path / "t.xlsx")
    with pytest.raises(MemoryError, match="sheet 'Sheet' needs about 42 MB for its 260,000 cells"):
        read_table(tmp_path / "t.xlsx")


def test_a_parquet_column_of_repeated_text_is_refused(tmp_path):
    pl.DataFrame({"text": ["word " * 100] * 30_000}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(MemoryError, match="t.parquet needs about 31 MB"):
        read_documents(tmp_path / "t.parquet")
