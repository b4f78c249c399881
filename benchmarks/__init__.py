"""Ours against each peer, side by side. Run it with `make bench`."""
