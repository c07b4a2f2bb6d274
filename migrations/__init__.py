"""Numbered steps: step N takes the tables of format N - 1 to format N."""
