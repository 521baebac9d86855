"""Ways to leave a local optimum, one a file."""
