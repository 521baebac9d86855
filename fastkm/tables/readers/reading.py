"""Opening a table with the reader for its format."""

import codecs
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

from fastkm.tables.errors import explained
from fastkm.tables.libraries import LIBRARY_ERRORS, pl
from fastkm.tables.memory import PYTHON_CELL_BYTES, check_cells, count_lines, decompress_gzip
from fastkm.tables.table import Table

from .arrays import read_npy
from .delimited import read_delimited
from .frames import frame_table
from .json_lines import read_json_lines
from .options import ReadOptions

PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", ".npy", *PARQUET, *_WORKBOOK, *_JSON_LINES)


def read_table(source: Any, **options: Any) -> Table:
    """A dataframe, a file, or standard input for "-". The options are those of `ReadOptions`."""
    if isinstance(source, Table):
        return source
    settings = ReadOptions(**options)
    table = _read_file(os.fspath(source), settings) if isinstance(source, str | os.PathLike) else frame_table(source)
    if not (table.n_rows and table.columns):
        raise ValueError(f"{table.label} has no data rows")
    table.decimal = settings.decimal
    return table


def read_documents(path: str | os.PathLike[str], column: str | None = None, **options: Any) -> tuple[Table, list[str]]:
    """A table and the texts in its `column`. A plain text file has one document a line.

    Standard input is a table if a column is named, and plain text otherwise.
    """
    path, name = os.fspath(path), column or "text"
    if format_suffix(path) in _TABLES or (path == "-" and column) or os.path.isdir(path):
        table = read_table(path, **options)
    else:
        text, _ = _read_text(path, options.get("encoding"))
        check_cells(_label(path), len(text), count_lines(text), PYTHON_CELL_BYTES)
        # Unlike splitlines(), this keeps form feeds and Unicode separators inside their document.
        lines = [line.removesuffix("\n") for line in io.StringIO(text.decode(), newline=None)]
        table = Table(_label(path), pl.DataFrame({name: lines}).to_arrow())
    return table, table.strings(table.find(name)).to_list()


def format_suffix(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def _read_file(path: str, options: ReadOptions) -> Table:
    suffix, label = format_suffix(path), _label(path)
    with explained(f"cannot read {label}", *LIBRARY_ERRORS):
        if suffix in PARQUET or os.path.isdir(path):
            from .parquet import ParquetTable  # Each reader's library takes time to import.

            return ParquetTable(path)
        if suffix in _WORKBOOK:
            from .workbook import read_workbook

            return read_workbook(path, options)
        if suffix == ".npy":
            return read_npy(path)
        text, needs_bom = _read_text(path, options.encoding)
        is_json = suffix in _JSON_LINES or text.startswith(b'{"')
        table = read_json_lines(label, text) if is_json else read_delimited(label, text, options)
    table.needs_bom = needs_bom
    return table


def _read_text(path: str, encoding: str | None) -> tuple[bytes, bool]:
    """The text as UTF-8, and whether it was anything but that without a byte-order mark."""
    label = _label(path)
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = decompress_gzip(label, data)
    try:
        codec = codecs.lookup(encoding or json.detect_encoding(data)).name  # UTF-8, -16 or -32, by the first bytes.
        text = data if codec == "utf-8" and data.isascii() else data.decode(codec).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{label}: {error}; name its encoding with encoding=..., such as gbk or cp1252") from error
    if not text or text.isspace():
        raise ValueError(f"{label} is empty")
    return text, codec != "utf-8" or data.startswith(codecs.BOM_UTF8)


def _label(path: str) -> str:
    return "standard input" if path == "-" else path
