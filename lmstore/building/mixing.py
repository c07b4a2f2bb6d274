"""Linear interpolation of models into one backoff model.

Each n-gram that any part lists gets the mixture's exact probability. The backoff weights are then
set so that every distribution sums to 1, which approximates the mixture for all other n-grams.

A part divides its probability for `<unk>` between `<unk>` and the words that only other parts
know, in proportion to those words' unigram probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from lmstore.building.merging import require_one_tokenizer
from lmstore.errors import UsageError
from lmstore.io.sources import TextBatch
from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import ContextBlock, Level, NgramValues, context_blocks, word_columns
from lmstore.ngrams.union import unite_levels
from lmstore.ngrams.vocabulary import unite_vocabularies
from lmstore.results import power_of_ten
from lmstore.runtime.arrays import Array, Floats, Ids, as_log10
from lmstore.runtime.workspace import Workspace
from lmstore.scoring.batches import number_words, require_text
from lmstore.scoring.lookup import Lookup
from lmstore.scoring.sql_lookup import SqlLookup
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import DEFAULT_MODEL
from lmstore.smoothing.backoff import Children, normalizing_backoffs, probabilities
from lmstore.storage.catalog import write_model
from lmstore.storage.reading import read_model
from lmstore.storage.tables import write_ngrams, write_values
from lmstore.storage.writing import Draft
from lmstore.text.symbols import BOS_ID, UNK_ID

_EM_TOLERANCE = 1e-7
_EM_ROUNDS = 500


@dataclass(frozen=True)
class _Part:
    """A model over the union of the vocabularies. The arrays go by the union's ids."""

    lookup: Lookup
    own_ids: Ids
    shares: Floats

    def of_ngrams(self, columns: list[Ids]) -> Floats:
        log10_probs = self.lookup.ngram_scores([self.own_ids[column] for column in columns])
        return probabilities(log10_probs) * self.shares[columns[-1]]


def check_weights(weights: Sequence[float] | None, parts: int) -> Floats:
    if parts < 2:
        raise UsageError("Name at least two stores to mix.")
    given = np.ones(parts) if weights is None else np.array(weights, np.float64)
    if len(given) != parts or not (np.isfinite(given).all() and given.min() >= 0 < given.sum()):
        raise UsageError(f"Give {parts} weights, one a store, none negative; not {given.tolist()}.")
    return given / given.sum()  # type: ignore[no-any-return]


def mix_models(
    draft: Draft,
    models: list[StoredModel],
    weights: Floats,
    tune: list[TextBatch],
    test: list[TextBatch],
) -> None:
    """With text to `tune` on, the weights are only where EM starts."""
    require_one_tokenizer([model.snapshot for model in models])
    for model in models:
        model.entry.require_probabilities("be mixed")
    tokenizer, workspace = models[0].tokenizer, draft.workspace
    words, union_ids = unite_vocabularies([model.words for model in models])
    levels = _united_ngrams(models, union_ids, len(words), workspace)
    write_ngrams(draft, words, levels, tokenizer)
    parts = _parts(models, union_ids, len(words), sum(map(len, levels)))

    def tokens_of(batches: list[TextBatch]) -> tuple[Ids, Floats]:
        """The text's ids, and each part's probability for each predicted token."""
        _, ids, _ = number_words(
            batches, tokenizer, lambda some: pc.index_in(some, words).fill_null(UNK_ID).to_numpy()
        )
        require_text(ids, batches)
        probs = [probabilities(p.lookup.walk(p.own_ids[ids])[0]) * p.shares[ids] for p in parts]
        return ids, np.array(probs)[:, ids != BOS_ID]

    if tune:
        weights = _expectation_maximization(tokens_of(tune)[1], weights)
    names = [model.snapshot.path.name for model in models]
    report = {"stores": names, "weights": weights.tolist()}
    note = "Mixes " + ", ".join(f"{n} ({w:.4g})" for n, w in zip(names, weights, strict=True)) + "."
    values = _mixed_values(Statistics(levels, workspace), parts, weights)
    entry = write_values(draft, values, DEFAULT_MODEL, "mixed", True, {"mixture": report}, [note])
    if test or tune:
        ids, probs = tokens_of(test or tune)
        merged = SqlLookup(draft.reader(), entry).walk(ids)[0][ids != BOS_ID]
        report["perplexity"] = power_of_ten(-float(merged.mean()))
        report["exact_perplexity"] = _perplexity(weights @ probs)
        report["part_perplexities"] = list(map(_perplexity, probs))
        write_model(draft.cursor, replace(entry, recipe={"mixture": report}))


def _perplexity(probs: Floats) -> float:
    with np.errstate(divide="ignore"):
        return power_of_ten(-float(np.log10(probs).mean()))


def _united_ngrams(
    models: list[StoredModel], union_ids: list[Ids], size: int, workspace: Workspace
) -> list[Level]:
    levels, ids = read_model(models[0].snapshot, models[0].entry, workspace)[0], union_ids[0]
    for model, more_ids in zip(models[1:], union_ids[1:], strict=True):
        more = read_model(model.snapshot, model.entry, workspace)[0]
        levels = unite_levels((levels, more), [ids, more_ids], size, workspace)
        ids = levels[0].words
    return levels


def _parts(models: list[StoredModel], union_ids: list[Ids], size: int, work: int) -> list[_Part]:
    lookups = [model.lookup.prepared_for(4 * work) for model in models]
    unigrams = np.zeros((len(models), size))
    for row, lookup, ids in zip(unigrams, lookups, union_ids, strict=True):
        row[ids] = probabilities(lookup.ngram_scores([np.arange(len(ids), dtype=np.int32)]))
    # <unk> itself stands for the words that no part knows, which are no likelier than in any part.
    claims = np.maximum(unigrams.mean(axis=0), 1e-300)
    claims[UNK_ID] = max(unigrams[:, UNK_ID].min(), claims[UNK_ID + 3 :].min(initial=1))
    parts = []
    for lookup, ids in zip(lookups, union_ids, strict=True):
        own_ids = np.full(size, UNK_ID, np.int32)
        own_ids[ids] = np.arange(len(ids))
        unknown = own_ids == UNK_ID
        parts.append(_Part(lookup, own_ids, np.where(unknown, claims / claims[unknown].sum(), 1)))
    return parts


def _expectation_maximization(probs: Floats, weights: Floats) -> Floats:
    probs = probs[:, probs.any(axis=0)]
    for _ in range(_EM_ROUNDS if probs.size else 0):
        before, weights = weights, weights * (probs / (weights @ probs)).mean(axis=1)
        if np.abs(weights - before).max() < _EM_TOLERANCE:
            break
    return weights


def _mixed_values(statistics: Statistics, parts: list[_Part], weights: Floats) -> list[NgramValues]:
    levels, workspace = statistics.levels, statistics.workspace
    values = [
        NgramValues(workspace.zeros(len(k), np.float32), workspace.zeros(len(k), np.float32))
        for k in levels
    ]
    for n, level in enumerate(levels, 1):
        suffixes = statistics.suffixes(n)

        def mix(
            block: ContextBlock, n: int = n, level: Level = level, suffixes: Array = suffixes
        ) -> None:
            columns = word_columns(levels[:n], block.rows)
            log10_probs = as_log10(weights @ np.array([part.of_ngrams(columns) for part in parts]))
            log10_probs[columns[-1] == BOS_ID] = -np.inf
            values[n - 1].log10_probs[block.rows] = log10_probs
            if n > 1:
                lower = probabilities(values[n - 2].log10_probs[suffixes[block.rows]])
                values[n - 2].log10_backoffs[block.contexts] = normalizing_backoffs(
                    Children.of(level, block), probabilities(log10_probs), lower
                )

        workspace.run(f"Mixing {n}-grams", mix, context_blocks(level))
    return values
