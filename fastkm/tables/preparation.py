"""How a table's columns become features. A model stores this, so that new rows get the same treatment."""

import dataclasses
from typing import Any

import numpy as np

# With more categories than this in all, their indicators are a sparse matrix.
MOST_DENSE_CATEGORIES = 100


@dataclasses.dataclass
class Preparation:
    """The features are the numeric columns and then an indicator for each category, or else the vectors.

    Scaling and weights are part of the model's distance, not of this.
    """

    numeric: list[str] = dataclasses.field(default_factory=list)
    #: For each column on a logarithmic scale, the s of sign(x) log(1 + |x| / s).
    log: dict[str, float] = dataclasses.field(default_factory=dict)
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    vectors: str | None = None
    missing: str = "ignore"
    #: Only for a sparse matrix: the mean of each numeric feature, which is subtracted. A missing cell is then 0, and
    #: distances, which come from the rows' lengths there, do not cancel.
    means: list[float] | None = None

    @property
    def columns(self) -> list[str]:
        return [self.vectors] if self.vectors is not None else [*self.numeric, *self.categories]

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.categories.values()))

    @property
    def is_sparse(self) -> bool:
        return self.n_indicators > MOST_DENSE_CATEGORIES

    @property
    def is_plain(self) -> bool:
        """Whether each feature is a column as it stands."""
        return not (self.log or self.categories or self.vectors is not None)

    def feature_names(self, n_features: int) -> list[str]:
        if self.vectors is not None:
            return [f"{self.vectors}[{j}]" for j in range(n_features)]
        return self.numeric + [f"{column}={name}" for column, names in self.categories.items() for name in names]

    def take_logarithms(self, block: np.ndarray) -> None:
        """In place, on a block whose first columns are the numeric ones."""
        for j, scale in self._log_scales():
            block[:, j] = np.copysign(np.log1p(np.abs(block[:, j]) / scale), block[:, j])

    def in_original_units(self, features: np.ndarray) -> np.ndarray:
        """Undoes `take_logarithms` and the subtraction of `means`, in a copy if there is anything to undo."""
        features = features.copy() if self.log or self.means else features
        if self.means:
            features[:, : len(self.means)] += self.means
        for j, scale in self._log_scales():
            features[:, j] = np.copysign(np.expm1(np.abs(features[:, j])) * scale, features[:, j])
        return features

    def fields(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def _log_scales(self) -> list[tuple[int, float]]:
        return [(j, self.log[name]) for j, name in enumerate(self.numeric) if name in self.log] if self.log else []
