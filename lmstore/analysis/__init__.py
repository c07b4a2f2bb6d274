"""Looking at models: derivations, comparisons and checks."""
