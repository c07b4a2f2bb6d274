"""From strings to sentences of numbered tokens."""
