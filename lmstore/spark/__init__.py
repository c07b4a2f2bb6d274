"""Counting and scoring on the executors of a Spark cluster. This needs the extra `spark`."""
