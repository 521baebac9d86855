"""From a command's arguments to rows and to the options of a fit."""

import dataclasses
import sys
from argparse import Namespace
from typing import Any

from fastkm.backends import Source, open_source
from fastkm.options import Options
from fastkm.problem import Problem
from fastkm.reports.overview import some_of
from fastkm.tables import Features, Table, read_table, select_features

_PARAMETERS = {name: name for name in ("scale", "metric", "effort", "init", "n_init", "max_iter")} | {
    "seed": "random_state",
    "threads": "n_threads",
}


@dataclasses.dataclass
class Rows:
    table: Table
    features: Features

    @property
    def source(self) -> Source:
        """With the columns' names, which the model then keeps and errors then use."""
        source = open_source(self.features.matrix)
        source.names = self.features.names
        return source

    @property
    def facts(self) -> list[tuple[str, str]]:
        names, left_out = self.features.names, self.features.left_out
        facts = [("Features", some_of(names))]
        if left_out:
            facts.append(("Left out", some_of(f"{name} ({reason})" for name, reason in left_out.items())))
        return facts

    @property
    def fields(self) -> dict[str, Any]:
        features, table = self.features, self.table
        return {"n_rows": table.n_rows, "columns": features.names, "left_out": features.left_out, "notes": table.notes}

    def problem(self, arguments: Namespace, options: dict[str, Any]) -> Problem:
        weights = arguments.weights
        if isinstance(weights, dict):
            weights = {self.table.find(name): weight for name, weight in weights.items()}
            for name in weights.keys() - set(self.features.names):
                raise ValueError(f"--weights names {name!r}, which is not a feature: {self.features.left_out[name]}")
        return Problem(self.source, None, Options(feature_weights=weights, **options))


def open_table(arguments: Namespace) -> Table:
    return read_table(arguments.file, **reading_options(arguments))


def reading_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("encoding", "decimal", "header", "sheet")}


def read_rows(arguments: Namespace) -> Rows:
    table = open_table(arguments)
    return Rows(table, select_features(table, arguments.columns, arguments.ignore, arguments.truth))


def fit_options(arguments: Namespace) -> dict[str, Any]:
    """The library's options that the user gave, checked before a large file is read."""
    given = {parameter: getattr(arguments, name, None) for name, parameter in _PARAMETERS.items()}
    options = {name: value for name, value in given.items() if value is not None} | {"verbose": sys.stderr.isatty()}
    Options.parse(options)
    return options


def check_k(k: int, table: Table) -> None:
    if k > table.n_rows:
        raise ValueError(f"-k {k} asks for more clusters than the {table.n_rows} row(s) of {table.label}")


def k_values(max_k: int | None, table: Table) -> range | None:
    return None if max_k is None else range(1, min(max_k, table.n_rows) + 1)
