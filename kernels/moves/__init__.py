"""Moves of the search for a lower optimum."""
