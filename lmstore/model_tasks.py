"""The methods of the public `Model` that put it to work."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from lmstore.errors import UsageError
from lmstore.results import Rows
from lmstore.scoring.open_store import OpenStore
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import PathLike, Reading, Texts, as_source, is_spark_frame

if TYPE_CHECKING:
    import pandas as pd

    from lmstore.tasks.decoding.decoder import Decoder
    from lmstore.tasks.decoding.hotwords import HotwordSource
    from lmstore.tasks.decoding.labels import LabelSource


class ModelTasks(ABC):
    @abstractmethod
    def stored(self) -> StoredModel: ...

    def next(
        self, history: str = "", k: int = 10, *, prefix: str = "", unbounded: bool = False
    ) -> "pd.DataFrame":
        """The `k` likeliest next words that start with `prefix`: `word` and `prob`, best first.

        With `unbounded`, what follows the longest suffix of the history that is in the kept text.
        """
        return self.next_rows(history, k, prefix=prefix, unbounded=unbounded).to_frame()

    def next_rows(
        self, history: str = "", k: int = 10, *, prefix: str = "", unbounded: bool = False
    ) -> Rows:
        """`next` without pandas."""
        if unbounded:
            from lmstore.corpus.unbounded import next_unbounded

            return next_unbounded(self.stored(), history, k, prefix)
        from lmstore.tasks.prediction import next_words

        return next_words(self.stored(), history, k, prefix)

    def generate(
        self,
        prompt: str = "",
        *,
        seed: int | random.Random | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        max_tokens: int = 100,
        order: int | None = None,
    ) -> str:
        """Sample a sentence that starts with the prompt. The same seed gives the same sentence."""
        from lmstore.tasks.generation import Sampling, generate

        rng = seed if isinstance(seed, random.Random) else random.Random(seed)
        sampling = Sampling(temperature, top_k, top_p, max_tokens, order)
        return generate(self.stored(), prompt, sampling, rng)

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
        return fill(self.stored(), text, choices, k)

    @overload
    def spell(  # type: ignore[overload-overlap]
        self,
        texts: str,
        *,
        dictionary: PathLike | Iterable[PathLike] = ...,
        min_prob: float = ...,
        column: str | None = ...,
        encoding: str = ...,
    ) -> str: ...
    @overload
    def spell(
        self,
        texts: Texts,
        *,
        dictionary: PathLike | Iterable[PathLike] = ...,
        min_prob: float = ...,
        column: str | None = ...,
        encoding: str = ...,
    ) -> list[str | None]: ...
    def spell(
        self,
        texts: Texts,
        *,
        dictionary: PathLike | Iterable[PathLike] = (),
        min_prob: float = 0.5,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Any:
        """Correct the spelling of a text, or of a document's several texts. All else stays.

        `dictionary` names word lists or Hunspell `.dic` files. Only changes with a probability of
        at least `min_prob` are made.
        """
        stream = self.spell_stream(
            texts, dictionary=dictionary, min_prob=min_prob, column=column, encoding=encoding
        )
        return next(stream) if isinstance(texts, str) else list(stream)

    def spell_stream(
        self,
        texts: Texts,
        *,
        dictionary: PathLike | Iterable[PathLike] = (),
        min_prob: float = 0.5,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Iterator[str | None]:
        """`spell` as a stream."""
        from lmstore.tasks.spelling.corrector import Corrector
        from lmstore.tasks.spelling.streams import corrected_texts

        corrector = Corrector(self.stored(), dictionary, min_prob)
        return corrected_texts(corrector, texts, Reading(column, encoding))

    def spell_files(
        self,
        *files: PathLike,
        dictionary: PathLike | Iterable[PathLike] = (),
        min_prob: float = 0.5,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Iterator[bytes]:
        """The files' bytes with only the corrections changed, as the command prints them."""
        from lmstore.tasks.spelling.corrector import Corrector
        from lmstore.tasks.spelling.streams import corrected_files

        corrector = Corrector(self.stored(), dictionary, min_prob)
        return corrected_files(corrector, files, Reading(column, encoding))

    def spell_changes(
        self,
        texts: Texts,
        *,
        alternatives: int = 1,
        dictionary: PathLike | Iterable[PathLike] = (),
        min_prob: float = 0.5,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame":
        """A row per change and alternative, with its text's `row` and its `start` and `end`."""
        batches = list(
            self.spell_change_batches(
                texts,
                alternatives=alternatives,
                dictionary=dictionary,
                min_prob=min_prob,
                column=column,
                encoding=encoding,
            )
        )
        return Rows(batches[0].columns, [row for batch in batches for row in batch.rows]).to_frame()

    def spell_change_batches(
        self,
        texts: Texts,
        *,
        alternatives: int = 1,
        dictionary: PathLike | Iterable[PathLike] = (),
        min_prob: float = 0.5,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Iterator[Rows]:
        """`spell_changes` as a stream."""
        from lmstore.tasks.spelling.corrector import Corrector
        from lmstore.tasks.spelling.streams import change_rows

        corrector = Corrector(self.stored(), dictionary, min_prob)
        return change_rows(corrector, texts, Reading(column, encoding), alternatives)

    def rescore(
        self,
        lists: Any,
        *,
        references: PathLike | Iterable[Any] | None = None,
        tune: Any = None,
        tune_references: PathLike | Iterable[Any] | None = None,
        lm_weight: float | None = None,
        length_weight: float | None = None,
        oov_weight: float | None = None,
        neural: str | None = None,
        neural_weight: float | None = None,
        metric: str | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame":
        """Choose from n-best lists. A row per list: `id`, and the winner's `text`, `rank` and `score`.

        `lists` and `tune` are files, tables or iterables of dicts. `references` is a file or its
        lines, or a list of several. The frame's `attrs` hold the `weights` and, where there are
        references, the `metrics`.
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
        result = rescore(self.stored(), nbest, tuning, given, metric, scorer)
        frame = result.winners.to_frame()
        frame.attrs.update(weights=result.weights, metrics=result.metrics)
        return frame

    def decoder(
        self,
        labels: "LabelSource",
        *,
        beam: int = 100,
        hotwords: "HotwordSource | None" = None,
        lm_weight: float | None = None,
        length_weight: float | None = None,
        oov_weight: float | None = None,
        hotword_weight: float | None = None,
        blank: str | None = None,
        separator: str | None = None,
    ) -> "Decoder":
        """A beam search for the output of a CTC speech recognizer. It builds the index if need be.

        `labels` is a list, a mapping from label to column, or a file. `hotwords` is a list or a file.
        """
        from lmstore.tasks.decoding.decoder import Decoder
        from lmstore.tasks.decoding.labels import Labels

        given = {
            "lm": lm_weight,
            "length": length_weight,
            "oov": oov_weight,
            "hotword": hotword_weight,
        }
        listed = () if hotwords is None else hotwords
        return Decoder(self.stored(), Labels(labels, blank, separator), beam, listed, given)

    def decode(
        self,
        emissions: Any,
        labels: "LabelSource",
        *,
        nbest: int | None = None,
        words: bool = False,
        references: Any = None,
        tune: Any = None,
        **options: Any,
    ) -> "pd.DataFrame":
        """Decode speech. A row per utterance: `id`, `text` and `score`. `options` are `decoder`'s.

        `emissions` and `tune` are paths, mappings from id to matrix, or lists of matrices.
        `references` is a file, a DataFrame or a mapping. `attrs` hold the `weights` and `metrics`.
        """
        from lmstore.tasks.decoding.transcripts import transcribe

        decoder = self.decoder(labels, **options)
        result = transcribe(decoder, emissions, references, tune, nbest, words)
        frame = result.rows.to_frame()
        frame.attrs.update(weights=result.weights, metrics=result.metrics)
        return frame

    def filter(
        self,
        texts: Texts,
        output: PathLike | None = None,
        *,
        max_perplexity: float | None = None,
        min_perplexity: float | None = None,
        max_bits_per_byte: float | None = None,
        max_oov_rate: float | None = None,
        max_repetition: float | None = None,
        min_tokens: int | None = None,
        max_tokens: int | None = None,
        max_difference: float | None = None,
        percentile: float | None = None,
        label: bool = False,
        cuts: Sequence[float] | None = None,
        plain: bool = False,
        against: "ModelTasks | OpenStore | PathLike | None" = None,
        scores: bool = True,
        source: bool = False,
        skip_bad_rows: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Any:
        """Write the documents that pass, in order, with their other columns and their signals.

        `percentile=30` keeps the best 30%. `label` adds `head`, `middle` or `tail` by thirds,
        and `cuts` by given limits. `against` is a model, a store or its path. The result has the
        counts and the limits. A Spark DataFrame takes no `output`, and the result is a DataFrame.
        """
        from lmstore.tasks.filtering import FilterJob
        from lmstore.tasks.selection import Rater, Selection

        selection = Selection.among(locals())
        reading = Reading(column, encoding, prose, keep_columns=True)
        with stored_getter(against) as other:
            if is_spark_frame(texts):
                from lmstore.spark.scoring import filter_frame

                if output or source or skip_bad_rows:
                    raise UsageError(
                        "A Spark DataFrame takes no output, source or skip_bad_rows. Read and "
                        "write it with Spark."
                    )
                models = [self.stored, other] if other else [self.stored]
                return filter_frame(texts, models, plain, selection, reading)
            if output is None:
                raise UsageError("Give an output: a file, or a folder whose name ends in /.")
            rater = Rater(self.stored(), other() if other else None, plain)
            job = FilterJob(rater, selection, reading, skip_bad_rows, source)
            return job.run(as_source(texts), output)


@contextmanager
def stored_getter(
    given: ModelTasks | OpenStore | PathLike | None,
) -> Iterator[Callable[[], StoredModel] | None]:
    """A store stands for its default model. One that is opened here is closed again."""
    if given is None or isinstance(given, ModelTasks):
        yield given.stored if given else None
    else:
        with nullcontext(given) if isinstance(given, OpenStore) else OpenStore(given) as store:
            yield partial(store.stored, (None, None))
