"""Rows that are reached a block at a time: on disk, or in Dask."""
