"""From files and strings to numbered tokens."""
