"""Records, keys, the store, statistics and gates."""
