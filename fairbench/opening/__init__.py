"""The one way to open a model, or a column of decisions, with its rows."""
