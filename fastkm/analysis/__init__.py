"""What the clusters of a fit are like."""
