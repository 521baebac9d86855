"""Numbers as people write them: 1.5, 1,5, 1 234,5, $1,234.50, 12%, and the usual spellings of "no value"."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from .libraries import pl

#: In lower case. Those with # are a spreadsheet's errors.
MISSING = frozenset([
    "", "-", "--", "---", "–", "—", "?", ".", "..", "...", "\\n", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null",
    "(null)", "none", "nil", "missing", "#n/a", "#na", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!",
])  # fmt: skip
#: What `parse` gives for a cell that is neither a finite number nor missing.
UNREADABLE = np.inf

_WORDS = dict.fromkeys(MISSING, np.nan) | {"true": 1.0, "false": 0.0}
_AMBIGUOUS = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,eE]*$"
_NUMERAL = re.compile(r"[-+−(]?[$€£¥]?\s?-?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[-%$€£¥)]?|(?i:true|false)")


class NumberStyle(NamedTuple):
    #: None if no cell tells. Then 1.234 and 1,234 are both unreadable.
    decimal: str | None = "."
    #: Whether the other mark is known to separate thousands.
    grouped: bool = False
    #: What follows the numbers, such as "kg".
    unit: str = ""

    def parse(self, cells: pl.Series) -> np.ndarray:
        """The values of text cells, with NaN for a missing cell and `UNREADABLE` for other text."""
        cells = without_unit(cells, self.unit)
        values = _plain(cells, self.decimal or ".")
        # Each step is slower than the one before it, and gets only the cells that are left.
        for step in self._separated, self._decorated:
            if values.null_count() > cells.null_count():
                left = (values.is_null() & cells.is_not_null()).arg_true()
                values.scatter(left, step(cells.gather(left)))
        if self.decimal is None:
            values.scatter(are_ambiguous(cells).arg_true(), UNREADABLE)
        return values.to_numpy()

    def _separated(self, cells: pl.Series) -> pl.Series:
        """Numbers with spaces or a currency sign around them, or with separators of thousands."""
        decimal, text = self.decimal or ".", cells.str.strip_chars(" \t\u00a0$€£¥")
        separators = [" ", "\u00a0", "\u202f", "'", "’", *(".,".replace(decimal, "") if self.grouped else "")]
        lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if "," in separators else ""  # India's 12,34,567.
        groups = rf"^[-+]?([1-9]\d{{0,2}}([{''.join(separators)}]\d{{3}})+{lakhs})([{decimal}]\d*)?$"
        if (in_groups := text.str.contains(groups)).any():
            text = text.str.replace_many(separators, [""]).zip_with(in_groups, text)
        return _plain(text, decimal)

    def _decorated(self, cells: pl.Series) -> pl.Series:
        """Words, percentages, any currency sign, full-width digits, and the negative numbers −5, (5) and 5-."""
        distinct = cells.unique()
        text = distinct.str.normalize("NFKC").str.strip_chars()
        words = text.str.to_lowercase().replace_strict(_WORDS, default=UNREADABLE, return_dtype=pl.Float64)
        bare = text.str.replace(r"\s*\p{Sc}\s*|\s*%$", "")
        values = self._separated(bare.str.replace(r"^[−–](.+)$|^\(([\d., ]+)\)$|^([\d., ]+)-$", "-${1}${2}${3}"))
        values = (values / 100).zip_with(text.str.ends_with("%"), values)
        return cells.replace_strict(distinct, values.zip_with(values.is_not_null(), words))


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    return cells.str.strip_chars().str.strip_suffix(unit) if unit else cells


def are_ambiguous(cells: pl.Series) -> pl.Series:
    """Whether each cell is like 1.234 or 1,234, where the mark may be decimal or separate thousands."""
    return cells.str.contains(_AMBIGUOUS).fill_null(False)


def looks_numeric(cell: str) -> bool:
    """A quick test for finding a file's layout, before its number style is known."""
    return _NUMERAL.fullmatch(unicodedata.normalize("NFKC", cell).strip()) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def _plain(cells: pl.Series, decimal: str) -> pl.Series:
    if decimal == ",":
        cells = cells.str.replace_many([",", "."], [".", "?"])
    return cells.cast(pl.Float64, strict=False)
