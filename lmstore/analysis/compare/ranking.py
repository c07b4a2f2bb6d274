"""Rank a store's models, and any others, by perplexity or by a task."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from lmstore.analysis.compare.by_perplexity import rank_by_perplexity
from lmstore.analysis.compare.by_task import JUDGES, Entrant, rank_by_task
from lmstore.analysis.compare.lower_orders import at_orders
from lmstore.errors import UsageError
from lmstore.io.sources import read_texts
from lmstore.results import Rows
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import Reading


def rank_models(
    own: list[StoredModel],
    others: list[tuple[str, Entrant]],
    source: Any,
    reading: Reading,
    orders: Sequence[int] | None,
    task: str = "perplexity",
    adapt: bool = False,
) -> Rows:
    if task not in ("perplexity", *JUDGES):
        raise UsageError(f"There is no task {task!r}. Choose perplexity, {', '.join(JUDGES)}.")
    if (
        task in JUDGES
        and isinstance(source, list)
        and source
        and isinstance(source[0], os.PathLike)
    ):
        if len(source) > 1:
            raise UsageError(f"--task {task} takes one file, not {len(source)}.")
        [source] = source
    named = [(model.entry.model, model) for model in own]
    with at_orders(own, orders) if orders else nullcontext(named) as labelled:
        entrants = [*labelled, *others]
        if task in JUDGES:
            return rank_by_task(task, entrants, source, reading.encoding)
        return rank_by_perplexity(entrants, list(read_texts(source, reading)), adapt)
