"""Labelling narrow rows, or against few centres: float32 differences, one row to a lane."""
