"""Jobs beside plain k-means that have a function and a result of their own."""
