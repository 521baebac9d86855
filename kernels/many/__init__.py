"""Many small k-means problems of one shape, each fitted by one thread from start to end."""
