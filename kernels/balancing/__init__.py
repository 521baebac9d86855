"""The assignment under limits on the clusters' sizes."""
