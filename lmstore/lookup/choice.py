"""Choose between SQL and the index, and keep the index's file."""

import logging
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from lmstore.errors import StoreError, UsageError
from lmstore.settings import Resources, Size
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.sidecars import index_path
from lmstore.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from lmstore.lookup.index import IndexLookup
    from lmstore.lookup.protocol import Lookup

log = logging.getLogger("lmstore")

LOOKUPS = ("auto", "sql", "index")

# Rough costs in seconds, of which only the ratios matter.
_QUERY_PER_TOKEN, _SCAN_PER_TOKEN, _SCAN_PER_NGRAM = 7e-7, 2e-3, 1.5e-8
_PLANNING = 1.5e-3  # times the square of the store's order
_OPEN, _BUILD_PER_NGRAM = 0.5, 4e-8
_BYTES_PER_NGRAM = 16


class LookupChooser:
    """Uses SQL until the work that it did, plus the work ahead, would have paid for the index.

    With an `order` below the model's, it chooses for short histories of `order - 1` words.
    """

    def __init__(self, snapshot: Snapshot, entry: ModelEntry, mode: str | None, order: int) -> None:
        if mode not in (None, *LOOKUPS):
            raise UsageError(f"There is no lookup {mode!r}. Choose one of {', '.join(LOOKUPS)}.")
        self.mode = mode or "auto"
        self.index: IndexLookup | None = None
        self.path = index_path(snapshot.path, entry.fingerprint, order)
        self._order = order
        self._snapshot = snapshot
        self._entry = entry
        self._sql_seconds = 0.0
        self._gave_up = self.mode == "sql"
        self._lock = threading.RLock()

    def for_work(self, tokens: int) -> "Lookup":
        self.index_for(tokens)
        return self.current()

    def current(self) -> "Lookup":
        from lmstore.lookup.sql import SqlLookup

        return self.index or SqlLookup(self._snapshot, self._snapshot.catalog, self._entry)

    def index_for(self, tokens: int, one_off: bool = False) -> "IndexLookup | None":
        """The index if it should do this work. A one-off query is quicker than opening it."""
        if self.index or self._gave_up:
            return self.index
        if self.mode == "index":
            return self.open_or_build()
        ngrams = sum(self._entry.ngrams[: self._order])
        scan = min(tokens * _SCAN_PER_TOKEN, ngrams * _SCAN_PER_NGRAM)
        planning = _PLANNING * max(self._snapshot.catalog.order, 4) ** 2
        self._sql_seconds += planning + scan + tokens * _QUERY_PER_TOKEN
        if self._sql_seconds > _OPEN + ngrams * _BUILD_PER_NGRAM:
            try:
                self._open_or_build_if_it_fits(ngrams)
            except StoreError as error:
                log.warning("Scoring by SQL. %s", error)
                self._gave_up = True
        elif not one_off or self._sql_seconds > _OPEN:
            self.open()
        return self.index

    def _open_or_build_if_it_fits(self, ngrams: int) -> None:
        """An index that the machine cannot hold would be slower than SQL's scans."""
        from lmstore.budget import allowed_memory

        if ngrams * _BYTES_PER_NGRAM < allowed_memory() * 0.75:
            self.open_or_build()
        else:
            self._gave_up = not self.open()

    def open(self) -> "IndexLookup | None":
        """The index, if a current and undamaged one is there."""
        with self._lock, suppress(OSError):
            if not self.index:
                with self.path.open("rb") as file:
                    self._load(file)
        return self.index

    def open_or_build(self) -> "IndexLookup":
        with self._lock:
            if not self.open():
                with suppress(StoreError):
                    self.build(Resources())
            return self.open() or self._build_private()

    def build(self, resources: Resources) -> Path:
        """Put a current index beside the store. Of several processes, one builds it."""
        import filelock

        unfinished = self.path.with_suffix(".part")
        try:
            self.path.parent.mkdir(exist_ok=True)
            with self._lock, filelock.FileLock(self.path.with_suffix(".lock")):
                with suppress(OSError), self.path.open("rb") as file:
                    if self._load(file):
                        return self.path
                unfinished.unlink(missing_ok=True)
                try:
                    with unfinished.open("x+b") as file:
                        # It holds the store's words, so it is as private as the store.
                        shutil.copymode(self._snapshot.path, unfinished)
                        self._write(
                            file, resources.memory, Path(resources.temp_dir or self.path.parent)
                        )
                    os.replace(unfinished, self.path)
                finally:
                    unfinished.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(
                f"Cannot write the index in {self.path.parent}: {error.strerror}. The store works "
                "without one."
            ) from None
        return self.path

    def _build_private(self) -> "IndexLookup":
        """For a store on a read-only disk: an index that lasts as long as this process."""
        folder = Path(tempfile.gettempdir())
        try:
            with tempfile.TemporaryFile() as file:
                self._write(file, None, folder)
                self._load(file)
        except OSError as error:
            raise StoreError(
                f"Cannot write an index beside the store or in {folder}: {error.strerror}."
            ) from None
        if not self.index:
            raise StoreError(f"The index that was just written in {folder} reads back damaged.")
        return self.index

    def _write(self, file: IO[bytes], memory: Size, folder: Path) -> None:
        from lmstore.budget import Budget
        from lmstore.lookup.index_build import write_index
        from lmstore.lookup.index_file import IndexWriter
        from lmstore.workspace import Workspace

        workspace = Workspace(Budget.of(memory), folder)
        # Without an explicit budget, other threads' queries keep their memory.
        with self._snapshot.limited(workspace.budget.duckdb_bytes if memory else None):
            writer = IndexWriter(file, self._key())
            write_index(writer, self._snapshot, self._entry, self._order, workspace)

    def _load(self, file: IO[bytes]) -> bool:
        from lmstore.lookup.index import IndexLookup
        from lmstore.lookup.index_file import map_index

        if sections := map_index(file, self._key()):
            self.index = IndexLookup(sections, self._snapshot.catalog.tokenizer)
        return bool(sections)

    def _key(self) -> str:
        # The vocabulary is the one input that users can edit in place.
        return f"{self._entry.fingerprint}-{self._order}-{self._snapshot.vocabulary_hash()}"
