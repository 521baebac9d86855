"""From rows to centres: sampling, seeding, training, Lloyd iterations and the search for lower optima."""
