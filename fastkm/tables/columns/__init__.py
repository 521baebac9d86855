"""What the columns of a table hold, and their cells as numbers."""
