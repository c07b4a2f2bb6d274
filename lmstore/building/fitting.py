"""Make a model from counts and a recipe, and enter it in the draft."""

import logging
import uuid
from dataclasses import asdict, replace

from lmstore.building.estimation import store_estimates, unseen_log10_backoffs
from lmstore.building.pruning import Pruning, prune
from lmstore.building.recipes import Recipe, as_rows
from lmstore.ngrams.statistics import Statistics
from lmstore.ngrams.trie import NgramValues
from lmstore.smoothing.parameters import derive_parameters
from lmstore.storage.catalog import ModelEntry, next_model_id, write_model
from lmstore.storage.reading import read_values
from lmstore.storage.snapshot import ALIAS
from lmstore.storage.tables import write_values
from lmstore.storage.writing import Draft

log = logging.getLogger("lmstore")


def make_model(draft: Draft, statistics: Statistics, recipe: Recipe) -> ModelEntry:
    parameters = derive_parameters(statistics, recipe.method, recipe.order, recipe.chosen)
    entry = ModelEntry(
        model=recipe.name,
        method=recipe.method.name,
        max_order=recipe.order,
        is_default=recipe.is_default,
        model_id=next_model_id(draft.cursor),
        fingerprint=uuid.uuid4().hex,
        ngrams=[len(level) for level in statistics.levels[: recipe.order]],
        unseen_log10_backoffs=unseen_log10_backoffs(statistics, parameters),
        recipe=recipe.saved(parameters.values),
        notes=parameters.notes,
    )
    store_estimates(draft, statistics, parameters, entry.model_id)
    write_model(draft.cursor, entry)
    if rows := as_rows(parameters.values):
        draft.rows(
            "INSERT INTO smoothing_parameters SELECT ?, unnest(?), unnest(?), unnest(?)",
            [recipe.name, *zip(*rows, strict=True)],
        )
    if not recipe.prunings:
        return entry
    values = read_values(draft.reader(), entry, draft.workspace)
    remove_model(draft, entry)
    unpruned = replace(entry, recipe={**entry.recipe, "prunings": []})
    prunings, words = [Pruning(**options) for options in recipe.prunings], entry.ngrams[0]
    for i, pruning in enumerate(prunings):
        if pruning.size and pruning.size < words:
            prunings[i] = Pruning(size=words)
            log.warning(
                "Model %r was pruned to %d n-grams, but there are now %d words, so it keeps only "
                "their 1-grams. Drop it, and prune with a larger --size.",
                recipe.name,
                pruning.size,
                words,
            )
    return write_pruned(
        draft, statistics, unpruned, values, prunings, recipe.name, recipe.is_default
    )


def write_pruned(
    draft: Draft,
    statistics: Statistics,
    source: ModelEntry,
    values: list[NgramValues],
    prunings: list[Pruning],
    name: str,
    is_default: bool,
) -> ModelEntry:
    interpolated = bool(source.smoothing and source.smoothing.interpolates)
    for pruning in prunings:
        values = prune(statistics, values, pruning, interpolated)
        interpolated = False
    steps = [*source.recipe.get("prunings", []), *map(asdict, prunings)]
    recipe = {**source.recipe, "prunings": steps}
    notes = [
        f"Pruned by {name} {value}." for step in steps for name, value in step.items() if value
    ]
    return write_values(draft, values, name, "pruned", is_default, recipe, notes)


def remove_model(draft: Draft, entry: ModelEntry) -> None:
    for n in range(1, entry.max_order + 1):
        draft.rows(f"DROP TABLE {entry.values_table(n)}")
    draft.rows("DELETE FROM _lm_models WHERE model = ?", [entry.model])
    draft.rows("DELETE FROM smoothing_parameters WHERE model = ?", [entry.model])
    draft.rows(f"CHECKPOINT {ALIAS}")  # frees the blocks for what is written next
