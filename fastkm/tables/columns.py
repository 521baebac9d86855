"""What each column of a table holds."""

from dataclasses import dataclass

import polars as pl

from .identifiers import identifier_reason
from .numerals import (
    NumberStyle,
    are_addresses,
    are_plain_numbers,
    decimal_mark,
    filled,
    is_code,
    is_text,
    number_style,
)
from .table import Table


@dataclass(frozen=True)
class Column:
    name: str
    style: NumberStyle
    is_numeric: bool
    objection: str | None  # Why it is no feature unless the user names it.


def describe_columns(table: Table) -> dict[str, Column]:
    samples = [table.sample(name) for name in table.columns]
    table_mark = decimal_mark(samples)
    return {
        name: _describe(table, name, sample, table_mark) for name, sample in zip(table.columns, samples, strict=True)
    }


def _describe(table: Table, name: str, sample: pl.Series, table_mark: str | None) -> Column:
    style = NumberStyle(table.decimal, grouped=True) if table.decimal else number_style(sample, table_mark)
    if is_text(sample):
        sample = filled(sample)
        if sample.is_empty():
            return Column(name, style, False, "empty")
        if not are_plain_numbers(sample):
            # Either mark counts here, so that an unreadable number is reported rather than taken for text.
            if all(2 * NumberStyle(mark, grouped=True).parse(sample).count() < len(sample) for mark in ".,"):
                return Column(name, style, False, "text")
            if are_addresses(sample):
                return Column(name, style, False, "network addresses")
        if is_code(sample):
            return Column(name, style, False, "codes with leading zeros")
    elif not sample.dtype.is_numeric():
        kind = sample.dtype.base_type().__name__.lower()
        return Column(name, style, False, "empty" if kind == "null" else f"{kind} values")
    elif sample.is_empty() and table.frame.height == table.n_rows:
        return Column(name, style, False, "empty")
    values = style.parse(sample).drop_nulls().drop_nans().to_numpy()
    return Column(name, style, True, identifier_reason(name, values, table.n_rows, name == table.columns[0]))
