"""k-means with limits on the clusters' sizes."""
