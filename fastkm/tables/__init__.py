"""Clustering a table as it comes: read it, prepare its columns, fit, and describe the result in its own units.

Bad input raises ValueError or OSError with a one-line message. Messages spell an option as in Python, such as
`decimal=...`, and the command translates that. A model loads without the readers' libraries.
"""

from .result import TableClusters

__all__ = ["TableClusters"]
