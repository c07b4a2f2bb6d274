"""The methods of `Model` that put it to work."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from lmstore.bound import BoundModel
from lmstore.results import Rows
from lmstore.settings import PathLike, Reading, Texts, as_source

if TYPE_CHECKING:
    import pandas as pd

    from lmstore.tasks.filtering import Filtered


class ModelTasks(ABC):
    @abstractmethod
    def bound(self) -> BoundModel: ...

    def next(self, history: str = "", k: int = 10, *, prefix: str = "") -> "pd.DataFrame":
        """The `k` likeliest next words that start with `prefix`: `word` and `prob`, best first."""
        return self.next_rows(history, k, prefix=prefix).to_frame()

    def next_rows(self, history: str = "", k: int = 10, *, prefix: str = "") -> Rows:
        """`next` without pandas."""
        from lmstore.tasks.prediction import next_words

        return next_words(self.bound(), history, k, prefix)

    def generate(
        self,
        prompt: str = "",
        *,
        seed: int | random.Random | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int = 100,
    ) -> str:
        """Sample a sentence that starts with the prompt. The same seed gives the same sentence."""
        from lmstore.tasks.generation import Sampling, generate

        rng = seed if isinstance(seed, random.Random) else random.Random(seed)
        return generate(self.bound(), prompt, Sampling(temperature, top_k, top_p, max_tokens), rng)

    def fill(
        self,
        text: str,
        choices: Sequence[str] | None = None,
        *,
        k: int | None = None,
        neural: str | None = None,
    ) -> "pd.DataFrame":
        """Predict the gap `___` in a sentence: `word` and `prob`, best first.

        The probabilities sum to 1 over the choices, or over the vocabulary; `k` keeps the first
        rows. `neural` names a masked model to ask instead.
        """
        return self.fill_rows(text, choices, k=k, neural=neural).to_frame()

    def fill_rows(
        self,
        text: str,
        choices: Sequence[str] | None = None,
        *,
        k: int | None = None,
        neural: str | None = None,
    ) -> Rows:
        """`fill` without pandas."""
        from lmstore.tasks.filling import fill

        if neural:
            from lmstore.neural.loading import load

            return load(neural).fill(text, choices, k)
        return fill(self.bound(), text, choices, k)

    @overload
    def spell(self, texts: str, *, column: str | None = ..., encoding: str = ...) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def spell(
        self, texts: Texts, *, column: str | None = ..., encoding: str = ...
    ) -> list[str | None]: ...
    def spell(self, texts: Texts, *, column: str | None = None, encoding: str = "utf-8") -> Any:
        """Correct the spelling of a text, or of each of several. All else stays as it is."""
        corrected = list(self.spell_stream(texts, column=column, encoding=encoding))
        return corrected[0] if isinstance(texts, str) else corrected

    def spell_stream(
        self, texts: Texts, *, column: str | None = None, encoding: str = "utf-8"
    ) -> Iterator[str | None]:
        """`spell` as a stream."""
        from lmstore.tasks.spelling.streams import corrected_texts

        return corrected_texts(self.bound(), texts, Reading(column, encoding))

    def spell_changes(
        self,
        texts: Texts,
        *,
        alternatives: int = 1,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame":
        """A row per change and alternative, with its text's `row` and its `start` and `end`."""
        batches = list(
            self.spell_change_batches(
                texts, alternatives=alternatives, column=column, encoding=encoding
            )
        )
        return Rows(batches[0].columns, [row for batch in batches for row in batch.rows]).to_frame()

    def spell_change_batches(
        self,
        texts: Texts,
        *,
        alternatives: int = 1,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Iterator[Rows]:
        """`spell_changes` as a stream."""
        from lmstore.tasks.spelling.streams import change_rows

        return change_rows(self.bound(), texts, Reading(column, encoding), alternatives)

    def rescore(
        self,
        lists: Any,
        *,
        references: PathLike | Iterable[str] | None = None,
        tune: Any = None,
        tune_references: PathLike | Iterable[str] | None = None,
        lm_weight: float | None = None,
        length_weight: float | None = None,
        oov_weight: float | None = None,
        neural: str | None = None,
        neural_weight: float | None = None,
        metric: str | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame":
        """Choose from n-best lists. A row per list: `id`, and the winner's `text`, `rank` and `score`.

        `lists` and `tune` are files, DataFrames or iterables of dicts. The frame's `attrs` hold
        the `weights` and, where there are references, the `metrics`.
        """
        from lmstore.tasks.nbest import read_nbest
        from lmstore.tasks.rescoring import rescore

        nbest = read_nbest(lists, references, encoding)
        tuning = None if tune is None else read_nbest(tune, tune_references, encoding)
        given = {
            "lm": lm_weight,
            "length": length_weight,
            "oov": oov_weight,
            "neural": neural_weight,
        }
        scorer = None
        if neural:
            from lmstore.neural.loading import load

            scorer = load(neural).log10_probs
        result = rescore(self.bound(), nbest, tuning, given, metric, scorer)
        frame = result.winners.to_frame()
        frame.attrs.update(weights=result.weights, metrics=result.metrics)
        return frame

    def filter(
        self,
        texts: Texts,
        output: PathLike,
        *,
        max_perplexity: float | None = None,
        min_perplexity: float | None = None,
        percentile: float | None = None,
        label: bool = False,
        scores: bool = True,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "Filtered":
        """Write the documents that pass, in order, with their other columns and a `perplexity`.

        `percentile` keeps that share with the lowest perplexity. `label` adds `head`, `middle` or
        `tail`, by thirds.
        """
        from lmstore.tasks.filtering import Selection, filter_documents

        selection = Selection(max_perplexity, min_perplexity, percentile, label, scores)
        reading = Reading(column, encoding, prose, keep_columns=True)
        return filter_documents(self.bound(), as_source(texts), Path(output), selection, reading)
