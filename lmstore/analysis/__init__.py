"""Looking at a store: descriptions, derivations, comparisons, checks and plots."""
