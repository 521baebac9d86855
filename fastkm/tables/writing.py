"""Writing the input rows with the results beside them."""

import gzip
import io
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from fastkm.core.files import STANDARD_OUTPUT, atomic_write, errors_naming

from .columns import Column, describe_columns
from .errors import explained
from .names import unused_name
from .numerals import are_plain_numbers, is_text
from .reading import PARQUET, format_suffix
from .table import Table

_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_SIGNED_NUMBER = r"^ *[-+](\p{Sc}?[\d.,][\d.,' ]*([eE][-+]?\d+)?[%\p{Sc}]?)? *$"


def refuse_overwrite(output: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> None:
    """Raise if `output` is one of the inputs, under any name or link, or redirected to standard input."""
    if os.fspath(output) == "-" or not os.path.isfile(output):
        return
    for source in inputs:
        try:
            status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
        except OSError:
            continue  # Nothing is there to overwrite.
        if os.path.samestat(status, os.stat(output)):
            raise ValueError(f"{output} is an input file; choose another name for the output")


def check_destination(target: str, *inputs: str | os.PathLike[str]) -> None:
    """Raise unless a file of any kind may be written there."""
    refuse_overwrite(target, *inputs)
    if Path(target).is_dir():
        raise IsADirectoryError(f"cannot write {target}: it is a folder")
    if not Path(target).parent.is_dir():
        raise FileNotFoundError(f"cannot write {target}: its folder does not exist")


def check_output(output: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> None:
    """Raise what `write_table` would, so that a command can fail before it fits."""
    target = os.fspath(output)
    check_destination(target, *inputs)
    suffix = format_suffix(target)
    if suffix not in ("", ".csv", ".tsv", ".txt") and not target.lower().endswith(PARQUET):
        raise ValueError(f"cannot write {target}: the name must end in .csv, .tsv, .csv.gz, .tsv.gz or .parquet")


def write_table(table: Table, added: Mapping[str, np.ndarray], output: str | os.PathLike[str]) -> list[str]:
    """Write the rows and the `added` columns to a file, or as CSV to standard output for "-".

    Returns the added columns' names, which get a suffix where the table already has them.
    """
    target = os.fspath(output)
    check_output(target, table.source)
    results: dict[str, np.ndarray] = {}
    for name, values in added.items():
        if len(values) != table.n_rows:
            raise ValueError(f"{len(values)} values of {name} do not fit {table.n_rows} rows")
        results[unused_name(name, [*table.columns, *results])] = values

    destination = _standard_output() if target == "-" else atomic_write(target)
    with explained(f"cannot write {target}"), destination as file:
        if format_suffix(target) in PARQUET:
            _write_parquet(table, results, file)
        elif target.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
                _write_delimited(table, results, cast(IO[bytes], packed), target)
        else:
            _write_delimited(table, results, file, target)
        file.flush()
    return list(results)


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    with errors_naming(STANDARD_OUTPUT):
        sys.stdout.flush()
        yield sys.stdout.buffer


def _joined_batches(table: Table, results: Mapping[str, np.ndarray]) -> Iterator[pl.DataFrame]:
    start = 0
    for batch in table.batches(table.columns):
        stop = start + batch.height
        yield batch.hstack([pl.Series(name, np.asarray(values[start:stop])) for name, values in results.items()])
        start = stop


def _write_parquet(table: Table, results: Mapping[str, np.ndarray], file: IO[bytes]) -> None:
    from .parquet import write_batches

    if table.row_numbers is not None:  # The formats without column types, all held in memory.
        typed = {name: _as_numbers(table.cells(name), column) for name, column in describe_columns(table).items()}
        table = Table(table.source, pl.DataFrame(typed))
    write_batches(_joined_batches(table, results), [*table.columns, *results], file)


def _as_numbers(cells: pl.Series, column: Column) -> pl.Series:
    """Integers or floats if every cell survives the change, else the text as it is."""
    if not (column.is_numeric and is_text(cells)):
        return cells
    values = column.style.parse(cells)
    if values.null_count() > cells.null_count() or cells.str.contains(r"^\s*(0\d+|\d{19,})\s*$").any():
        return cells
    integers = cells.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == cells.null_count() else values


def _write_delimited(table: Table, results: Mapping[str, np.ndarray], file: IO[bytes], target: str) -> None:
    # Semicolons and decimal commas stay, so the output opens in the spreadsheet that the input came from.
    suffix = format_suffix(target)
    keeps_separator = table.separator == ";" or (table.separator == "\t" and suffix != ".csv")
    separator = "\t" if suffix == ".tsv" else table.separator if keeps_separator else ","
    decimal_comma = separator != "," and any(
        column.is_numeric and column.style.decimal == "," for column in describe_columns(table).values()
    )
    header = _as_cells(pl.Series([*table.columns, *results])).to_frame().transpose()
    bom = "\ufeff" if table.needs_bom and target != "-" else ""
    file.write((bom + header.write_csv(separator=separator, include_header=False)).encode())
    for batch in _joined_batches(table, results):
        cells = pl.DataFrame([_as_cells(column) for column in batch])
        text = io.BytesIO()  # Polars' own errors of writing have no number, so a closed pipe would go unrecognised.
        cells.write_csv(text, separator=separator, include_header=False, decimal_comma=decimal_comma)
        file.write(text.getbuffer())


def _as_cells(column: pl.Series) -> pl.Series:
    """What CSV can hold, with an apostrophe before anything that a spreadsheet would run."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, [_as_json(cell) for cell in column.to_list()], pl.String)
    if not is_text(column):
        return column
    column = column.cast(pl.String)
    if are_plain_numbers(column):
        return column  # Far quicker than the patterns, and most columns are numbers.
    risky = column.str.contains(_FORMULA) & ~column.str.contains(_SIGNED_NUMBER)
    return ("'" + column).zip_with(risky, column).alias(column.name) if risky.any() else column


def _as_json(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
