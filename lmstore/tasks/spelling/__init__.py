"""A noisy-channel spelling corrector: candidates, an error model, and the language model."""
