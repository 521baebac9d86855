"""Everything that runs the driver more than once: restarts, and the search for lower optima."""
