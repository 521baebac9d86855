"""From a command's arguments to those of the library."""

import dataclasses
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from fastkm.tables.choosing import Roles
from fastkm.tables.readers.options import ReadOptions

_PARAMETERS = {name: name for name in ("scale", "missing", "metric", "effort", "init", "n_init", "max_iter")} | {
    "weights": "feature_weights",
    "outliers": "trim",
    "seed": "random_state",
    "threads": "n_threads",
}


def reading_options(arguments: Namespace) -> dict[str, Any]:
    return {field.name: getattr(arguments, field.name) for field in dataclasses.fields(ReadOptions)}


def column_roles(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `Roles`."""
    roles = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Roles)}
    coordinates = getattr(arguments, "lat", None), getattr(arguments, "lon", None)
    if any(coordinates) and not all(coordinates):
        raise ValueError("--lat and --lon go together")
    return roles | {"coordinates": coordinates if all(coordinates) else None}


def fit_options(arguments: Namespace) -> dict[str, Any]:
    """Those that the user gave."""
    given = {parameter: getattr(arguments, name, None) for name, parameter in _PARAMETERS.items()}
    return {name: value for name, value in given.items() if value is not None} | {"verbose": sys.stderr.isatty()}


def request_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `Request`, but for the share to trim, which is among the `fit_options`."""
    same = {name: getattr(arguments, name) for name in ("min_k", "max_k", "balance", "stability")}
    return same | {"n_clusters": arguments.k, "size_min": arguments.min_size, "size_max": arguments.max_size}


def stop_words(arguments: Namespace) -> list[str] | None:
    """--stop-words is a file of words, the words themselves, or none."""
    given = arguments.stop_words
    if given is None or given == "none":
        return [] if given is None else None
    is_file = Path(given).is_file() or "/" in given or given.lower().endswith(".txt")
    return (Path(given).read_text("utf-8-sig") if is_file else given).replace(",", " ").split()
