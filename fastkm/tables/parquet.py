"""Parquet, a few pages at a time. Arrow does it, because Polars holds whole row groups, which may be of any size."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import IO

import polars as pl
from pyarrow import ArrowException, parquet, types

from .errors import explained
from .table import SAMPLE_ROWS, Table, batch_rows

_READ_BYTES = 1 << 14  # For each column.


class ParquetTable(Table):
    """The rows stay on disk, and `frame` holds only the first."""

    def __init__(self, source: str) -> None:
        with open(source, "rb") as file:  # Also keeps Arrow from taking the name for a URL or a folder.
            if file.read(4) != b"PAR1":
                raise ValueError(f"{source} is empty or is not a Parquet file")
        with _reading(source):
            self._file = parquet.ParquetFile(os.path.abspath(source), buffer_size=_READ_BYTES, pre_buffer=False)
            head = next(self._file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
            super().__init__(source, pl.DataFrame(head))

    @property
    def n_rows(self) -> int:
        return self._file.metadata.num_rows

    @property
    def is_on_disk(self) -> bool:
        return True

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        places = [str(at) for at in range(len(names))]
        with _reading(self.source):
            for batch in self._file.iter_batches(batch_rows(len(names)), columns=names, use_threads=False):
                yield pl.DataFrame(batch.select(names).rename_columns(places))


def _reading(source: str) -> AbstractContextManager[None]:
    return explained(f"cannot read {source}", ArrowException, OSError)  # Arrow's OSError is a damaged page.


def write_batches(batches: Iterator[pl.DataFrame], names: Sequence[str], file: IO[bytes]) -> None:
    groups = (batch.to_arrow().rename_columns(names) for batch in batches)
    first = next(groups)
    repeating = [field.name for field in first.schema if not types.is_floating(field.type)]
    with (
        explained("cannot write these columns as Parquet", ArrowException),
        parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer,
    ):
        for group in chain([first], groups):
            writer.write_table(group)
