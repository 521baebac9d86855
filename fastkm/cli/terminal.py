"""Printing. Whatever comes from a user's file is shown, never obeyed."""

import io
import json
import math
import re
import sys
from typing import Any, TextIO

from fastkm.core.display import format_table, printable
from fastkm.core.files import STANDARD_OUTPUT, errors_naming
from fastkm.reports.overview import Grid, Overview

_MOST_ROWS, _MOST_COLUMNS, _WIDEST_CELL = 50, 12, 120
_OPTIONS = {"feature_weights": "--weights", "init": "--init", "n_clusters": "-k", "coordinates": "--lat and --lon"}
_OPTIONS |= {"header=True": "--header", "header=False": "--no-header", "scale=None": "--scale none"}
_OPTIONS |= {"init=model": "--from", "balance=True": "--balance", "stability=True": "--stability", "trim": "--outliers"}
_OPTIONS |= {"size_min": "--min-size", "size_max": "--max-size"}
_SAME_NAMES = (
    "categorical|columns|decimal|effort|encoding|ignore|log|max_iter|max_k|metric|missing|row_weight|scale|separator"
    "|min_k|sheet|skip_rows|text|vectors"
)
# The first alternative passes over a name or a cell in quotes, which is the user's own.
_PARAMETER = re.compile(
    rf"""(?<!\w)'(?:\\.|[^'\\])*'|(?<![^ (])(?:(?P<whole>{"|".join(_OPTIONS)})(?=[ ,;]|\.?$)(?<!coordinates)"""
    rf"""|(?P<name>{_SAME_NAMES}|feature_weights|n_clusters|coordinates|trim|size_min|size_max)"""
    r"""=(?:\.\.\.|"(?P<word>\w+)"|(?P<count>\d+)))"""
)


def in_command_terms(message: object) -> str:
    """The library's messages name its parameters; a user of the command knows its options."""

    def option(found: re.Match[str]) -> str:
        name, value = found["whole"] or found["name"], found["word"] or found["count"]
        if name is None:
            return found[0]
        return _OPTIONS.get(name, f"--{name.replace('_', '-')}") + (f" {value}" if value else "")

    return _PARAMETER.sub(option, str(message))


def tell(message: str) -> None:
    """One line on standard error."""
    write(f"fastkm: {printable(message)}", sys.stderr)


def write(text: str, stream: TextIO) -> None:
    if isinstance(stream, io.TextIOWrapper):  # A terminal's encoding may lack the characters of a name.
        stream.reconfigure(errors="backslashreplace")
    with errors_naming(STANDARD_OUTPUT if stream is sys.stdout else "standard error"):
        print(text, file=stream, flush=True)


def show(overview: Overview, stream: TextIO) -> None:
    parts = [printable(overview.title), format_table(overview.facts[0], overview.facts[1:], left=[0, 1])]
    parts += map(_grid_text, overview.grids)
    if overview.notes:
        parts.append("\n".join(f"Note: {printable(note)}" for note in overview.notes))
    write("\n\n".join(parts), stream)


def show_json(fields: dict[str, Any]) -> None:
    write(json.dumps(_plain(fields)), sys.stdout)


def _plain(value: Any) -> Any:
    """As JSON can hold it, which has null for NaN and infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _grid_text(grid: Grid) -> str:
    part = grid.head(_MOST_ROWS, _MOST_COLUMNS)
    header, *rows = ([_shortened(cell) for cell in row] for row in (part.header, *part.rows))
    left = [at for at, is_numeric in enumerate(part.is_numeric) if not is_numeric]
    omission = [f"({part.omitted} not shown; see --json)"] if part.omitted else []
    return "\n".join([printable(grid.title), format_table(header, rows, left), *omission])


def _shortened(cell: str) -> str:
    return cell if len(cell) <= _WIDEST_CELL else cell[: _WIDEST_CELL - 3] + "..."
