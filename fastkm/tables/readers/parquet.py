"""A Parquet file or a folder of them, a few pages at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from pyarrow import parquet

from fastkm.tables.cells import is_list
from fastkm.tables.errors import explained
from fastkm.tables.libraries import LIBRARY_ERRORS, pa, pl
from fastkm.tables.table import Table, batch_rows, sample_rows

_READ_BYTES = 1 << 14  # For each column.
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class ParquetTable(Table):
    """The rows stay on disk. The folders' names of the form key=value become columns."""

    is_on_disk = True

    def __init__(self, path: str) -> None:
        self._paths, self._time_unit = _data_files(Path(path)), "us"
        self._partitions = _partitions([file.relative_to(path).parent for file in self._paths])
        self._n_rows, old_times = 0, set()
        for file in self._files():
            with _reading(path):
                self._n_rows += file.metadata.num_rows
                old_times |= {column.path for column in file.schema if column.physical_type == "INT96"}
        # The old type of time has both nanoseconds and any year, and Arrow's has one or the other.
        if old_times and all(_fits_nanoseconds(file, old_times) for file in self._files()):
            self._time_unit = "ns"
        with _reading(path):
            schemas = [file.schema_arrow for file in self._files()]
            schema = pa.unify_schemas(schemas, promote_options="permissive") if schemas[1:] else schemas[0]
        keys = [name for name in self._partitions if name not in schema.names]
        for name in keys:
            schema = schema.append(pa.field(name, self._partitions[name].type))
        self._schema = schema
        super().__init__(path, schema.empty_table() if not self._n_rows else self._head(schema))
        self.keys |= dict.fromkeys(keys, "the folders' key")

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def batches(self, names: Sequence[str], width: int = 0) -> Iterator[Any]:
        if self.rows.num_rows == self.n_rows:
            return super().batches(names, width)
        fields = [self._schema.field(name) for name in names]
        lists = [self.rows.column(field.name) for field in fields if is_list(field.type)]
        width = width or len(names) + sum(cells.nbytes // (4 * len(cells)) for cells in lists)
        return self._read(pa.schema(fields, self._schema.metadata), batch_rows(width))

    def _head(self, schema: Any) -> Any:
        parts, size = [], sample_rows(len(schema))
        for batch in self._read(schema, size):
            parts.append(batch)
            if sum(map(len, parts)) >= size:
                break
        return pa.concat_tables(parts)

    def _read(self, schema: Any, n_rows: int) -> Iterator[Any]:
        for at, file in enumerate(self._files()):
            with _reading(str(self._paths[at])):
                stored = set(file.schema_arrow.names)
                wanted = [name for name in schema.names if name in stored]
                for batch in file.iter_batches(n_rows, columns=wanted, use_threads=False):
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    for name in set(schema.names) - stored:
                        key = self._partitions.get(name)
                        kind = schema.field(name).type
                        columns[name] = pa.nulls(len(batch), kind) if key is None else pa.repeat(key[at], len(batch))
                    yield pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)

    def _files(self) -> Iterator[Any]:
        """Each file, open until the next is asked for."""
        for path in self._paths:
            with open(path, "rb") as start:
                if start.read(4) != b"PAR1":
                    raise ValueError(f"{path} is empty or is not a Parquet file")
            with _reading(str(path)):
                # An absolute path keeps Arrow from taking the name for a URL.
                file = parquet.ParquetFile(
                    path.absolute(),
                    buffer_size=_READ_BYTES,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit=self._time_unit,
                )
            with file:
                yield file


def _reading(path: str) -> AbstractContextManager[None]:
    return explained(f"cannot read {path}", *LIBRARY_ERRORS, OSError)  # Arrow's OSError is a damaged page.


def _data_files(path: Path) -> list[Path]:
    """In natural order, where part.2 comes before part.10. Names that start with . or _ hold no rows."""
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in path.rglob("*")
        if file.is_file()
        and file.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise ValueError(f"{path} is a folder without Parquet files")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def _partitions(folders: Sequence[Path]) -> dict[str, Any]:
    """For each key in the folders' names, an Arrow array of its value in each file."""
    parts = ([part.partition("=") for part in folder.parts] for folder in folders)
    pairs = [{unquote(key): unquote(value) for key, equals, value in some if equals} for some in parts]
    partitions = {}
    for name in dict.fromkeys(name for keys in pairs for name in keys):
        values = pl.Series([keys.get(name) for keys in pairs], dtype=pl.String).replace(_NULL_KEY, None)
        are_whole = values.str.contains(r"^(0|-?[1-9]\d{0,17})$").all()
        partitions[name] = (values.cast(pl.Int64) if are_whole else values).to_arrow()
    return partitions


def _fits_nanoseconds(file: Any, columns: set[str]) -> bool:
    names = [name for name in file.schema_arrow.names if name in columns]
    if len(names) < len(columns):  # One is nested, or is in another file.
        return False
    times = (pl.Series(column.cast(pa.int64())) for batch in file.iter_batches(columns=names) for column in batch)
    return all((microseconds.abs() < np.iinfo(np.int64).max // 1000).all() for microseconds in times)
