"""The files that lie beside a store. All but DuckDB's own `.wal` can be deleted at any time."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def beside(store: Path, suffix: str) -> Path:
    target = store.resolve()
    return target.with_name(target.name + suffix)


def index_path(store: Path, fingerprint: str, order: int) -> Path:
    return beside(store, ".index") / f"{fingerprint}.{order}.bin"


def remove_stale_indexes(store: Path, current_fingerprints: Collection[str]) -> None:
    folder = beside(store, ".index")
    with suppress(OSError):
        for file in folder.glob("?" * 32 + ".*"):
            if file.name.partition(".")[0] not in current_fingerprints:
                file.unlink()
        folder.rmdir()
