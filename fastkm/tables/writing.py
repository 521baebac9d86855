"""Writing the input rows with the results beside them."""

import gzip
import io
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from fastkm.core.files import STANDARD_OUTPUT, atomic_write, errors_naming
from fastkm.tables.columns.kinds import NUMBERS, Column, describe_columns
from fastkm.tables.columns.values import numbers
from fastkm.tables.readers.reading import PARQUET, format_suffix

from .cells import MIXED, for_polars, is_number, is_text
from .errors import explained
from .libraries import LIBRARY_ERRORS, pa, pl
from .names import unused_name
from .table import Table, map_batches

_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_SIGNED_NUMBER = r"^ *(--+|[-+])(\p{Sc}?[\d.,][\d.,' ]*([eE][-+]?\d+)?[%\p{Sc}]?)? *$"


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
    for folder in filter(os.path.isdir, inputs):
        if target != "-" and Path(target).resolve().is_relative_to(Path(folder).resolve()):
            raise ValueError(f"{target} is inside the input folder; choose another place for the output")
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


def write_table(table: Table, added: Mapping[str, Any], output: str | os.PathLike[str]) -> list[str]:
    """Write the rows and the `added` columns to a file, or as CSV to standard output for "-". NaN is an empty cell.

    An added column is an array of numbers, or a Polars series of text.
    Returns the added columns' names, which get a suffix where the table already has them.
    """
    target = os.fspath(output)
    check_output(target, table.label)
    results: dict[str, Any] = {}
    for name, values in added.items():
        if len(values) != table.n_rows:
            raise ValueError(f"{len(values)} values of {name} do not fit {table.n_rows} rows")
        results[unused_name(name, [*table.columns, *results])] = values

    destination = _standard_output() if target == "-" else atomic_write(target)
    with explained(f"cannot write {target}", *LIBRARY_ERRORS), destination as file:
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


def _joined_batches(table: Table, results: Mapping[str, np.ndarray]) -> Iterator[Any]:
    start = 0
    for batch in table.batches(table.columns):
        stop = start + batch.num_rows
        for name, values in results.items():
            part = values[start:stop]
            cells = (
                part.cast(pl.String) if isinstance(part, pl.Series) else pl.Series(np.asarray(part), nan_to_null=True)
            )
            batch = batch.append_column(name, cells.to_arrow())
        yield batch
        start = stop


def _write_parquet(table: Table, results: Mapping[str, np.ndarray], file: IO[bytes]) -> None:
    from pyarrow import parquet

    if not table.is_typed:  # These formats are all held in memory.
        columns = map(_as_numbers, table.rows.columns, describe_columns(table).values())
        table = Table(table.label, pa.Table.from_arrays(list(columns), table.columns))
    batches = _joined_batches(table, results)
    first = next(batches)
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch)


def _as_numbers(cells: Any, column: Column) -> Any:
    """Integers or floats if every cell survives the change, else the text as it is."""
    if not is_text(cells.type):
        return cells
    texts = pl.Series(cells.flatten()[0] if cells.type == MIXED else cells)
    if (
        column.kind != NUMBERS
        or column.style.unit
        or texts.str.contains(r"^\s*(0\d+|\d{19,}|(?i:true|false))\s*$").any()
    ):
        return texts.to_arrow()
    values = pl.Series(numbers(pa.Table.from_arrays([cells], [""]), [column.style])[:, 0], nan_to_null=True)
    if values.is_infinite().any():
        return texts.to_arrow()
    integers = texts.cast(pl.Int64, strict=False)
    return (integers if integers.null_count() == values.null_count() else values).to_arrow()


def _write_delimited(table: Table, results: Mapping[str, np.ndarray], file: IO[bytes], target: str) -> None:
    # Semicolons and decimal commas stay, so the output opens in the spreadsheet that the input came from.
    suffix = format_suffix(target)
    keeps_separator = table.separator == ";" or (table.separator == "\t" and suffix != ".csv")
    separator = "\t" if suffix == ".tsv" else str(table.separator) if keeps_separator else ","
    decimal_comma = separator != "," and any(
        column.kind == NUMBERS and column.style.decimal == "," for column in describe_columns(table).values()
    )
    header = _as_text(pl.Series([*table.columns, *results])).to_frame().transpose()
    bom = "\ufeff" if table.needs_bom and target != "-" else ""
    file.write((bom + header.write_csv(separator=separator, include_header=False)).encode())
    job = partial(_as_csv, checked=table.checked, separator=separator, decimal_comma=decimal_comma)
    for text in map_batches(job, _joined_batches(table, results)):
        file.write(text.getbuffer())


def _as_csv(batch: Any, checked: set[str], **dialect: Any) -> io.BytesIO:
    """In memory, because Polars' own errors of writing have no number, so a closed pipe would go unrecognised."""
    columns = batch.columns
    for at, field in enumerate(batch.schema):
        if not _is_native(field):
            columns[at] = for_polars(columns[at], field).to_arrow()
    frame = pl.DataFrame(pa.Table.from_arrays(columns, list(map(str, range(len(columns))))))
    # Few columns hold a formula, and one look at all the text finds them.
    unchecked = (frame.to_series(at) for at, name in enumerate(batch.column_names) if name not in checked)
    if texts := [column for column in unchecked if column.dtype == pl.String]:
        are_risky: Any = _are_formulas(pl.concat(texts)).to_numpy().reshape(len(texts), -1).any(axis=1)
        frame = frame.with_columns(_as_text(column).alias(column.name) for column in compress(texts, are_risky))
    text = io.BytesIO()
    frame.write_csv(text, include_header=False, **dialect)
    return text


def _is_native(field: Any) -> bool:
    """Whether Polars takes the column as it is."""
    kind = field.type
    return (kind == pa.large_string() or (is_number(kind) and not pa.types.is_decimal(kind))) and not field.metadata


def _are_formulas(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA).fill_null(False)
    return risky.scatter(risky.arg_true(), ~cells.filter(risky).str.contains(_SIGNED_NUMBER))


def _as_text(cells: pl.Series) -> pl.Series:
    """With an apostrophe before anything that a spreadsheet would run."""
    return ("'" + cells).zip_with(_are_formulas(cells), cells)
