"""From numbered tokens to counts, and from counts to probabilities."""
