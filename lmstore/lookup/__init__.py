"""From token ids to scores, by SQL or by the index."""
