"""Opening a file with the reader for its format."""

import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import polars as pl

from .arrays import ArrayTable
from .delimited import read_delimited
from .errors import explained, quoted
from .json_lines import read_json_lines
from .memory import PYTHON_CELL_BYTES, check_cells, count_lines, decompress_gzip
from .table import Table, source_label
from .workbook import read_workbook

PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".npy", *PARQUET, *_WORKBOOK, *_JSON_LINES)


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a file, or standard input for "-". Each option left as None is taken from the file."""
    source = os.fspath(path)
    suffix = format_suffix(source)
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {quoted(decimal)}")
    table: Table
    with explained(f"cannot read {source_label(source)}"):
        if suffix in PARQUET:
            from .parquet import ParquetTable  # Arrow is slow to import.

            table = ParquetTable(source)
        elif suffix == ".npy":
            table = ArrayTable(source)
        elif suffix in _WORKBOOK:
            table = read_workbook(source, sheet, header)
            table.needs_bom = True
        else:
            text, encoding = _read_text(source, encoding)
            is_json = suffix in _JSON_LINES or text.startswith('{"')
            table = read_json_lines(source, text) if is_json else read_delimited(source, text, header)
            table.needs_bom = encoding != "utf-8"
    if not (table.n_rows and table.columns):
        raise ValueError(f"{table.label} has no data rows")
    table.decimal = decimal
    return table


def read_documents(
    path: str | os.PathLike[str],
    column: str | None = None,
    *,
    encoding: str | None = None,
    **table_options: Any,
) -> tuple[Table, list[str]]:
    """A table and the texts in its `column`. A plain text file has one document a line.

    Standard input is a table if a column is named, and plain text otherwise.
    """
    source = os.fspath(path)
    name = column or "text"
    if format_suffix(source) in _TABLES or (source == "-" and column):
        table = read_table(source, encoding=encoding, **table_options)
    else:
        text, _ = _read_text(source, encoding)
        check_cells(source_label(source), len(text), count_lines(text), PYTHON_CELL_BYTES)
        # Unlike splitlines(), this keeps form feeds and Unicode separators inside their document.
        lines = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
        table = Table(source, pl.DataFrame({name: lines}))
    return table, table.strings(table.find(name)).to_list()


def format_suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _read_text(source: str, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that it had."""
    label = source_label(source)
    data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with explained(f"cannot read {label}"):
            data = decompress_gzip(label, data)
    encoding = encoding or json.detect_encoding(data)  # UTF-8, -16 or -32, by the first bytes.
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{label}: {error}; name its encoding with --encoding, such as gbk or cp1252") from error
    if not text or text.isspace():
        raise ValueError(f"{label} is empty")
    return text, encoding
