"""The builders of the tables in datasets/."""
