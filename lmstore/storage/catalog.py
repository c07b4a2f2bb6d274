"""What a store says about itself: its settings and its list of models."""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lmstore.errors import ModelError
from lmstore.methods import METHODS, Method
from lmstore.text.tokenizers import Tokenizer

FORMAT_VERSION = 1
# The names of lmstore's other tables start with _lm_.
PUBLIC_TABLES = ("vocabulary", "smoothing_parameters")


@dataclass(frozen=True)
class ModelEntry:
    """A row of `_lm_models`."""

    model: str
    method: str  # a smoothing method, or `arpa`, `mixed` or `pruned`
    max_order: int
    is_default: bool
    model_id: int
    fingerprint: str
    ngrams: list[int]
    unseen_log10_backoffs: list[float]
    recipe: dict[str, Any]
    notes: list[str]

    @property
    def smoothing(self) -> Method | None:
        """The method, if the model's values follow from the counts by a formula."""
        return METHODS.get(self.method)

    @property
    def is_score(self) -> bool:
        return bool(self.smoothing and self.smoothing.is_score)

    def values_table(self, n: int) -> str:
        return values_table(self.model_id, n)

    def require_probabilities(self, purpose: str) -> None:
        if self.is_score:
            raise ModelError(
                f"Model {self.model!r} uses {self.method}, whose scores are not probabilities, so "
                f"it cannot {purpose}. Use a model fitted with another method."
            )


@dataclass(frozen=True)
class Catalog:
    meta: Mapping[str, Any]
    models: list[ModelEntry]

    @property
    def order(self) -> int:
        return int(self.meta["order"])

    @property
    def vocabulary_size(self) -> int:
        return int(self.meta["ngrams"][0])

    @property
    def has_counts(self) -> bool:
        return bool(self.meta["has_counts"])

    @property
    def has_closed_vocabulary(self) -> bool:
        """Whether words outside the vocabulary are counted as `<unk>` when text is added."""
        return bool(self.meta.get("closed_vocabulary"))

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.meta["tokenizer"], self.meta["keep_case"])

    @property
    def prefix(self) -> str:
        """Starts the names of the private views and macros. No other file has the same one."""
        return str(self.meta["prefix"])

    def entry(self, name: str | None = None) -> ModelEntry:
        for entry in self.models:
            if entry.model == name or (name is None and entry.is_default):
                return entry
        known = ", ".join(entry.model for entry in self.models)
        raise ModelError(f"The store has no model {name!r}. It has: {known}.")

    def require_counts(self, purpose: str) -> None:
        if not self.has_counts:
            raise ModelError(
                f"Cannot {purpose}: this store was imported from ARPA or mixed, so it has "
                "probabilities but no counts. Ingest the text, or import its counts."
            )


def grams_table(n: int) -> str:
    return f"_lm_grams_{n}"


def values_table(model_id: int, n: int) -> str:
    return f"_lm_values_{model_id}_{n}"


def read_meta(cursor: Connection) -> dict[str, Any]:
    rows = cursor.execute("SELECT name, value FROM _lm_meta").fetchall()
    return {name: json.loads(value) for name, value in rows}


def write_meta(cursor: Connection, **values: Any) -> None:
    for name, value in values.items():
        cursor.execute("DELETE FROM _lm_meta WHERE name = ?", [name])
        cursor.execute("INSERT INTO _lm_meta VALUES (?, ?)", [name, json.dumps(value)])


def read_models(cursor: Connection) -> list[ModelEntry]:
    columns = ", ".join(field.name for field in fields(ModelEntry))
    rows = cursor.execute(f"SELECT {columns} FROM _lm_models ORDER BY model_id").fetchall()
    return [ModelEntry(*row[:-2], json.loads(row[-2]), row[-1]) for row in rows]  # type: ignore[call-arg]


def write_model(cursor: Connection, entry: ModelEntry) -> None:
    """Add the entry, or replace the one of its name."""
    cursor.execute("DELETE FROM _lm_models WHERE model = ?", [entry.model])
    if entry.is_default:
        cursor.execute("UPDATE _lm_models SET is_default = false")
    row = [json.dumps(value) if isinstance(value, dict) else value for value in astuple(entry)]
    cursor.execute(f"INSERT INTO _lm_models VALUES ({', '.join('?' * len(row))})", row)


def next_model_id(cursor: Connection) -> int:
    return int(
        cursor.execute("SELECT coalesce(max(model_id), 0) + 1 FROM _lm_models").fetchall()[0][0]
    )
