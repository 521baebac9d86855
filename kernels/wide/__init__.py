"""Labelling wide rows: integer dot products rule centres out, and exact distances decide the rest."""
