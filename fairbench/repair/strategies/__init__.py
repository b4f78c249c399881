"""The kinds of candidate, one file each. Each has `propose(search, starts, inputs)`, which adds to the search."""
