"""The exact optimum for one column. `solve.py` has the outline."""
