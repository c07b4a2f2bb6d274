"""From counts to probabilities, by the formulas in `schema/methods/`."""
