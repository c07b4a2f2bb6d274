"""From words to probabilities, through one lookup."""
