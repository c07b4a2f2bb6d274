"""A store's counts as one value, to read, add up and write."""

from dataclasses import dataclass

import pyarrow as pa

from lmstore.statistics import Statistics
from lmstore.storage.arrays import read_levels, read_words
from lmstore.storage.catalog import Catalog, write_meta
from lmstore.storage.snapshot import Snapshot
from lmstore.storage.tables import write_ngrams
from lmstore.storage.writing import Draft
from lmstore.text.tokenizers import Tokenizer
from lmstore.train.fitting import make_model
from lmstore.train.ledger import Source, read_sources, write_sources
from lmstore.train.recipes import Recipe
from lmstore.train.union import unite_levels
from lmstore.train.vocabulary import unite_vocabularies
from lmstore.trie import Level
from lmstore.workspace import Workspace


@dataclass(frozen=True)
class Counts:
    words: pa.Array
    levels: list[Level]
    tokenizer: Tokenizer
    closed_vocabulary: bool
    sources: list[Source]


def read_counts(snapshot: Snapshot, workspace: Workspace) -> Counts:
    catalog = snapshot.catalog
    return Counts(
        read_words(snapshot),
        read_levels(snapshot, catalog.order, workspace),
        catalog.tokenizer,
        catalog.has_closed_vocabulary,
        read_sources(snapshot),
    )


def add_counts(first: Counts, second: Counts, workspace: Workspace) -> Counts:
    """The sum. It takes the levels out of its arguments as it goes, to free their memory."""
    words, ids = unite_vocabularies([first.words, second.words])
    levels = unite_levels((first.levels, second.levels), ids, len(words), workspace)
    sources = first.sources + second.sources
    return Counts(words, levels, first.tokenizer, first.closed_vocabulary, sources)


def write_counts(
    draft: Draft, counts: Counts, recipes: list[Recipe], inherited: Catalog | None = None
) -> None:
    """Fill an empty draft with the counts and with the models that the recipes make of them."""
    if inherited and "spelling" in inherited.meta:
        write_meta(draft.cursor, spelling=inherited.meta["spelling"])
    write_meta(draft.cursor, closed_vocabulary=counts.closed_vocabulary)
    write_sources(draft, counts.sources)
    write_ngrams(draft, counts.words, counts.levels, counts.tokenizer)
    statistics = Statistics(counts.levels, draft.workspace)
    for recipe in recipes:
        make_model(draft, statistics, recipe)
