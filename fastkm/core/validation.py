"""Turning what users pass into arrays, with errors that name the cause."""

import difflib
import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from fastkm.kernels.dense.rows import KINDS, NO_VALUES

from .advice import cell_advice, count_advice, ragged_advice, shape_advice
from .frames import dense_values, is_numeric_frame, vector_values

_CHECK_CELLS = 1 << 22
_MOST_WEIGHT = 1e100
_NAN_ADVICE = (
    ' Drop or fill such cells. Or fit KMeans or BalancedKMeans with missing="ignore",'
    " unless X is sparse or the metric is cosine."
)

#: Beyond this, the error of a float32 sum outgrows the bounds that make labels exact.
MOST_DENSE_FEATURES = 2**20


class NotANumberError(ValueError, TypeError):
    """A cell that holds no real number. scikit-learn's users catch either base class."""


class NaNError(ValueError):
    """A missing cell where none is allowed."""


class TooLargeError(MemoryError, ValueError):
    """A refusal made before any memory is taken."""


def column_labels(X: Any) -> list[Any]:
    """The labels of a dataframe's columns, of whatever type. Other data has none."""
    # The class is asked, because a pandas frame answers to the name of each of its columns.
    labels: Any = X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ())
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def column_names(X: Any) -> list[str] | None:
    """The names of a dataframe's columns, if all of them are text."""
    names = column_labels(X)
    return names if names and all(isinstance(name, str) for name in names) else None


def matching_columns(given: list[str] | None, wanted: list[str] | None) -> Any:
    """The index that puts the columns of `init` in the order of those of X. Without names they go by position."""
    if not given or not wanted or given == wanted or len(given) != len(wanted):
        return slice(None)
    places = {name: place for place, name in enumerate(given)}
    if len(places) < len(given) or places.keys() != set(wanted):
        raise ValueError(f"Expected init to have the columns of X, {wanted}, or no names; got {given}.")
    return [places[name] for name in wanted]


def describe_column(j: int, names: Sequence[str] | None) -> str:
    return f"column {j}" + (f" ({names[j]!r})" if names else "")


def check_shape(shape: tuple[int, ...], name: str = "X", given: Any = None) -> None:
    """`given` is the user's own object, which the advice is made to fit."""
    if len(shape) != 2:
        advice = shape_advice(given, shape, name)
        raise ValueError(f"Expected {name} to be a 2D array of rows by features, got shape {shape}. {advice}")
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"{name} has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")


def as_matrix(X: Any, name: str = "X") -> np.ndarray:
    """X as a 2-D array that the kernels can read; the caller's own memory where that is possible."""
    if type(X) is np.ndarray and X.dtype in KINDS:
        check_shape(X.shape, name)
        return X
    try:
        matrix = dense_values(X) if is_numeric_frame(X) else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"Expected the rows of {name} to be equally long: {ragged_advice(X, name) or error}") from None
    check_shape(matrix.shape, name, X)
    if np.ma.is_masked(X):
        row, column = np.argwhere(X.mask)[0]
        raise ValueError(f"{name} has a masked value at row {row}, column {column}.")
    if matrix.dtype in KINDS:
        return matrix
    if matrix.dtype.kind in "fiu" and (native := matrix.dtype.newbyteorder("=")) in KINDS:
        return matrix.astype(native)
    if np.can_cast(matrix.dtype, np.float32):  # Such as bfloat16 and float8, which NumPy files under no kind.
        return matrix.astype(np.float32)
    if matrix.dtype.kind == "f":
        return matrix.astype(np.float64)
    return _parse_cells(matrix, name, column_names(X))


def as_vectors(X: Any) -> np.ndarray | None:
    """The rows of an Arrow, Polars or pandas column of lists, or None if X is anything else."""
    try:
        return vector_values(X)
    except ValueError as error:
        raise ValueError(f"Expected the vectors of X to be equally long lists of numbers: {error}") from None


def as_centers(centers: Any) -> np.ndarray:
    """Centres that a user gave, as finite float32 or float64 rows; the caller's own array where that is possible."""
    matrix = as_matrix(centers.toarray() if hasattr(centers, "toarray") else centers, "centers")
    check_finite(matrix, name="centers")
    return matrix if matrix.dtype == np.float32 else matrix.astype(np.float64, copy=False)


def _parse_cells(matrix: np.ndarray, name: str, names: Sequence[str] | None) -> np.ndarray:
    def refuse(i: int, j: int, cause: str) -> NotANumberError:
        place, cell = f"row {i}, {describe_column(j, names)}", matrix[i, j]
        advice = cell_advice(cell, names[j]) if names and name == "X" else ""
        return NotANumberError(f"{name} has {cell!r:.80} at {place}: {cause}.{advice}")

    if matrix.dtype.kind == "c":
        i, j = divmod(int(np.argmax(matrix.imag != 0)), matrix.shape[1])
        raise refuse(i, j, "Complex data not supported")
    if matrix.dtype.kind not in "OUST":
        raise refuse(0, 0, "expected a number")
    # NumPy's own complex scalars would only warn, and lose their imaginary parts.
    if matrix.dtype.kind == "O" and any(issubclass(kind, np.complexfloating) for kind in set(map(type, matrix.flat))):
        place = next(place for place, cell in np.ndenumerate(matrix) if isinstance(cell, np.complexfloating))
        raise refuse(place[0], place[1], "Complex data not supported")
    try:
        return matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        for (i, j), cell in np.ndenumerate(matrix):
            try:
                float(cell)
            except (TypeError, ValueError, OverflowError) as error:
                raise refuse(i, j, str(error)) from None
        raise


def check_finite(X: np.ndarray, names: Sequence[str] | None = None, first_row: int = 0, name: str = "X") -> None:
    """Name the first NaN or infinity, if there is one. The kernels say when it is worth a look."""
    step = max(1, _CHECK_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        finite = np.isfinite(X[start : start + step])
        if not finite.all():
            i, j = divmod(int(np.argmin(finite)), X.shape[1])
            raise not_finite_error(X[start + i, j], first_row + start + i, j, names, name)


def not_finite_error(value: float, i: int, j: int, names: Sequence[str] | None, name: str = "X") -> ValueError:
    place = f"at row {i}, {describe_column(j, names)}; expected finite numbers."
    if not np.isnan(value):
        return ValueError(f"{name} contains infinity {place}")
    return NaNError(f"{name} contains NaN {place}{_NAN_ADVICE if name == 'X' else ''}")


def as_weights(values: Any, count: int, name: str, unit: str) -> np.ndarray:
    """A fresh array of `count` finite weights, none negative, and not all zero."""
    weights = as_some_weights(values, count, name, unit)
    if not weights.any():
        raise ValueError(f"Expected {name} to have a positive weight, but all weights are zero.")
    return weights


def as_some_weights(values: Any, count: int, name: str, unit: str, first: int = 0) -> np.ndarray:
    """As `as_weights`, for a part that starts at `first`, and may be all zeros."""
    try:
        values = np.asarray(values)
        if values.dtype.kind == "c":
            raise TypeError("complex data is not supported")
        weights = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected {name} to hold numbers: {error}") from None
    if weights.shape != (count,):
        raise ValueError(f"{name}.shape == {weights.shape}, expected ({count},): one weight for each {unit}.")
    valid = (weights >= 0) & (weights < np.inf)
    if not valid.all():
        place = np.argmin(valid)
        found = f"{weights[place]} for {unit} {first + place}"
        raise ValueError(f"Expected {name} to be finite and not negative, got {found}.")
    largest = weights.max()
    if largest > _MOST_WEIGHT and name == "sample_weight":
        raise ValueError(f"Expected {name} to be at most {_MOST_WEIGHT:g}, so that sums stay finite; got {largest:g}.")
    return weights


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Checked weights. To the kernels, an empty array means ones."""
    if sample_weight is None:
        return NO_VALUES
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n_rows, sample_weight)
    return weights_for_kernels(as_weights(sample_weight, n_rows, "sample_weight", "row"))


def weights_for_kernels(weights: np.ndarray) -> np.ndarray:
    return NO_VALUES if not len(weights) or (weights[0] == 1 and (weights == 1).all()) else weights


def as_codes(values: Any, n_rows: int, name: str) -> np.ndarray:
    """Labels or classes of any type as numbers from 0."""
    values = np.asarray(values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name}.shape == {values.shape}, expected ({n_rows},): one for each row of X.")
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < n_rows:
        return (np.cumsum(np.bincount(values.astype(np.intp, copy=False)) > 0) - 1)[values]
    try:
        distinct, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise ValueError(f"Expected {name} to be all numbers or all text, with none missing.") from None
    if distinct[-1] != distinct[-1]:
        raise ValueError(f"{name} has a missing value at row {np.argmax(values != values)}.")
    return codes


def check_choice(name: str, value: Any, choices: Collection, other: str = "") -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"Expected {name} to be one of {listed}{other}; got {value!r}.{_suggestion(value, choices)}")


def _suggestion(value: Any, choices: Collection) -> str:
    close = difflib.get_close_matches(value.lower(), filter(None, choices), 1) if isinstance(value, str) else []
    return f" Did you mean {close[0]!r}?" if close else ""


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and bool(value >= least)


def check_count(name: str, value: Any, other: str = "") -> None:
    if not _is_integer(value, least=1):
        raise ValueError(f"Expected {name} to be an integer of at least 1{other}; got {count_advice(name, value)}")


def check_amount(name: str, value: Any) -> None:
    if not isinstance(value, int | float | np.integer | np.floating) or not value >= 0:
        raise ValueError(f"Expected {name} to be a number of at least 0; got {value!r}.")


def check_random_state(value: Any) -> None:
    if not (value is None or isinstance(value, RandomState | Generator) or _is_integer(value, 0)):
        raise ValueError(
            f"Expected random_state to be None, an integer of at least 0, a RandomState or a Generator; got {value!r}."
        )


def as_generator(random_state: Any) -> Generator:
    """As in scikit-learn, None follows `np.random.seed`, and a given generator is advanced."""
    check_random_state(random_state)
    if random_state is None or isinstance(random_state, RandomState):
        random_state = (random_state or np.random).randint(2**31 - 1, size=2)
    return np.random.default_rng(random_state)
