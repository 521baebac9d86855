"""One reader for each format. `reading.read_table` picks it."""
