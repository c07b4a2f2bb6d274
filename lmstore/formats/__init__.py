"""Other toolkits' files of models and counts."""
