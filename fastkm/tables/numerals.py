"""Numbers as people write them: 1.5, 1,5, 1 234,5, $1,234.50, 12%."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

_MISSING = ["", "-", "--", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"]
_OTHER_MARK = {".": ",", ",": "."}
_CLEAR_POINT = r"\.(\d{0,2}|\d{4,}|\d*[eE].*)$|^[-+]?(0|\d{4,})?\."  # Any point but that of 1.234.
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_NUMERAL = re.compile(r"[-+−(]?[$€£¥]?\s?-?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[-%$€£¥)]?")


@dataclass(frozen=True)
class NumberStyle:
    decimal: str = "."
    grouped: bool = False  # Whether the other mark is known to separate thousands.

    def parse(self, cells: pl.Series) -> pl.Series:
        """Float64 values, null where a cell is not a number in this style."""
        if not is_text(cells):
            return cells.cast(pl.Float64, strict=False)
        cells = cells.cast(pl.String)
        if self.decimal == ".":
            values = cells.cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count():
                return values
        elif not cells.str.contains(".", literal=True).any():
            return NumberStyle().parse(cells.str.replace(",", ".", literal=True))
        return self._parse_formatted(cells)

    def _parse_formatted(self, cells: pl.Series) -> pl.Series:
        other = _OTHER_MARK[self.decimal]
        group = f"[ '’{other if self.grouped else ''}]"
        text = _bare(cells)
        lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if self.grouped and other == "," else ""  # India's 12,34,567.
        in_groups = text.str.contains(rf"^[-+]?([1-9]\d{{0,2}}({group}\d{{3}})+{lakhs})([{self.decimal}]\d*)?$")
        text = text.str.replace_all(group, "").zip_with(in_groups, text)
        values = text.str.replace_many([self.decimal, other], [".", "?"]).cast(pl.Float64, strict=False)
        return (values / 100).zip_with(cells.str.contains(r"[%％]\s*$"), values)


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def are_plain_numbers(cells: pl.Series) -> bool:
    """Whether all filled text cells are numbers as a program writes them."""
    return cells.cast(pl.String).cast(pl.Float64, strict=False).null_count() == cells.null_count()


def looks_numeric(cell: str) -> bool:
    """A quick test for finding a file's layout, before its number style is known."""
    return _NUMERAL.fullmatch(cell.strip()) is not None


def filled(cells: pl.Series) -> pl.Series:
    """The text cells that hold more than a placeholder such as n/a."""
    cells = cells.cast(pl.String)
    return cells.filter(~cells.str.strip_chars().str.to_lowercase().is_in(_MISSING))


def is_ambiguous(cell: str) -> bool:
    return re.fullmatch(r"\W*[1-9]\d{0,2}[.,]\d{3}\W*", cell) is not None


def is_code(cells: pl.Series) -> bool:
    """Whether digits are padded with zeros, as in postcodes, which a number would lose."""
    return is_text(cells) and bool(cells.cast(pl.String).str.contains(r"^\s*0\d+\s*$").any())


def are_addresses(cells: pl.Series) -> bool:
    """Whether most text cells are like 192.168.100.200, whose points do not separate thousands."""
    return 2 * cells.cast(pl.String).str.contains(rf"^\s*{_OCTET}(\.{_OCTET}){{3}}\s*$").sum() > len(cells)


def decimal_mark(samples: Iterable[pl.Series]) -> str | None:
    """The mark that most cells call for. 1,234 and 1.234 call for neither."""
    lead = 0
    for cells in filter(is_text, samples):
        if are_plain_numbers(cells):  # The common case, which wide tables need to be quick.
            lead += int(cells.cast(pl.String).str.contains(_CLEAR_POINT).sum())
            continue
        as_point, as_comma = (NumberStyle(mark, grouped=True).parse(cells) for mark in ".,")
        used = filled(cells)
        if 2 * max(as_point.count(), as_comma.count()) >= len(used) and not are_addresses(used):
            lead += as_point.count() - as_comma.count()
    return None if lead == 0 else "." if lead > 0 else ","


def number_style(sample: pl.Series, table_mark: str | None) -> NumberStyle:
    """How a column writes numbers, judged by its own cells and failing that by the table's."""
    mark = decimal_mark([sample]) or table_mark
    if mark is None or not is_text(sample):
        return NumberStyle()
    cells, other = sample.cast(pl.String), _OTHER_MARK[mark]
    # 5,763 among 5.554 and 5.291 is more likely a slip than five thousand, so ask for proof.
    proven = cells.str.contains(rf"[{other}]\d{{2,3}}[.,]\d").any()
    only_groups = cells.str.contains(other, literal=True).any() and not cells.str.contains(mark, literal=True).any()
    return NumberStyle(mark, grouped=bool(proven or only_groups))


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with an ASCII minus for −5, (5) and 5-."""
    return (
        cells.str.normalize("NFKC")
        .str.replace(r"\s*\p{Sc}\s*|\s*%\s*$", "")
        .str.strip_chars()
        .str.replace(r"^−(.*)$|^\(([\d., ]+)\)$|^([\d., ]+)-$", "-${1}${2}${3}")
    )
