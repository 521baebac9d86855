"""Where results go: checked before the work starts, and written all or none."""

import contextlib
import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from fastkm.core.files import atomic_write
from fastkm.reports.overview import Overview
from fastkm.tables import Table, check_destination, check_output, write_table

from .labelling import Labelling
from .terminal import show, show_json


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
    table: Table, labelling: Labelling, rows: str | None, files: Mapping[str, Callable[[BinaryIO], Any]]
) -> list[str]:
    """No file takes its place until all are complete. Returns notes for the user."""
    added = {"cluster": labelling.labels, "distance": labelling.distances}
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
    if arguments.json:
        show_json(fields | {"notes": overview.notes})
    else:
        show(overview, sys.stderr if rows == "-" else sys.stdout)
