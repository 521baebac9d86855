"""Figures for the docs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def panels(path: Path, count: int, columns: int) -> Iterator[list[Any]]:
    """Yield `count` axes in a grid, then save the figure."""
    from matplotlib.figure import Figure

    columns = min(columns, count)
    lines = -(-count // columns)
    figure = Figure(figsize=(max(6, 4 * columns), 0.5 + 3.2 * lines), layout="constrained")
    yield [figure.add_subplot(lines, columns, index + 1) for index in range(count)]
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
