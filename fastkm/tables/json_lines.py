"""JSON Lines: one object a line."""

import json

import polars as pl

from .memory import POLARS_CELL_BYTES, check_cells, count_lines
from .table import Table, source_label


def read_json_lines(source: str, text: str) -> Table:
    # A comma or the end of a line follows each value, and each line is also split off as a string.
    check_cells(source_label(source), len(text), text.count(",") + 2 * count_lines(text), POLARS_CELL_BYTES)
    if text.lstrip().startswith("["):  # The same records, saved as one array.
        frame = pl.read_json(text.encode(), infer_schema_length=None)
        return Table(source, frame, row_numbers=pl.int_range(1, frame.height + 1, eager=True))
    lines = pl.Series(text.split("\n"))
    row_numbers = lines.str.contains(r"\S").arg_true() + 1
    try:
        frame = pl.read_ndjson(text.encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars does not say where it failed.
        for number in row_numbers:
            if problem := _problem(lines[number - 1]):
                raise ValueError(f"{source_label(source)}: line {number} {problem}") from None
        raise
    return Table(source, frame, row_numbers=row_numbers)


def _problem(line: str) -> str | None:
    constants: list[str] = []  # Python writes and reads NaN and Infinity, which JSON lacks.
    try:
        record = json.loads(line, parse_constant=constants.append)
    except json.JSONDecodeError as error:
        return f"is not valid JSON: {error.msg}"
    if constants:
        return f"holds {constants[0]}, which is not a finite number"
    return None if isinstance(record, dict) else "is not a JSON object"
