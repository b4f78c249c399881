"""A benchmark of individual fairness on tabular data."""
