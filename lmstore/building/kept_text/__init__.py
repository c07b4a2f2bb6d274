"""Keeping the text of a corpus, with its documents and their columns."""
