"""Word error rate, BLEU and chrF, as statistics per hypothesis that add up over a corpus."""

from typing import Any, Protocol

import numpy as np
from rapidfuzz.distance import Levenshtein

from lmstore.errors import UsageError
from lmstore.runtime.arrays import Floats
from lmstore.runtime.extras import require


class Metric(Protocol):
    def statistics(self, text: str, reference: str) -> list[float]: ...

    def loss(self, totals: Floats) -> float:
        """Lower is better."""
        ...

    def report(self, texts: list[str], references: list[str]) -> dict[str, float]: ...


class WordErrorRate:
    """In percent. Words are compared as they are written, as jiwer does by default."""

    def statistics(self, text: str, reference: str) -> list[float]:
        words = reference.split()
        return [Levenshtein.distance(text.split(), words), len(words)]

    def loss(self, totals: Floats) -> float:
        return 100 * float(totals[0] / max(totals[1], 1))

    def report(self, texts: list[str], references: list[str]) -> dict[str, float]:
        return {"wer": self.loss(np.sum(list(map(self.statistics, texts, references)), axis=0))}


class Bleu:
    """Without regard to case, since n-best lists are usually lower-cased."""

    def __init__(self) -> None:
        metrics: Any = require("sacrebleu.metrics", "mt")
        self._bleu = metrics.BLEU(lowercase=True, effective_order=True, force=True)
        self._chrf = metrics.CHRF(lowercase=True)

    def statistics(self, text: str, reference: str) -> list[float]:
        found = self._bleu.sentence_score(text, [reference])
        return [*found.counts, *found.totals, found.sys_len, found.ref_len]

    def loss(self, totals: Floats) -> float:
        # sacrebleu takes whole numbers, and expected counts are not.
        numbers = np.round(totals * (1e6 if (totals % 1).any() else 1)).astype(int).tolist()
        return -float(self._bleu.compute_bleu(numbers[:4], numbers[4:8], *numbers[8:], "exp").score)

    def report(self, texts: list[str], references: list[str]) -> dict[str, float]:
        scorers = {"bleu": self._bleu, "chrf": self._chrf}
        return {name: one.corpus_score(texts, [references]).score for name, one in scorers.items()}


def find_metric(name: str) -> Metric:
    if name not in ("wer", "bleu"):
        raise UsageError(f"There is no metric {name!r}. Choose wer or bleu.")
    return WordErrorRate() if name == "wer" else Bleu()
