"""Ranking models by their perplexity, or by a task."""
