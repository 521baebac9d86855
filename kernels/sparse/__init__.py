"""Labelling, summing and seeding sparse rows."""
