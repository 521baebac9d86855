"""Dense rows in memory, and the labellers that suit their shapes."""
