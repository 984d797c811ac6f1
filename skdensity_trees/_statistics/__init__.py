"""Counts, information and spanning trees. Knows nothing of models or labels."""
