"""The types of public arguments, by which a type checker finds a misspelt option or value."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from fastkm.fitting.progress import Progress

#: Rows by features: an array or tensor, nested lists, a dataframe, a sparse matrix, an array on disk, or Dask.
Matrix: TypeAlias = Any
# In `T | MaybeNone`, type checkers check each use as a T, and ask for no test of the rarer case, as in typeshed.
MaybeNone: TypeAlias = Any
MaybeLazy: TypeAlias = Any


class _Array(Protocol):
    def __array__(self) -> np.ndarray: ...


class _Sparse(Protocol):
    def tocsr(self) -> Any: ...


class Fitted(Protocol):
    """A `Model`, or a fitted estimator."""

    def predict(self, X: Any, /) -> Any: ...


#: `ArrayLike` without text, which would let any misspelt value through.
Numbers: TypeAlias = _Array | list[Any] | tuple[Any, ...] | range
Integer: TypeAlias = int | np.integer
Labels: TypeAlias = NDArray[np.int32]
SampleWeight: TypeAlias = ArrayLike | None
# NumPy imports `random` at its first use, which the quotes put off.
Seed: TypeAlias = "Integer | np.random.RandomState | np.random.Generator | None"

Algorithm: TypeAlias = Literal["auto", "lloyd", "elkan"]
Dispersion: TypeAlias = Literal["std", "var", "cv", "mad"]
EffortName: TypeAlias = Literal["auto", "draft", "plain", "best"]
Metric: TypeAlias = Literal["euclidean", "cosine", "geographic"]
Missing: TypeAlias = Literal["error", "ignore"]
Scale: TypeAlias = Literal["minmax", "standard", "robust"]
Seeding: TypeAlias = Literal["k-means++", "random", "trimmed", "hierarchical", "k-means||"]

Callback: TypeAlias = Callable[["Progress"], object]
CountOrAuto: TypeAlias = Integer | Literal["auto"]
GivenWeights: TypeAlias = Numbers | Mapping[Any, float]
FeatureWeights: TypeAlias = Dispersion | Literal["learned"] | GivenWeights | None
Init: TypeAlias = Seeding | Numbers | _Sparse | Fitted | Callable[[Any, int, Any], Any]


class SearchOptions(TypedDict, total=False):
    """The options of a fit to which `cluster_table` gives no defaults of its own."""

    init: Init
    n_init: CountOrAuto
    max_iter: int
    tol: float
    target_inertia: float | None
    feature_weights: FeatureWeights
    metric: Metric
    trim: float
    effort: EffortName
    algorithm: Algorithm
    n_threads: int | None
    verbose: int
    callback: Callback | None
    copy_x: bool


class FitOptions(SearchOptions, total=False):
    """The fields of `fastkm.options.Options`, as keyword arguments."""

    scale: Scale | None
    missing: Missing
    random_state: Seed


class TableOptions(SearchOptions, total=False):
    """The further options of `cluster_table`: those of a fit, and the fields of `ReadOptions`."""

    encoding: str | None
    separator: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    skip_rows: int | None
    sheet: str | None
