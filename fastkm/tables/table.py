"""A table's rows, as every reader returns them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from .errors import explained, quoted
from .memory import POLARS_CELL_BYTES, check_cells
from .names import find_column

SAMPLE_ROWS = 10_000
BATCH_CELLS = 2_000_000


@dataclass
class Table:
    """Rows held in memory. Cells from CSV and xlsx stay text, so they are written back as typed."""

    source: str
    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)  # What was skipped or assumed, for the summary.
    row_numbers: pl.Series | None = None  # Where each row stood in the file, if rows were skipped.
    separator: str = ","
    decimal: str | None = None  # The decimal mark, if the user gave it.
    needs_bom: bool = False  # Excel reads a UTF-8 CSV correctly only after a byte-order mark.

    @property
    def label(self) -> str:
        return source_label(self.source)

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def n_rows(self) -> int:
        return self.frame.height

    @property
    def is_on_disk(self) -> bool:
        """Whether `frame` holds only the first rows, and `batches` reads the file."""
        return False

    def find(self, wanted: str) -> str:
        """The name of the column that a user means by a name or a 1-based position."""
        return find_column(wanted, self.columns, self.label)

    def row_number(self, index: int) -> int:
        """The number that a spreadsheet shows beside this row of the file."""
        return index + 1 if self.row_numbers is None else self.row_numbers[index]

    def cells(self, name: str) -> pl.Series:
        """A column without its name, which Polars would take for a pattern if it looked like one."""
        return self.frame[name].alias("")

    def sample(self, name: str) -> pl.Series:
        """Some filled cells from all parts of a column."""
        cells = self.cells(name).drop_nulls()
        return cells.gather_every(len(cells) // SAMPLE_ROWS + 1)

    def strings(self, name: str) -> pl.Series:
        """A whole column as text, with one spelling of each accent and "" for an empty cell."""
        with explained(f"{self.label}: column {quoted(name)} does not hold text"):
            cells = pl.concat(batch.to_series().cast(pl.String) for batch in self.batches([name]))
        # Parquet stores a repeated text once, so a small file may hold a huge column.
        check_cells(self.label, int(cells.str.len_bytes().cast(pl.Int64).sum()), len(cells), POLARS_CELL_BYTES)
        return cells.fill_null("").str.normalize("NFC")

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """All rows of the named columns, a few at a time. Find a batch's columns by position."""
        frame = pl.DataFrame({str(at): self.cells(name) for at, name in enumerate(names)})
        return frame.iter_slices(batch_rows(len(names)))


def batch_rows(width: int) -> int:
    return max(1, BATCH_CELLS // width)


def source_label(source: str) -> str:
    return "standard input" if source == "-" else source
