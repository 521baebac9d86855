from fastkm.tables.choosing import Roles, select_columns
from fastkm.tables.encoding import encode_for_fit


def features_of(table, columns=None, missing="ignore", **roles):
    """The rows that a fit would get."""
    return encode_for_fit(table, select_columns(table, Roles(columns, **roles)), missing, "euclidean")
