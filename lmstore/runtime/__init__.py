"""What every layer runs on: arrays, compiled kernels, threads, memory and DuckDB."""
