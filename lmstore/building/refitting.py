"""Add, replace and drop the models of an existing store."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lmstore.building.fitting import make_model, remove_model, write_pruned
from lmstore.building.pruning import Pruning
from lmstore.building.recipes import Recipe, check_model_name, edited_parameters
from lmstore.errors import ModelError, UsageError
from lmstore.io.sources import TextBatch, read_held_out
from lmstore.ngrams.statistics import Statistics
from lmstore.runtime.arrays import Ids
from lmstore.scoring.adapting import tune_weights
from lmstore.scoring.batches import Scored, number_words, require_text, score_together
from lmstore.scoring.implied import fill_unlisted
from lmstore.scoring.sql_lookup import SqlLookup
from lmstore.settings import Reading, Resources, Texts, check_order
from lmstore.smoothing.methods import DEFAULT_METHOD, find_method
from lmstore.smoothing.parameters import (
    Given,
    derive_parameters,
    read_given,
)
from lmstore.smoothing.tuning import tune_parameters
from lmstore.storage.catalog import ModelEntry, write_model
from lmstore.storage.reading import read_levels, read_values
from lmstore.storage.writing import Draft, write_store

log = logging.getLogger("lmstore")


@dataclass(frozen=True)
class FitRequest:
    name: str
    smoothing: str | None
    order: int | None
    param: Given
    default: bool


def fit_model(
    path: Path, request: FitRequest, tune: "Texts | None", reading: Reading, resources: Resources
) -> None:
    held_out = [] if tune is None else read_held_out(tune, reading)
    with write_store(path, "amend", resources) as draft:
        old = next((e for e in draft.previous.catalog.models if e.model == request.name), None)
        if old and not old.smoothing and not (request.smoothing or request.order or request.param):
            entry = replace(old, is_default=old.is_default or request.default)
        else:
            entry = _estimate(draft, request, old, held_out)
        if held_out:
            weights = tune_weights(_score_with(draft, entry, held_out))
            entry = replace(entry, recipe={**entry.recipe, "adapt": weights})
        write_model(draft.cursor, entry)


def _estimate(
    draft: Draft, request: FitRequest, old: ModelEntry | None, held_out: list[TextBatch]
) -> ModelEntry:
    catalog = draft.previous.catalog
    catalog.require_counts("fit a model")
    recipe = _recipe(draft, request, old, bool(held_out))
    if held_out and recipe.method.is_score:
        raise UsageError(f"{recipe.method.name} gives no likelihood to tune. Set --param instead.")
    if old:
        remove_model(draft, old)
    statistics = Statistics(
        read_levels(draft.previous, recipe.order, draft.workspace), draft.workspace
    )
    if held_out and recipe.method.tunable:
        parameters = derive_parameters(statistics, recipe.method, recipe.order, recipe.chosen)
        tuned = tune_parameters(statistics, parameters, _held_out_ids(draft, held_out))
        recipe = replace(recipe, chosen=tuned.chosen)
    elif held_out:
        log.info("%s has no free parameters, so only --adapt is tuned.", recipe.method.name)
    return make_model(draft, statistics, recipe)


def _recipe(draft: Draft, request: FitRequest, old: ModelEntry | None, tuning: bool) -> Recipe:
    """With no method named, an existing model keeps its own, and takes up edited parameters."""
    store_order = draft.previous.catalog.order
    is_default = request.default or bool(old and old.is_default)
    if request.smoothing or not old:
        method = find_method(request.smoothing or DEFAULT_METHOD)
        order = check_order(store_order if request.order is None else request.order, store_order)
        return Recipe.new(request.name, method, order, request.param, is_default)
    saved = Recipe.of(old)
    order = check_order(saved.order if request.order is None else request.order, store_order)
    kept = replace(
        saved, chosen={} if tuning else saved.chosen | edited_parameters(draft.previous, old)
    ).at_order(order)
    chosen = kept.chosen | read_given(request.param, saved.method, order)
    return replace(kept, chosen=chosen, is_default=is_default)


def _held_out_ids(draft: Draft, batches: list[TextBatch]) -> Ids:
    catalog = draft.previous.catalog
    _, ids, _ = number_words(
        batches, catalog.tokenizer, SqlLookup(draft.previous, catalog.entry()).word_ids
    )
    require_text(ids, batches)
    return ids


def _score_with(draft: Draft, entry: ModelEntry, batches: list[TextBatch]) -> list[Scored]:
    scored = score_together(
        batches, draft.previous.catalog.tokenizer, SqlLookup(draft.reader(), entry)
    )
    require_text(np.concatenate([part.word_ids for part in scored]), batches)
    return scored


def prune_model(
    path: Path, name: str, source: str | None, pruning: Pruning, default: bool, resources: Resources
) -> None:
    check_model_name(name)
    with write_store(path, "amend", resources) as draft:
        catalog, workspace = draft.previous.catalog, draft.workspace
        entry = catalog.entry(source)
        entry.require_probabilities("be pruned")
        if any(other.model == name for other in catalog.models):
            raise ModelError(
                f"The store already has a model {name!r}. Pick a new name, or drop it."
            )
        if pruning.counts is not None:
            catalog.require_counts("prune by counts")
        levels = read_levels(draft.previous, entry.max_order, workspace, catalog.has_counts)
        values = read_values(draft.previous, entry, workspace)
        fill_unlisted(SqlLookup(draft.previous, entry), levels, values)
        write_pruned(draft, Statistics(levels, workspace), entry, values, [pruning], name, default)


def drop_model(path: Path, name: str) -> None:
    with write_store(path, "amend", Resources()) as draft:
        catalog = draft.previous.catalog
        entry = catalog.entry(name)
        others = [other for other in catalog.models if other is not entry]
        if not others:
            raise ModelError(f"{name!r} is the store's only model. Fit another one first.")
        remove_model(draft, entry)
        if entry.is_default:
            write_model(draft.cursor, replace(others[0], is_default=True))
            log.warning("The default model is now %r.", others[0].model)
