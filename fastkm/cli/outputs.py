"""Where results go: checked before the work starts, and written all or none."""

import contextlib
import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple

from fastkm.core.files import atomic_write
from fastkm.models.model import Model
from fastkm.reports.overview import Overview
from fastkm.tables.encoding import Rows
from fastkm.tables.labelling import Labelling
from fastkm.tables.libraries import pl
from fastkm.tables.table import Table
from fastkm.tables.writing import check_destination, check_output, write_table

from .terminal import in_command_terms, show, show_json


class Findings(NamedTuple):
    """What `cluster` found in a table or in documents, in the forms that its outputs need."""

    table: Table
    labelling: Labelling
    overview: Overview
    #: For --json.
    fields: dict[str, Any]
    drawings: Callable[[], Mapping[str, Callable[[Any], Any]]]
    save: Callable[[BinaryIO], Any]
    names: list[str] | None = None


def row_fields(rows: Rows) -> dict[str, Any]:
    columns = {"columns": rows.feature_names, "features": rows.preparation.columns, "left_out": rows.left_out}
    return {"n_rows": rows.table.n_rows, **columns, "missing": dict(rows.missing)}


def size_fields(labelling: Labelling) -> dict[str, Any]:
    sizes, rss = labelling.sizes, labelling.cluster_inertia
    return {"k": len(sizes), "inertia": rss.sum(), "sizes": sizes, "cluster_inertia": rss}


def choice_fields(choice: Any) -> dict[str, Any]:
    return {name: getattr(choice, name) for name in ("candidates", "evidence", "verdict")}


def fit_fields(model: Model, labelling: Labelling, choice: Any, **optional: Any) -> dict[str, Any]:
    """Those of `optional` that are None are left out."""
    fields = size_fields(labelling) | {"metric": model.space.metric, "n_iter": model.n_iter}
    fields |= {"stop_reason": model.stop_reason, "cluster_weights": model.cluster_weights}
    fields |= {} if choice is None else choice_fields(choice)
    optional |= {"prices": model.prices, "cutoff": model.cutoff}
    return fields | {name: value for name, value in optional.items() if value is not None}


def check_outputs(arguments: Namespace, rows: str | None, files: Mapping[str, str | None], *inputs: str) -> None:
    """`rows` is where the table goes, and `files` are the other outputs by their options."""
    if rows == "-" and arguments.json:
        raise ValueError("--json and `-o -` cannot both use standard output; give -o a file")
    if rows is not None:
        check_output(rows, *inputs)
    named = {option: path for option, path in files.items() if path is not None}
    for option, path in named.items():
        if path == "-":
            raise ValueError(f"{option} needs a file's name, not -")
        check_destination(path, *inputs)
    for (first, one), (second, other) in itertools.combinations([*named.items(), ("-o", rows or "-")], 2):
        if os.path.realpath(one) == os.path.realpath(other) != os.devnull:
            raise ValueError(f"{first} and {second} both name {one}")


def write_outputs(
    table: Table,
    labelling: Labelling,
    rows: str | None,
    files: Mapping[str, Callable[[BinaryIO], Any]],
    cluster_names: list[str] | None = None,
) -> list[str]:
    """No file takes its place until all are complete. Returns notes for the user."""
    added: dict[str, Any] = {"cluster": labelling.labels, "distance": labelling.distances}
    if cluster_names and rows is not None:  # Label -1 takes the last place.
        added["cluster_name"] = pl.Series([*cluster_names, None], dtype=pl.Enum(cluster_names)).gather(labelling.labels)
    with contextlib.ExitStack() as drafts:
        for path, write in files.items():
            file = drafts.enter_context(atomic_write(path))
            write(file)
            file.flush()
        names = list(added) if rows is None else write_table(table, added, rows)
    return [
        f"the table already has a column {wanted!r}, so the new one is {name!r}"
        for wanted, name in zip(added, names, strict=True)
        if name != wanted
    ]


def announce(arguments: Namespace, overview: Overview, fields: dict[str, Any], rows: str | None = None) -> None:
    """The summary, which gives way to rows on standard output."""
    overview.notes = list(map(in_command_terms, overview.notes))
    if arguments.json:
        show_json(fields | {"notes": overview.notes})
    else:
        show(overview, sys.stderr if rows == "-" else sys.stdout)
