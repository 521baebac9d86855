"""Plain-text tables that line up in any script and cannot steer a terminal."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence


def printable(text: object) -> str:
    """Control characters become their escapes."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else c.encode("unicode_escape").decode()
        for c in str(text)
    )


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def format_table(header: Sequence[str], lines: Iterable[Sequence[object]], left: Collection[int] = ()) -> str:
    """Columns are aligned right, except those whose numbers are in `left`."""
    cells = [[printable(cell) for cell in line] for line in (header, *lines)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def pad(j: int, cell: str) -> str:
        padding = " " * (widths[j] - _width(cell))
        return cell + padding if j in left else padding + cell

    return "\n".join("  ".join(pad(j, cell) for j, cell in enumerate(line)).rstrip() for line in cells)
