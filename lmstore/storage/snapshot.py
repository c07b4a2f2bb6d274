"""One version of a store, open for reading."""

import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lmstore.errors import StoreBusyError, StoreError
from lmstore.storage.catalog import FORMAT_VERSION, Catalog, read_meta, read_models
from lmstore.storage.quoting import quote_name, quote_text

log = logging.getLogger("lmstore.sql")

ALIAS = "store"
Parameters = Sequence[Any] | Mapping[str, Any]

# A forked child must neither use nor close its parent's databases: their threads are gone.
_inherited: list[object] = []


class Database:
    """A DuckDB instance with a store attached, and a cursor for each thread."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._threads = threading.local()

    def new_cursor(self) -> Connection:
        return self.connection.cursor().execute(f"USE {ALIAS}")

    @property
    def cursor(self) -> Connection:
        if not hasattr(self._threads, "cursor"):
            self._threads.cursor = self.new_cursor()
        cursor: Connection = self._threads.cursor
        return cursor

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        log.debug("%s", sql)
        return self.cursor.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        return self.rows(sql, parameters)[0][0]

    def table(self, sql: str, parameters: Parameters = (), **inputs: Any) -> Any:
        """The result as an Arrow table. The query may name the `inputs`, which are Arrow tables."""
        log.debug("%s", sql)
        with self.registered(**inputs) as cursor:
            return cursor.sql(sql, params=parameters or None).to_arrow_table()

    def batches(self, sql: str, rows: int) -> Iterator[Any]:
        """The result as a stream of Arrow batches."""
        log.debug("%s", sql)
        with self.cursor.sql(sql).to_arrow_reader(rows) as reader:
            yield from reader

    @contextmanager
    def registered(self, **inputs: Any) -> Iterator[Connection]:
        cursor = self.cursor
        for name, table in inputs.items():
            cursor.register(name, table)
        yield cursor
        for name in inputs:
            cursor.unregister(name)


def connect(spill_folder: Path, memory: int | None = None) -> Connection:
    """An empty instance. Attaching to it, unlike `connect(path)`, always sees the newest file."""
    config: dict[str, Any] = {
        "temp_directory": str(spill_folder),
        "python_enable_replacements": False,
        "autoinstall_known_extensions": False,
    }
    if memory:
        config["memory_limit"] = f"{memory}B"
    connection = duckdb.connect(config=config)
    return connection.execute("SET enable_progress_bar = false")


def attach_store(connection: Connection, path: Path, alias: str) -> None:
    """Attach the file read-only, or say why it is not a store that this release can read."""
    if not path.exists():
        raise StoreError(f"There is no store at {path}. Make one with `lmstore ingest FILE`.")
    if not path.is_file() or path.stat().st_size == 0:
        kind = "an empty file" if path.is_file() else "a folder or device"
        raise StoreError(f"{path} is {kind}, not a store. Give another path with --db.")
    try:
        connection.execute(
            f"ATTACH {quote_text(path.absolute())} AS {quote_name(alias)} (TYPE duckdb, READ_ONLY)"
        )
    except duckdb.Error as error:
        raise _explain_refusal(path, str(error)) from None
    try:
        [(version,)] = connection.execute(
            f"SELECT value::INT FROM {quote_name(alias)}._lm_meta WHERE name = 'format_version'"
        ).fetchall()
    except (duckdb.CatalogException, ValueError):
        raise StoreError(
            f"{path} is another program's DuckDB file, not a store. Give another path with --db."
        ) from None
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, from a newer lmstore; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade lmstore."
        )


def _explain_refusal(path: Path, message: str) -> StoreError:
    if "Could not set lock" in message or "file handle conflict" in message:
        return StoreBusyError(
            f"Another DuckDB client has {path} open for writing. Close it, or open it read-only."
        )
    if "not a valid DuckDB database" in message:
        return StoreError(f"{path} is not a DuckDB file, so not a store. Check --db.")
    return StoreError(f"Cannot open {path}; it may be damaged or cut short. DuckDB says: {message}")


def file_version(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file is replaced or written to."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Snapshot(Database):
    """The store as it was when this was opened, whatever is written to its path later."""

    def __init__(self, path: Path, memory: int | None = None, temp_dir: Path | None = None) -> None:
        self.path = path
        self.process = os.getpid()
        # Read first: if a swap comes in between, this version only looks older than it is.
        self.version = file_version(path)
        spill = Path(temp_dir or tempfile.gettempdir()) / f"lmstore-{uuid.uuid4().hex}"
        super().__init__(connect(spill, memory))
        try:
            attach_store(self.connection, path, ALIAS)
            self.size = path.stat().st_size
            self.catalog = Catalog(read_meta(self.cursor), read_models(self.cursor))
        except BaseException as error:
            self.close()
            if isinstance(error, duckdb.Error):
                raise _explain_refusal(path, str(error)) from None
            raise

    @contextmanager
    def limited(self, memory: int | None) -> Iterator[None]:
        """Keep DuckDB from caching more of the file than this, for the length of a job."""
        if memory:
            self.rows(f"SET memory_limit = '{memory}B'")
        try:
            yield
        finally:
            if memory:
                self.rows("RESET memory_limit")

    def vocabulary_hash(self) -> int:
        # MD5, unlike hash(), is the same in every DuckDB version.
        return int(self.value("SELECT bit_xor(md5_number(word_id || ' ' || word)) FROM vocabulary"))

    def close(self) -> None:
        if self.process == os.getpid():
            self.connection.close()

    def __del__(self) -> None:
        if self.process != os.getpid():
            _inherited.append(self.__dict__)
