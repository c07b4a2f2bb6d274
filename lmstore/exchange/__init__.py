"""Counts and models in and out: ARPA, counts, merging, mixing and pruning."""
