"""Telling numbers that name or date a row from numbers that measure it. Values alone never decide that."""

import functools
import re
from collections.abc import Collection

import numpy as np

_ID_NAME = re.compile(
    r"(^|[\W_])(id|uid|uuid|guid|zip|zip[\W_]?code|post(al)?[\W_]?code)$|^id[\W_]|(编号|序号|学号|工号|编码|邮编)$"
    r"|(user|cust|customer|client|account|member|order|item|product|store|patient)id$"
)
# These names may also be those of amounts, so they count only if no value repeats.
_SERIAL_NAME = re.compile(
    r"^(#|row|rownames?|index|idx|unnamed\W*_?\d+)$|(^|[\W_])(no|nr|num|number|key|code|phone)\.?$"
    r"|id$"
)
# Paid, acid, bid and humid are no IDs.
_WORD_IN_ID = re.compile(r"(^|[\W_])[abkm]?id$|(ac|pa|sa|la|vo|am|lip|hum|val|sol|qu|flu|rap|gr|br|ro)id$")
_INDEX_NAME = re.compile(r"unnamed(: 0|_1)|__index_level_\d+__")
_YEAR_NAME = re.compile(r"((fiscal|calendar|survey)[\W_]?)?(year|yr)|jahr|année|año|年份?")
_DATE_NAME = re.compile(
    r"(^|[\W_])(date|datum|fecha|dob|birthday|timestamp|datetime|joined|created|updated|modified|registered|born)"
    r"($|[\W_])|_(at|on)$|^day$|日期"
)
# A spreadsheet's day numbers from 1927 to 2118, YYYYMMDD, and the seconds to nanoseconds since 1970.
_DATE_RANGES = ((10_000, 80_000), (1900_01_01, 2100_12_31), *((1e8 * 1000**n, 4e9 * 1000**n) for n in range(4)))
_RESULT_NAME = re.compile(r"(cluster|distance)(_\d+)?")
_RECENT_DAYS = 36_526, 49_310  # 2000 to 2034.
_DIGITS, _CAMEL_CASE = re.compile(r"\d+"), re.compile(r"(?<=[a-z])(?=[A-Z])")
_MANY_ROWS = 10


def is_id_name(name: str) -> bool:
    return _ID_NAME.search(_words(name)) is not None


def earlier_results(names: Collection[str]) -> list[str]:
    """The columns that an earlier run added. A `distance` without its `cluster` is a measurement."""
    found = {name: match for name in names if (match := _RESULT_NAME.fullmatch(name.strip().lower()))}
    suffixes = {match[2] for match in found.values() if match[1] == "cluster"}
    return [name for name, match in found.items() if match[2] in suffixes]


def identifier_reason(name: str, values: np.ndarray) -> str | None:
    """Why a column is an ID or a date, judging by its name, if a sample of its values agrees."""
    words = _words(name)
    if not _may_name_rows(_DIGITS.sub("0", words)) or not len(values := values[np.isfinite(values)]):
        return None
    is_date = _DATE_NAME.search(words) and not re.search(r"to[\W_]date", words)  # "Sales to date" is an amount.
    if is_date and any(_lie_within(values, *limits) for limits in _DATE_RANGES):
        return "looks like dates"
    if np.any(values % 1):
        return None
    if _YEAR_NAME.fullmatch(words) and _lie_within(values, 1800, 2200):
        return "a calendar year"
    if _INDEX_NAME.fullmatch(words):
        return "looks like a row number"
    is_serial = _SERIAL_NAME.search(words) and not _WORD_IN_ID.search(words)
    is_id = _ID_NAME.search(words) or (is_serial and len(np.unique(values)) == len(values))
    return "looks like an ID" if is_id else None


def doubts(sample: np.ndarray) -> list[str | None]:
    """For each row of [column, cell], what the values alone suggest that it is, if not a measurement."""
    if sample.shape[1] < _MANY_ROWS:
        return [None] * len(sample)
    with np.errstate(invalid="ignore"):
        counts_up = (np.diff(sample[:, : 10 * _MANY_ROWS]) == 1).all(axis=1)
        are_days = ((sample >= _RECENT_DAYS[0]) & (sample <= _RECENT_DAYS[1]) & (sample % 1 == 0)).all(axis=1)
    pairs = zip(counts_up, are_days, strict=True)
    return ["row numbers" if up else "a spreadsheet's dates" if days else None for up, days in pairs]


@functools.lru_cache(maxsize=64)
def _may_name_rows(words: str) -> bool:
    """The names of a wide table mostly differ only in their digits, so one answer serves them all."""
    return any(pattern.search(words) for pattern in (_DATE_NAME, _YEAR_NAME, _ID_NAME, _INDEX_NAME, _SERIAL_NAME))


def _words(name: str) -> str:
    return _CAMEL_CASE.sub(" ", name).strip().lower()


def _lie_within(values: np.ndarray, low: float, high: float) -> bool:
    return bool(low <= values.min() and values.max() <= high)
