"""Metrics, the search for biased counterparts, and proofs."""
