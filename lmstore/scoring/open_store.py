"""A store that is open: its current version, and the models that have been asked for."""

from pathlib import Path
from typing import Any, Self

from lmstore.errors import StoreError
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import DEFAULT_STORE, PathLike
from lmstore.storage.snapshot import Snapshot, file_version

ModelKey = tuple[str | None, str | None]  # the model's name and the lookup, either left open

# A pool sends the model with every task, and the worker must not open the store each time.
_unpickled: dict[Path, "OpenStore"] = {}


class OpenStore:
    def __init__(self, db: PathLike = DEFAULT_STORE) -> None:
        self.path = Path(db).absolute()
        self.closed = False
        self._load()

    def _load(self) -> tuple[Snapshot, dict[ModelKey, StoredModel]]:
        if self.closed:
            raise StoreError(f"The store {self.path} was closed. Open it again.")
        snapshot = Snapshot(self.path)
        if snapshot.needs_migration:
            from lmstore.storage.writing import open_migrated

            snapshot.close()
            snapshot = open_migrated(self.path)
        # Replaced as a whole, so that no call mixes two versions.
        self.current: tuple[Snapshot, dict[ModelKey, StoredModel]] = snapshot, {}
        return self.current

    @property
    def snapshot(self) -> Snapshot:
        """The current version. For lmstore's own use."""
        snapshot = self.current[0]
        return self._load()[0] if snapshot.closed else snapshot

    def stored(self, key: ModelKey) -> StoredModel:
        """A model of the current version. For lmstore's own use."""
        snapshot, models = self.current
        if snapshot.closed:
            snapshot, models = self._load()
        if key not in models:
            entry, mode = snapshot.catalog.entry(key[0]), key[1] or "auto"
            models[key] = models.setdefault((entry.model, mode), StoredModel(snapshot, entry, mode))
        return models[key]

    def refresh(self) -> bool:
        """Move to the newest version of the file, models included. Says whether there was one."""
        before = self.current[0].version
        if self.is_outdated:
            self._load()
        return self.snapshot.version != before

    @property
    def is_outdated(self) -> bool:
        """Whether the file has changed since this version of it was opened."""
        return file_version(self.path) != self.snapshot.version

    def close(self) -> None:
        """Release the file. A `with` block does this too."""
        self.closed = True
        snapshot = self.current[0]
        self.current = snapshot, {}
        snapshot.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.path, self.snapshot.version)


def _unpickle(kind: type[OpenStore], path: Path, version: tuple[int, ...] | None) -> OpenStore:
    store = _unpickled.get(path)
    if store is None or store.closed or store.snapshot.version not in (version, file_version(path)):
        store = _unpickled[path] = kind(path)
    return store
