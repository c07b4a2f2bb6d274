"""Gather the models that `compare` names, and rate them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from lmstore.analysis.comparison import Contestant, NgramContestant, compare
from lmstore.analysis.lower_orders import at_orders
from lmstore.bound import BoundModel
from lmstore.model import Model
from lmstore.results import Rows
from lmstore.settings import Reading, Texts
from lmstore.text.sources import read_texts


def hold_contest(
    own: list[Model],
    others: Sequence[Any],
    texts: Texts,
    reading: Reading,
    orders: Sequence[int] | None,
    task: str,
    adapt: bool,
) -> Rows:
    store_type = type(own[0].store)
    with ExitStack() as stack:
        models = [model.bound() for model in own]
        labelled: list[tuple[str, BoundModel]] = [(model.entry.model, model) for model in models]
        if orders:
            labelled = stack.enter_context(at_orders(models, orders))
        for other in others:
            if isinstance(other, Model):
                guests = [other]
            else:
                store = (
                    other
                    if isinstance(other, store_type)
                    else stack.enter_context(store_type(other))
                )
                guests = [store.model(name) for name in store.models]
            labelled += [(f"{m.store.path.name}:{m.name}", m.bound()) for m in guests]
        contestants: list[Contestant] = [NgramContestant(*pair, adapt) for pair in labelled]
        return compare(contestants, list(read_texts(texts, reading)))
