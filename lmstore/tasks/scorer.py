"""What a model other than a store's must offer to stand beside the n-gram ones."""

from collections.abc import Sequence
from typing import Protocol

from lmstore.arrays import Floats
from lmstore.results import Rows
from lmstore.tasks.filling import Question


class Scorer(Protocol):
    def log10_probs(self, texts: list[str]) -> Floats:
        """Each text's log10 probability as a whole line, or 0 if it is blank."""
        ...

    def score_choices(self, questions: list[Question]) -> list[Floats]:
        """For each question, a log10 score for each choice."""
        ...

    def fill(self, text: str, choices: Sequence[str] | None, k: int | None) -> Rows: ...
