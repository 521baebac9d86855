"""A table's rows, as every reader returns them."""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from fastkm.core.lazy import lazy

from .cells import as_text
from .errors import explained, quoted
from .libraries import LIBRARY_ERRORS, pa, pl
from .memory import CELL_BYTES, check_cells
from .names import ColumnFinder

BATCH_CELLS = 1 << 20
# Each batch has a cost for each column, so a wide table needs this many rows to stay linear in its width.
LEAST_BATCH_ROWS = 128
_MOST_SAMPLE_ROWS, _SAMPLE_RUN = 5000, 100
# Each holds a batch.
_MOST_THREADS = 8

_Result = TypeVar("_Result")


@dataclass(eq=False)
class Table:
    """Rows held in memory. Cells from CSV stay text, so they are written back as typed."""

    #: What messages call the table.
    label: str
    #: An Arrow table. For a table on disk, only its first rows.
    rows: Any
    #: What was skipped or assumed, for the summary.
    notes: list[str] = field(default_factory=list)
    #: Where each row stood in the file, if rows were skipped. Otherwise they count from `first_row`.
    row_numbers: np.ndarray | None = None
    first_row: int = 1
    #: Columns that the format itself marks as no data, with the reason.
    keys: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    #: The decimal mark, if the user gave it.
    decimal: str | None = None
    #: Excel reads a UTF-8 CSV correctly only after a byte-order mark.
    needs_bom: bool = False
    #: Whether the format has column types, so that a column of text is meant as text.
    is_typed: bool = True
    #: The columns in which every cell has been read as a number or as missing, so that none is a formula.
    checked: set[str] = field(default_factory=set)
    #: Whether the user gave a pandas dataframe, and so gets one back.
    is_pandas: bool = False

    #: Whether `rows` are only the first, and `batches` reads the file.
    is_on_disk = False

    def __post_init__(self) -> None:
        self.columns: list[str] = self.rows.column_names
        for name, count in Counter(self.columns).items():
            if count > 1:
                raise ValueError(f"{self.label}: {count} columns are named {quoted(name)}; rename them")
        self.find = ColumnFinder(self.columns, self.label)
        pandas = json.loads((self.rows.schema.metadata or {}).get(b"pandas", "{}"))
        self.keys |= {name: "the index" for name in pandas.get("index_columns", ()) if isinstance(name, str)}

    @property
    def n_rows(self) -> int:
        return self.rows.num_rows

    def row_number(self, index: int) -> int:
        """The number that a spreadsheet shows beside this row of the file."""
        return index + self.first_row if self.row_numbers is None else int(self.row_numbers[index])

    def cell_error(self, index: int, name: str, problem: str) -> ValueError:
        return ValueError(f"{self.label}: row {self.row_number(index)}, column {quoted(name)}: {problem}")

    @lazy
    def sample(self) -> Any:
        """Runs of rows from all parts of `rows`."""
        size = sample_rows(len(self.columns))
        if self.rows.num_rows <= size:
            return self.rows
        starts = np.linspace(0, self.rows.num_rows - _SAMPLE_RUN, size // _SAMPLE_RUN, dtype=int)
        return pa.concat_tables(self.rows.slice(start, _SAMPLE_RUN) for start in starts.tolist())

    def strings(self, name: str) -> pl.Series:
        """A whole column as text, with one spelling of each accent and "" for an empty cell."""
        parts, n_bytes = [], 0
        with explained(f"{self.label}: column {quoted(name)} does not hold text", *LIBRARY_ERRORS):
            for batch in self.batches([name]):
                parts.append(as_text(batch, 0))
                n_bytes += int(parts[-1].str.len_bytes().cast(pl.Int64).sum())
        # Parquet stores a repeated text once, so a small file may hold a huge column.
        check_cells(self.label, n_bytes, self.n_rows, CELL_BYTES)
        return pl.concat(parts).fill_null("").str.normalize("NFC")

    def batches(self, names: Sequence[str], width: int = 0) -> Iterator[Any]:
        """All rows of the named columns, as small Arrow tables. `width` is a row's cells, if it has lists."""
        rows, step = self.rows if names == self.columns else self.rows.select(names), batch_rows(width or len(names))
        if self.n_rows <= step:
            return iter([rows])
        return (rows.slice(start, step) for start in range(0, self.n_rows, step))


def batch_rows(width: int) -> int:
    return max(LEAST_BATCH_ROWS, BATCH_CELLS // max(width, 1))


def sample_rows(width: int) -> int:
    return min(_MOST_SAMPLE_ROWS, max(_SAMPLE_RUN, 200_000 // max(width, 1)))


def map_batches(job: Callable[[Any], _Result], batches: Iterable[Any]) -> Iterator[_Result]:
    """The job's result for each batch, in order. A few threads work ahead, since Polars gives one column one thread."""
    n_threads, pending = min(pl.thread_pool_size(), _MOST_THREADS), deque[Future[_Result]]()
    with ThreadPoolExecutor(n_threads) as pool:
        for batch in batches:
            pending.append(pool.submit(job, batch))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
