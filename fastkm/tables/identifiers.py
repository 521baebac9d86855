"""Telling numbers that name a row from numbers that measure it."""

import re

import numpy as np

_ID_NAME = re.compile(r"(^|[\W_])(id|uid|uuid|zip|zipcode|postcode)$|^id[\W_]|(编号|序号|学号|工号|编码|邮编)$")
_SERIAL_NAME = re.compile(
    r"^(#|row|rowid|index|idx|unnamed\W*_?\d+)$"
    r"|(^|[\W_])(no|nr|num|number|key|code|phone)\.?$|(user|customer|order|item|product)id$"
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datum|fecha|dob|birthday)($|[\W_])|日期")
# A spreadsheet's day numbers from 1927 to 2118, and YYYYMMDD.
_DATE_RANGES = ((10_000, 80_000), (1900_01_01, 2100_12_31))
_FEW_ROWS = 5  # Fewer values than this are consecutive too easily by chance.
_MANY_ROWS = 20


def identifier_reason(name: str, values: np.ndarray, n_rows: int, is_first: bool) -> str | None:
    """Why a column is a row number, an ID or a date, judging by its name and a sample of its values."""
    if not len(values):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    is_date = _DATE_NAME.search(words) and not re.search(r"to[\W_]date", words)  # "Sales to date" is an amount.
    if is_date and any(low <= values.min() and values.max() <= high for low, high in _DATE_RANGES):
        return "looks like dates"
    if np.any(values != np.round(values)):
        return None
    if _ID_NAME.search(words):
        return "looks like an ID"
    # The index that pandas writes repeats after a concat.
    if words.startswith("__index_level_") or (is_first and re.fullmatch(r"unnamed(: 0|_1)", words)):
        return "looks like a row number"
    if len(np.unique(values)) < len(values):
        return None
    if len(values) >= _FEW_ROWS and np.ptp(values) < n_rows:
        return "looks like a row number"
    ascends = is_first and len(values) >= _MANY_ROWS and np.all(np.diff(values) > 0)
    return "looks like an ID" if ascends or _SERIAL_NAME.search(words) else None
