"""Making and changing models: ingest, fit, merge, mix and prune."""
