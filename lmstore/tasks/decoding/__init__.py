"""From the output of a CTC speech recognizer to text, by a beam search with the model."""
