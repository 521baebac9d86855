"""A .npy file, which stays on disk. Its `frame` holds only the first rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from fastkm.core.spill import release

from .names import positional_names
from .table import SAMPLE_ROWS, Table, batch_rows


class ArrayTable(Table):
    def __init__(self, source: str) -> None:
        try:
            array = np.lib.format.open_memmap(source, mode="r")  # Refuses pickled objects.
        except ValueError as error:
            raise ValueError(f"{source} is not a complete .npy file of numbers: {error}") from error
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            raise ValueError(f"{source} holds {array.dtype} of shape {array.shape}; rows of real numbers are needed")
        self.array = array[:, np.newaxis] if array.ndim == 1 else array
        self._names = positional_names(self.array.shape[1])
        super().__init__(source, self._rows(0, SAMPLE_ROWS))

    @property
    def n_rows(self) -> int:
        return len(self.array)

    @property
    def is_on_disk(self) -> bool:
        return True

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        step = batch_rows(len(self._names))
        for start in range(0, self.n_rows, step):
            yield self._rows(start, start + step)[list(names)]

    def _rows(self, start: int, stop: int) -> pl.DataFrame:
        block = self.array[start:stop]
        # Polars takes neither long doubles nor a foreign byte order.
        dtype = np.dtype(float) if block.itemsize > 8 else block.dtype.newbyteorder("=")
        rows = pl.DataFrame(np.array(block, dtype), schema=self._names, orient="row")
        release(block)
        return rows
