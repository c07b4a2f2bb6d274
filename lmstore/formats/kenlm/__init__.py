"""KenLM's binary files: all six kinds are read, and the probing kind is written."""
