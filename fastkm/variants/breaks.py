"""Natural breaks: the classes of least RSS for one column of numbers."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastkm.api import kmeans
from fastkm.core.hints import MaybeNone, SampleWeight
from fastkm.core.validation import as_matrix, check_choice, check_count
from fastkm.models.file import Destination
from fastkm.models.model import Model
from fastkm.models.pickling import VersionedPickle
from fastkm.models.schema import model_arguments


class Breaks(VersionedPickle):
    """The result of `breaks`. Classes are numbered from the lowest values up.

    Attributes
    ----------
    edges : ndarray of shape (k + 1,)
        The lowest value, the midpoints between the centres, and the highest value.
        A value on an inner edge belongs to the lower class.
    centers : ndarray of shape (k,)
        Each class's mean.
    labels : ndarray of shape (n,) or None
        Each value's class. A saved file has none.
    sizes : ndarray of shape (k,)
        The number of values in each class.
    inertia : float
        The residual sum of squares (RSS).
    """

    def __init__(self, model: Model, low: float, high: float) -> None:
        self._model, self._range = model, (float(low), float(high))

    @property
    def edges(self) -> np.ndarray:
        (low, high), centers = self._range, self.centers
        return np.concatenate([[low], 0.5 * centers[:-1] + 0.5 * centers[1:], [high]])

    @property
    def centers(self) -> np.ndarray:
        return self._model.centers[:, 0]

    @property
    def labels(self) -> np.ndarray | MaybeNone:
        return self._model.labels

    @property
    def sizes(self) -> np.ndarray:
        return self._model.cluster_sizes

    @property
    def inertia(self) -> float:
        return self._model.inertia

    def __repr__(self) -> str:
        return f"Breaks(edges={np.array2string(self.edges, separator=', ')}, inertia={self.inertia:.7g})"

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Each value's class. Values beyond the outer edges go to the first or the last."""
        return self._model.predict(_as_column(x))

    def save(self, path: Destination) -> None:
        """Write a file that `fastkm.load` reads."""
        self._model.save(path, variant="breaks", value_range=list(self._range))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """From the fields of a model file, which it checks."""
        model, (low, high) = Model(**model_arguments(fields)), fields["value_range"]
        if model.n_features != 1 or model.inertia is None:
            raise ValueError("breaks should have one column and an inertia")
        return cls(model, low, high)

    def _stored_state(self) -> dict[str, Any]:
        return {"model": self._model, "value_range": self._range}

    def _restore(self, state: dict[str, Any]) -> None:
        self._model, self._range = state["model"], state["value_range"]


def breaks(
    x: ArrayLike,
    k: int | Literal["auto"],
    *,
    sample_weight: SampleWeight = None,
    n_threads: int | None = None,
) -> Breaks:
    """Split numbers into the k classes of least RSS: the natural breaks of Fisher and Jenks.

    Parameters
    ----------
    x : array-like of shape (n,) or (n, 1)
        Finite numbers, in any order.
    k : int or "auto"
        The number of classes. "auto" asks `choose_k`. If there are fewer distinct values, each gets a class,
        the classes after them are empty, and a warning says so.
    sample_weight : array-like of shape (n,), optional
        A value of weight 2 counts twice. One of weight 0 gets a label, but moves no centre.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    Breaks

    Examples
    --------
    >>> fastkm.breaks([1, 2, 3, 10, 12, 40], 3).edges
    array([ 1. ,  6.5, 25.5, 40. ])
    """
    if isinstance(k, str):
        check_choice("k", k, ["auto"], " or an integer of at least 1")
    else:
        check_count("k", k, ' or "auto"')
    # Centres have the type of the rows, and float32 could round them past a value.
    column = _as_column(x).astype(np.float64, copy=False)
    options: dict[str, Any] = {"sample_weight": sample_weight, "n_threads": n_threads, "random_state": 0}
    if isinstance(k, str):
        from fastkm.selection import choose_k  # Most calls know k, and need not import this.

        k = choose_k(column, **options).best
    return Breaks(kmeans(column, k, effort="best", **options), column.min(), column.max())


def _as_column(x: Any) -> np.ndarray:
    values = np.asanyarray(x)
    if values.ndim not in (1, 2) or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"Expected x to be one column of numbers, of shape (n,) or (n, 1); got shape {values.shape}.")
    return as_matrix(values.reshape(len(values), 1), "x")
