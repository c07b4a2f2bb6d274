"""Rate models by perplexity or by a task."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lmstore.analysis.comparison import Contestant, Measured, NgramContestant, compare
from lmstore.bound import BoundModel
from lmstore.errors import UsageError
from lmstore.results import Rows
from lmstore.settings import Reading
from lmstore.tasks.contests import JUDGES, Entrant, rank_by_task
from lmstore.tasks.scorer import Scorer
from lmstore.text.sources import TextBatch, read_texts


@dataclass(frozen=True)
class _NeuralContestant:
    label: str
    scorer: Scorer

    def measure(self, batches: list[TextBatch]) -> Measured:
        texts = [text or "" for batch in batches for text in batch.texts.to_pylist()]
        fields = {"model": self.label, "method": "neural"}
        return Measured(fields, spelled_log10_probs=self.scorer.log10_probs(texts))


def hold_contest(
    entrants: Sequence[tuple[str, Entrant]], source: Any, reading: Reading, task: str, adapt: bool
) -> Rows:
    if task in JUDGES:
        if isinstance(source, list) and source and isinstance(source[0], os.PathLike):
            if len(source) > 1:
                raise UsageError(f"--task {task} takes one file, not {len(source)}.")
            [source] = source
        return rank_by_task(task, entrants, source, reading.encoding)
    if task != "perplexity":
        raise UsageError(f"There is no task {task!r}. Choose perplexity, {', '.join(JUDGES)}.")
    contestants: list[Contestant] = [
        NgramContestant(label, entrant, adapt)
        if isinstance(entrant, BoundModel)
        else _NeuralContestant(label, entrant)
        for label, entrant in entrants
    ]
    return compare(contestants, list(read_texts(source, reading)))
