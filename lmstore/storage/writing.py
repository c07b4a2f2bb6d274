"""Safe writes: lock, build a new file beside the old one, and swap it in.

The old file is never modified, so readers keep working and a failed write loses nothing.
"""

import errno
import os
import shutil
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

import duckdb
import filelock

from lmstore.arrays import ROW_GROUP
from lmstore.budget import Budget
from lmstore.errors import StoreBusyError, StoreError
from lmstore.jit import expect_work
from lmstore.settings import Resources
from lmstore.storage import schema
from lmstore.storage.catalog import PUBLIC_TABLES, Catalog, read_meta, read_models, write_meta
from lmstore.storage.quoting import quote_name, quote_text
from lmstore.storage.sidecars import beside, remove_stale_indexes
from lmstore.storage.snapshot import ALIAS, Database, Snapshot, attach_store, connect, file_version
from lmstore.workspace import Workspace

# What a write keeps of an existing store:
#   create   nothing: there must be none
#   replace  the user's own tables, views and macros, if there is a store
#   rebuild  the same, and there must be a store
#   amend    everything
Mode = Literal["create", "replace", "rebuild", "amend"]

PREVIOUS = "previous"
_SYNC_SECONDS = 0.2
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Draft(Database):
    """The next version of a store. No reader sees it until it is whole."""

    def __init__(self, file: Path, workspace: Workspace, previous: Snapshot | None) -> None:
        super().__init__(connect(workspace.folder / "draft", workspace.budget.duckdb_bytes))
        self.workspace = workspace
        self.prefix = f"_lm_{uuid.uuid4().hex[:12]}_"
        self._previous = previous
        # Without the storage version, DuckDB 1.x could not open the file.
        version = "" if file.exists() else ", STORAGE_VERSION 'v1.4.0'"
        self.connection.execute(
            f"ATTACH {quote_text(file)} AS {ALIAS} (ROW_GROUP_SIZE {ROW_GROUP}{version})"
        )
        # A draft is worthless after a crash, so it need not reach the disk until it is whole.
        self.rows("SET checkpoint_threshold = '1TB'; SET fsync_mode = 'NONE'")
        self.rows("SET write_buffer_row_group_count = 1")

    @property
    def previous(self) -> Snapshot:
        assert self._previous, "this write has no store to start from"
        return self._previous

    @property
    def catalog(self) -> Catalog:
        return Catalog(read_meta(self.cursor), read_models(self.cursor))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Each commit has a fixed cost, so small statements share one."""
        self.cursor.begin()
        yield
        self.cursor.commit()

    @contextmanager
    def trial(self) -> Iterator[Catalog]:
        """Within the block, this thread can score with the models that the draft holds so far."""
        catalog = self.catalog
        self.cursor.begin()
        schema.install_views_and_macros(self, catalog)
        yield catalog
        self.cursor.rollback()


@contextmanager
def write_store(path: Path, mode: Mode, resources: Resources) -> Iterator[Draft]:
    """Yield a draft, and make it the store if the block ends without an error."""
    budget, temp_dir = Budget.of(resources.memory), resources.temp_dir
    target = path.resolve()
    # Not `.tmp`, which is where other DuckDB clients of this file spill.
    scratch = [beside(target, ".writing")]
    if temp_dir:
        scratch.append(
            Path(temp_dir) / f"lmstore-{uuid.uuid5(uuid.NAMESPACE_URL, target.as_uri()).hex}"
        )
    with _translated_errors(path, scratch), ExitStack() as stack:
        if mode in ("rebuild", "amend") and not path.exists():
            Snapshot(path)  # raises the usual error, before a lock file is made
        stack.enter_context(_locked(path, target))
        previous = _open_previous(path, mode, budget, stack)
        if previous:
            expect_work(sum(previous.catalog.meta["ngrams"]))
        for folder in scratch:
            shutil.rmtree(folder, ignore_errors=True)  # what a killed write left
            folder.mkdir(parents=True, mode=0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)

        # A name of its own, in case someone deleted the lock and a second writer came.
        file = scratch[0] / f"{uuid.uuid4().hex}.duckdb"
        if mode == "amend":
            shutil.copyfile(target, file)
        draft = Draft(file, Workspace(budget, scratch[-1]), previous)
        with closing(draft.connection), _syncing(file):
            _prepare(draft, mode, previous)
            yield draft
            catalog = draft.catalog
            with draft.transaction():
                schema.install_views_and_macros(draft, catalog)
            draft.rows(f"CHECKPOINT {ALIAS}")
        _swap(file, target, previous)
        remove_stale_indexes(target, [entry.fingerprint for entry in catalog.models])


@contextmanager
def _locked(path: Path, target: Path) -> Iterator[None]:
    if not target.parent.is_dir():
        raise StoreError(f"Cannot write {path}: there is no folder {target.parent}. Make it first.")
    try:
        held = filelock.FileLock(beside(target, ".lock"), timeout=0).acquire()
    except filelock.Timeout:
        raise StoreBusyError(
            f"Another lmstore command is writing {path}. Try again when it has finished."
        ) from None
    with held:
        yield


def _open_previous(path: Path, mode: Mode, budget: Budget, stack: ExitStack) -> Snapshot | None:
    """The store as it is. While it is open, no other DuckDB client can start to write to it."""
    if not path.exists():
        return None
    previous = stack.enter_context(closing(Snapshot(path, budget.duckdb_bytes // 2)))
    if mode == "create":
        raise StoreError(
            f"There is already a store at {path}. Add to it with --append, start over with "
            "--replace, or give another path with --db."
        )
    if not beside(path, ".wal").exists():
        return previous
    # A client that crashed left commits in its log. The log must not outlive its file.
    previous.close()
    try:
        with duckdb.connect() as connection:
            connection.execute(f"ATTACH {quote_text(path.resolve())} AS s; CHECKPOINT s")
    except duckdb.Error:
        raise StoreBusyError(
            f"A DuckDB client left changes to {path} in its .wal file, and they cannot be saved "
            "while the store is open elsewhere. Close its readers and try again."
        ) from None
    return stack.enter_context(closing(Snapshot(path, budget.duckdb_bytes // 2)))


def _prepare(draft: Draft, mode: Mode, previous: Snapshot | None) -> None:
    if previous:
        # This also takes the process's lock on the old file again, which copying it drops.
        attach_store(draft.connection, previous.path, PREVIOUS)
    if previous and mode != "amend":
        _copy_user_objects(draft)
    with draft.transaction():
        if previous:
            schema.drop_views_and_macros(draft, previous.rows("SELECT kind, name FROM _lm_objects"))
        schema.migrate(
            draft, draft.previous.catalog.meta["format_version"] if mode == "amend" else 0
        )
        draft.rows("DELETE FROM _lm_objects")
        schema.install_methods(draft, draft.prefix)
        write_meta(draft.cursor, prefix=draft.prefix)


def _copy_user_objects(draft: Draft) -> None:
    draft.rows(f"COPY FROM DATABASE {PREVIOUS} TO {ALIAS} (SCHEMA)")
    # In the order of their creation, which foreign keys rely on.
    tables = draft.rows(
        "SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = ? "
        "ORDER BY table_oid",
        [ALIAS],
    )
    for schema_name, table_name in tables:
        name = f"{quote_name(schema_name)}.{quote_name(table_name)}"
        if schema_name == "main" and (table_name.startswith("_lm_") or table_name in PUBLIC_TABLES):
            draft.rows(f"DROP TABLE {ALIAS}.{name}")
            continue
        columns = draft.rows(
            "SELECT column_name FROM duckdb_columns() WHERE database_name = ? AND schema_name = ? "
            "AND table_name = ? AND NOT is_generated ORDER BY column_index",
            [ALIAS, schema_name, table_name],
        )
        listed = ", ".join(quote_name(column) for (column,) in columns)
        draft.rows(f"INSERT INTO {ALIAS}.{name} ({listed}) SELECT {listed} FROM {PREVIOUS}.{name}")


def _swap(file: Path, target: Path, previous: Snapshot | None) -> None:
    if beside(file, ".wal").exists():
        raise StoreError(f"DuckDB did not finish writing {target}. The store is unchanged.")
    _sync(file)
    log = beside(target, ".wal")
    if file_version(target) != (previous and previous.version) or (previous and log.exists()):
        raise StoreBusyError(
            f"Another program changed {target} during this write, and its changes were kept. "
            "Run the command again."
        )
    if previous:
        shutil.copymode(target, file)
    log.unlink(missing_ok=True)  # of a store that was deleted
    os.replace(file, target)
    if os.name == "posix":
        _sync(target.parent)


@contextmanager
def _syncing(file: Path) -> Iterator[None]:
    """Send the file to the disk as it grows, so that little is left to wait for at the end."""
    finished = threading.Event()

    def keep_syncing() -> None:
        # Elsewhere, a file that DuckDB is writing cannot be opened.
        while os.name == "posix" and not finished.wait(_SYNC_SECONDS):
            _sync(file)

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(keep_syncing)
        try:
            yield
        finally:
            finished.set()
        syncs.result()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _translated_errors(path: Path, scratch: list[Path]) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        reason = str(error).splitlines()[0]
        raise StoreError(
            f"Out of memory ({reason}). Raise --memory. {path} is unchanged."
        ) from None
    except (OSError, duckdb.Error) as error:
        if any(os.strerror(code) in str(error) for code in _OUT_OF_SPACE):
            folders = " or ".join(str(folder.parent) for folder in scratch)
            raise StoreError(
                f"There is no space left in {folders}. Free some, or move the working files with "
                f"--temp-dir. {path} is unchanged."
            ) from None
        raise StoreError(f"Cannot write {path}, which is unchanged: {error}") from error
    except RuntimeError as error:
        if "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def upgrade(old: Snapshot) -> Snapshot:
    """Bring a store of an older format up to date. Any write runs the migrations that are due."""
    old.close()
    with write_store(old.path, "amend", Resources()):
        pass
    return Snapshot(old.path)
