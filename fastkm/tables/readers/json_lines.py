"""JSON Lines: one object a line. The same objects in one array are read too."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fastkm.tables.cells import from_objects
from fastkm.tables.libraries import LIBRARY_ERRORS, pa, pl
from fastkm.tables.memory import CELL_BYTES, PYTHON_CELL_BYTES, check_cells, count_lines
from fastkm.tables.table import Table


def read_json_lines(label: str, text: bytes) -> Table:
    n_lines = count_lines(text)
    n_cells = text.count(b",") + 2 * n_lines  # A comma or the end of a line follows each value.
    check_cells(label, len(text), n_cells, CELL_BYTES)
    is_array = text[:1000].lstrip().startswith(b"[")
    with suppress(*LIBRARY_ERRORS):
        frame = (pl.read_json if is_array else pl.read_ndjson)(text, infer_schema_length=None)
        if not any(map(_may_hide_numbers, frame)) and (is_array or frame.height == n_lines):
            return Table(label, frame.to_arrow(), is_typed=False)
    # Python's parser is slower, but it takes NaN and values of mixed types, and says where it fails.
    check_cells(label, len(text), n_cells, PYTHON_CELL_BYTES)
    columns: dict[str, list[Any]] = defaultdict(list)
    row_numbers: list[int] = []
    for number, record in _records(label, text, is_array):
        if not isinstance(record, dict):
            raise ValueError(f"{label}: {'item' if is_array else 'line'} {number} is not a JSON object")
        for name, value in record.items():
            columns[name] += [None] * (len(row_numbers) - len(columns[name])) + [value]
        row_numbers.append(number)
    arrays = [from_objects(cells + [None] * (len(row_numbers) - len(cells))) for cells in columns.values()]
    return Table(label, pa.Table.from_arrays(arrays, list(columns)), row_numbers=np.array(row_numbers), is_typed=False)


def _may_hide_numbers(column: pl.Series) -> bool:
    """Polars turns the numbers of a column that also has strings into text, where 1.125 could be taken for 1,125."""
    return column.dtype == pl.String and column.str.contains(r"^-?\d+\.\d+$").any()


def _records(label: str, text: bytes, is_array: bool) -> Iterator[tuple[int, Any]]:
    number = 1
    try:
        if is_array:
            yield from enumerate(json.loads(text), 1)
            return
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip():
                yield number, json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"{label}: line {number + error.lineno - 1} is not valid JSON: {error.msg}") from None
