"""Make a model from counts and a recipe, and enter it in the draft."""

import uuid

from lmstore.storage.catalog import ModelEntry, next_model_id, write_model
from lmstore.storage.snapshot import ALIAS
from lmstore.storage.writing import Draft
from lmstore.train.estimation import store_estimates, unseen_log10_backoffs
from lmstore.train.parameters import derive_parameters
from lmstore.train.recipes import Recipe, as_rows
from lmstore.train.statistics import Statistics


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
    return entry


def remove_model(draft: Draft, entry: ModelEntry) -> None:
    for n in range(1, entry.max_order + 1):
        draft.rows(f"DROP TABLE {entry.values_table(n)}")
    draft.rows("DELETE FROM _lm_models WHERE model = ?", [entry.model])
    draft.rows("DELETE FROM smoothing_parameters WHERE model = ?", [entry.model])
    draft.rows(f"CHECKPOINT {ALIAS}")  # frees the blocks for what is written next
