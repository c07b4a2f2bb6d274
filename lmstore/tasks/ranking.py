"""Scores for ranking texts, in which an unknown word gets only its share of `<unk>`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lmstore.analysis.unknown import log10_equal_share
from lmstore.arrays import Array, Floats
from lmstore.bound import BoundModel
from lmstore.scoring import Scored, totals_of
from lmstore.settings import Reading
from lmstore.text.sources import as_strings


@dataclass(frozen=True)
class Ranks:
    """A value per text. A blank one has no tokens and a log10 probability of 0."""

    log10_probs: Floats
    tokens: Array
    oovs: Array


def ranks_of(model: BoundModel, scored: Scored) -> Ranks:
    totals = totals_of(scored)
    return Ranks(
        totals.log10_prob + totals.oovs * model.derive(log10_equal_share),
        totals.tokens,
        totals.oovs,
    )


def rank_texts(model: BoundModel, texts: list[str] | pa.Array) -> Ranks:
    parts = [ranks_of(model, scored) for scored in model.scored(as_strings(texts), Reading())]
    return Ranks(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
