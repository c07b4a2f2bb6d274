"""N-gram language models in a DuckDB file.

import lmstore

store = lmstore.ingest("corpus.txt", "lm.duckdb")
store.model().prob("word", "to write this")
"""

from lmstore.create import import_file, ingest, merge, mix
from lmstore.errors import (
    InputError,
    LmstoreError,
    ModelError,
    QueryError,
    StoreBusyError,
    StoreError,
    UsageError,
)
from lmstore.model import Model
from lmstore.results import Perplexity
from lmstore.runtime.progress import watch_progress
from lmstore.store import Store, open

__all__ = [
    "InputError",
    "LmstoreError",
    "Model",
    "ModelError",
    "Perplexity",
    "QueryError",
    "Store",
    "StoreBusyError",
    "StoreError",
    "UsageError",
    "import_file",
    "ingest",
    "merge",
    "mix",
    "open",
    "watch_progress",
]
