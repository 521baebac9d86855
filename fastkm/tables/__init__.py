"""The command line's files: read a table, choose its features, and write it back with results.

Bad input raises ValueError or OSError with a one-line message.
"""

try:
    from .features import Features, known_classes, select_features, select_model_features
    from .reading import read_documents, read_table
    from .table import Table
    from .writing import check_destination, check_output, refuse_overwrite, write_table
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"reading tables needs {error.name}: pip install 'fastkm[cli]'", name=error.name
    ) from error

__all__ = [
    "Features",
    "Table",
    "check_destination",
    "check_output",
    "known_classes",
    "read_documents",
    "read_table",
    "refuse_overwrite",
    "select_features",
    "select_model_features",
    "write_table",
]
