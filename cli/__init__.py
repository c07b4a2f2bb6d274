"""The `lmstore` command: parse, call the public API, print."""
