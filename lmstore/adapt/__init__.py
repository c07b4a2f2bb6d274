"""A model that adapts to the document that it is reading."""
