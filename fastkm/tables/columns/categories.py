"""A column's cells as categories."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from fastkm.tables.cells import as_text
from fastkm.tables.errors import quoted
from fastkm.tables.libraries import pl
from fastkm.tables.numerals import MISSING
from fastkm.tables.table import Table, map_batches

#: The codes of an empty cell, and of a category that a fit did not see.
NO_CATEGORY, UNSEEN = -1, -2
_MISSING = list(MISSING - {"none"})  # "None" is an ordinary answer.


class Categories(NamedTuple):
    #: In alphabetical order.
    names: list[str]
    #: For each row, an index into `names`, or a negative code.
    codes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def in_terms_of(self, names: list[str]) -> "Categories":
        """With the categories of a fit."""
        indices = {name: index for index, name in enumerate(names)}
        return Categories(names, _recoded(self.codes, [indices.get(name, UNSEEN) for name in self.names]))

    def lookalikes(self) -> str | None:
        """Two categories that differ only in case or in a last full stop, which may be one."""
        spellings = defaultdict(list)
        for name in self.names:
            spellings[name.casefold().removesuffix(".")].append(quoted(name))
        return next((" and ".join(group[:2]) for group in spellings.values() if group[1:]), None)


def read_categories(table: Table, name: str) -> Categories:
    """Spaces around a cell, the form of its accents, and 1.0 for 1 make no difference."""
    indices: dict[str, int] = {}
    parts = [
        _recoded(codes, [NO_CATEGORY if cell is None else indices.setdefault(cell, len(indices)) for cell in distinct])
        for distinct, codes in map_batches(_distinct_cells, table.batches([name]))
    ]
    return Categories(list(indices), np.concatenate(parts)).in_terms_of(sorted(indices))


def _distinct_cells(batch: Any) -> tuple[list[str | None], np.ndarray]:
    encoded = as_text(batch, 0).to_arrow().dictionary_encode()
    cells = pl.Series(encoded.dictionary).str.normalize("NFKC").str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "$1")
    lower = cells.str.to_lowercase()
    cells = lower.zip_with(lower.is_in(["true", "false"]), cells).set(lower.is_in(_MISSING), None)
    return cells.to_list(), pl.Series(encoded.indices).fill_null(NO_CATEGORY).to_numpy()


def _recoded(codes: np.ndarray, new_codes: list[int]) -> np.ndarray:
    return np.array([*new_codes, UNSEEN, NO_CATEGORY], np.int32)[codes]
