"""The optional libraries. Arrow reads and holds tables, because it has every column type; Polars works on text.

Arrays are built through Polars, since `pyarrow.array` imports pandas, which takes half a second.
"""

try:
    import polars as pl
    import pyarrow as pa
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"tables need {error.name}: pip install 'fastkm[cli]'", name=error.name) from error

__all__ = ["LIBRARY_ERRORS", "pa", "pl"]

LIBRARY_ERRORS = (pl.exceptions.PolarsError, pa.ArrowException)
