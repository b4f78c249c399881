"""Programs for those who work on fairbench. They are not installed with it."""
