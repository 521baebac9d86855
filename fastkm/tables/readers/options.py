"""What a user may say about a file that leaves it unclear."""

from dataclasses import dataclass

from fastkm.tables.errors import quoted

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class ReadOptions:
    """Each option left as None is taken from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal=... must be '.' or ',', not {quoted(self.decimal)}")
        if self.separator is not None:
            mark = self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
                raise ValueError(f"separator=... must be one ASCII character, tab or space, not {quoted(mark)}")
        if self.skip_rows is not None and not (isinstance(self.skip_rows, int) and self.skip_rows >= 0):
            raise ValueError(f"skip_rows=... must be a whole number of at least 0, not {quoted(self.skip_rows)}")
