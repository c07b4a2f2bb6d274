"""The one place that opens, locks, fills, swaps and migrates a store."""
