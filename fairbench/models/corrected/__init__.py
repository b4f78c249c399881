"""Repaired models, as they are saved and loaded. `fairbench.repair.forms` builds them."""
