"""Make a model from counts and a recipe, and enter it in the draft."""

import uuid
from dataclasses import asdict, replace

from lmstore.statistics import Statistics
from lmstore.storage.arrays import read_values
from lmstore.storage.catalog import ModelEntry, next_model_id, write_model
from lmstore.storage.snapshot import ALIAS
from lmstore.storage.writing import Draft
from lmstore.train.estimation import store_estimates, unseen_log10_backoffs
from lmstore.train.listed import write_values
from lmstore.train.parameters import derive_parameters
from lmstore.train.pruning import Pruning, prune
from lmstore.train.recipes import Recipe, as_rows
from lmstore.trie import Values


def make_model(draft: Draft, statistics: Statistics, recipe: Recipe) -> ModelEntry:
    parameters = derive_parameters(draft, statistics, recipe.method, recipe.order, recipe.chosen)
    entry = ModelEntry(
        model=recipe.name,
        method=recipe.method.name,
        max_order=recipe.order,
        is_default=recipe.is_default,
        model_id=next_model_id(draft.cursor),
        fingerprint=uuid.uuid4().hex,
        ngrams=[len(level) for level in statistics.levels[: recipe.order]],
        unseen_log10_backoffs=unseen_log10_backoffs(draft, statistics, parameters),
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
    values = read_values(draft, entry, draft.workspace)
    remove_model(draft, entry)
    unpruned = replace(entry, recipe={**entry.recipe, "prunings": []})
    prunings = [Pruning(**options) for options in recipe.prunings]
    return write_pruned(
        draft, statistics, unpruned, values, prunings, recipe.name, recipe.is_default
    )


def write_pruned(
    draft: Draft,
    statistics: Statistics,
    source: ModelEntry,
    values: list[Values],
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
