"""A NumPy array without column names, which may be a .npy file that stays on disk."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastkm.core.spill import file_behind, release
from fastkm.tables.libraries import pl
from fastkm.tables.names import positional_names
from fastkm.tables.table import Table, batch_rows, sample_rows


class ArrayTable(Table):
    is_on_disk = True

    def __init__(self, label: str, array: np.ndarray) -> None:
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            raise ValueError(f"{label} holds {array.dtype} of shape {array.shape}; rows of real numbers are needed")
        self.array = array[:, np.newaxis] if array.ndim == 1 else array
        self._names = positional_names(self.array.shape[1])
        first_row = 0 if file_behind(array) is None else 1
        super().__init__(label, self._rows(0, sample_rows(len(self._names))), first_row=first_row)

    @property
    def n_rows(self) -> int:
        return len(self.array)

    def batches(self, names: Sequence[str], width: int = 0) -> Iterator[Any]:
        step = batch_rows(len(self._names))
        return (self._rows(start, start + step).select(names) for start in range(0, self.n_rows, step))

    def _rows(self, start: int, stop: int) -> Any:
        block = self.array[start:stop]
        # Arrow takes neither long doubles nor a foreign byte order.
        dtype = np.dtype(float) if block.itemsize > 8 else block.dtype.newbyteorder("=")
        rows = pl.DataFrame(np.array(block, dtype), schema=self._names, orient="row").to_arrow()
        release(block)
        return rows


def read_npy(path: str) -> ArrayTable:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # Refuses pickled objects.
    except ValueError as error:
        raise ValueError(f"{path} is not a complete .npy file of numbers: {error}") from error
    return ArrayTable(path, array)
