"""What is said about a table's clusters, in the summary and the report."""
