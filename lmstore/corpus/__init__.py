"""The kept text: its documents, its suffix arrays, and what they answer."""
