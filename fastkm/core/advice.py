"""What to do about input that is not rows of numbers, for the messages that refuse it."""

import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def shape_advice(given: Any, shape: tuple[int, ...], name: str) -> str:
    """For input that is not 2-D. `given` is the user's own object, or None where only an array's shape is known."""
    if len(shape) == 0:
        return _object_advice(given, name)
    rows = name if given is None or hasattr(type(given), "reshape") else f"np.asarray({name})"
    if len(shape) > 2:
        many = " fastkm.kmeans_many clusters several sets of rows at once." if (name, len(shape)) == ("X", 3) else ""
        return (
            f"Use {rows}.reshape({shape[0]}, -1) to make a row of each item, such as an image, "
            f"or {rows}.reshape(-1, {shape[-1]}) to make a row of each vector, such as a pixel.{many}"
        )
    if shape == (0,):
        return "It is empty."
    is_in_memory = isinstance(given, list | tuple | np.ndarray) or hasattr(given, "to_numpy")
    if is_in_memory and (advice := _item_advice(np.asarray(given)[0], name)):
        return advice
    if hasattr(given, "to_frame"):
        one_row = f", or {name}.to_frame().T if it is one row" if hasattr(given, "iloc") else ""
        return f"Reshape your data with {name}.to_frame() if it has one feature{one_row}."
    return (
        f"Reshape your data with {rows}.reshape(-1, 1) if it has one feature, "
        f"or {rows}.reshape(1, -1) if it is one row."
    )


def _object_advice(given: Any, name: str) -> str:
    """For something that NumPy takes as a single value."""
    found = "It is None." if given is None else f"It is of type {type(given).__name__}."
    if name != "X":
        return found
    if isinstance(given, str | os.PathLike):
        return f"{found} fastkm.cluster_table reads a file, and its result predicts one."
    if isinstance(given, numbers.Number):
        return f"{found} The rows are the first argument, and the number of clusters is the second."
    if isinstance(given, Mapping):
        return f"{found} Pass " + ('X["data"].' if "data" in given else "pandas.DataFrame(X) if it holds columns.")
    if hasattr(given, "collect"):
        return f"{found} Pass X.collect()."
    if isinstance(given, Iterable):
        return f"{found} Pass list(X) if it yields rows, or give each batch to partial_fit if it yields batches."
    return f"{found} Call it, and pass the result." if callable(given) else found


def _item_advice(item: Any, name: str) -> str | None:
    """For a sequence of such items, unless they are numbers."""
    if isinstance(item, str) and item.startswith("["):
        return f"It holds lists as text; pass [json.loads(row) for row in {name}]."
    if isinstance(item, str):
        return "It holds text; fastkm.text.cluster_documents clusters documents."
    if isinstance(item, Mapping | np.void):
        return f"It holds records; pass pandas.DataFrame.from_records({name})."
    if hasattr(item, "tocsr"):
        return f"It holds sparse matrices; pass scipy.sparse.vstack({name})."
    if isinstance(item, list | tuple | np.ndarray):
        return f"It holds a sequence in each cell; pass np.stack({name})."
    return None


def ragged_advice(given: Any, name: str) -> str | None:
    """For input that NumPy cannot make an array of: where its shapes first differ, if that is plain to see."""
    if not isinstance(given, list | tuple):
        return None
    if len(given) == 2 and [getattr(part, "ndim", 0) for part in given] == [2, 1]:
        return f"it looks like a pair of rows and classes, so pass {name}[0]."
    lengths = [len(row) if hasattr(row, "__len__") and not hasattr(row, "tocsr") else 1 for row in given]
    i = next((i for i, length in enumerate(lengths) if length != lengths[0]), None)
    return None if i is None else f"row 0 has {lengths[0]} values, and row {i} has {lengths[i]}."


def cell_advice(cell: Any, column: str | None) -> str:
    """For a cell that is no number, in a table's column of this name."""
    if column is None:
        return ""
    if isinstance(cell, list | tuple | np.ndarray):
        return f" To cluster these vectors, pass X[{column!r}]."
    return " Leave the column out, or use fastkm.cluster_table, which picks the columns and can encode categories."


def count_advice(name: str, value: Any) -> str:
    """What was given in place of a count, and what may have been meant."""
    if name == "n_clusters" and getattr(value, "ndim", 0) == 2:
        return f"data of shape {value.shape}. An estimator takes the rows in fit(X)."
    if name == "n_clusters" and isinstance(value, range | list):
        return f"{value!r:.80}. fastkm.choose_k(X, k_values) compares several."
    return f"{value!r}."
