"""The public `Model`."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from lmstore.corpus.searchable import count_in_text
from lmstore.errors import UsageError
from lmstore.results import Perplexity, Rows, power_of_ten
from lmstore.scoring import query
from lmstore.scoring.open_store import OpenStore
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import PathLike, Reading, Texts, as_source, is_spark_frame
from lmstore.text.tokenizers import Text

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from lmstore.analysis.explain import Explanation
    from lmstore.kenlm import Model as KenlmModel
    from lmstore.tasks.decoding.decoder import Decoder
    from lmstore.tasks.decoding.hotwords import HotwordSource
    from lmstore.tasks.decoding.labels import LabelSource


class Model:
    """A named model of a store. Get one from `Store.model`.

    It is safe across threads, pickles as a reference to its file, and follows `Store.refresh`.
    """

    def __init__(
        self, store: OpenStore, name: str | None = None, lookup: str | None = None
    ) -> None:
        self.store = store
        self._key = name, lookup
        self.stored()

    def stored(self) -> StoredModel:
        """The model as it is in the store's current version. For lmstore's own use."""
        return self.store.stored(self._key)

    @property
    def name(self) -> str:
        """The model's name in its store."""
        return self.stored().entry.model

    @property
    def order(self) -> int:
        """The length of its longest n-grams."""
        return self.stored().order

    @property
    def method(self) -> str:
        """The smoothing method, or `arpa`, `exported`, `mixed` or `pruned`."""
        return self.stored().entry.method

    def __repr__(self) -> str:
        if self.store.closed:
            return f"<lmstore.Model {self._key[0] or 'default'!r} of {self.store!r}>"
        return (
            f"<lmstore.Model {self.name!r}: {self.order}-gram {self.method}, in {self.store.path}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.store, *self._key)

    def __contains__(self, word: str) -> bool:
        """Whether the word, as the tokenizer writes it, is in the vocabulary."""
        return self.stored().knows(word)

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the store's tokenizer makes of a text."""
        return self.stored().tokens(text)

    def log10_prob(self, word: Text, history: Text = "") -> float:
        """The log10 probability of a word after a history. No sentence markers are added.

        Several words are taken by the chain rule.
        """
        model = self.stored()
        return model.lookup.log10_prob(*query.words_and_history(model, word, history))

    def prob(self, word: Text, history: Text = "") -> float:
        """The probability of a word after a history. No sentence markers are added."""
        return power_of_ten(self.log10_prob(word, history))

    def query(self, text: str, limit: int | None = None) -> Rows:
        """Answer `p(word | history)`, `p(some words)`, `p(* | history)` or `count(some words)`."""
        return query.answer(self.stored(), text, limit, count_in_text)

    def ngrams(self, prefix: str = "", n: int | None = None, k: int = 20) -> Rows:
        """The `k` commonest n-grams that start with the prefix, whose last word may be unfinished."""
        from lmstore.analysis.browsing import ngrams_starting_with

        return ngrams_starting_with(self.stored(), prefix, n, k)

    def bigrams(self, words: Text, *, counts: bool = False) -> "pd.DataFrame":
        """A table of these words: the probability, or count, of each column's after each row's."""
        table = self.bigrams_rows(words, counts=counts)
        return table.to_frame().set_index(table.columns[0]).rename_axis(index=None)

    def bigrams_rows(self, words: Text, *, counts: bool = False) -> Rows:
        """`bigrams` without pandas."""
        from lmstore.analysis.bigrams import bigram_table

        return bigram_table(self.stored(), words, counts)

    def answers_at_once(self, word: str, history: str) -> bool:
        """Whether this call of `prob` takes microseconds, so that async code can call it."""
        model = self.stored()
        return model.lookup.is_instant(*query.words_and_history(model, word, history))

    def explain(self, text: str, history: str | None = None) -> "Explanation":
        """Derive a probability step by step.

        Give a query such as `p(word | history)`, a word and its history, or a sentence alone.
        """
        from lmstore.analysis.explain import explain

        model = self.stored()
        return explain(model, *query.tokens_to_explain(model, text, history))

    def score_sentence(self, text: Text) -> float:
        """The log10 probability of a sentence, with its markers added. NaN if it is blank."""
        model = self.store.stored(self._key)
        try:
            return model.lookup.score_sentence(text)  # type: ignore[arg-type]
        except (AttributeError, UnicodeError, TypeError):
            # The slower way takes None and a list of tokens, and says what is wrong with the rest.
            tokens = model.tokens([] if text is None else text)
            return float(self.score([tokens]).log10_prob[0])

    def score(
        self,
        texts: Texts,
        *,
        signals: bool = False,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per text: `log10_prob`, `tokens`, `oovs` and `perplexity`.

        `signals` adds `bits_per_byte`, `oov_rate` and `repetition`.

        A Series or DataFrame keeps its index. A file has a row per line or record. A Spark
        DataFrame is scored on its executors, and comes back with these columns added.
        """
        import pyarrow as pa

        score = partial(self.score_batches, signals=signals, adapt=adapt, prose=prose)
        if is_spark_frame(texts):
            from lmstore.spark.scoring import score_frame

            return score_frame(texts, column, self.stored, score, signals)  # type: ignore[no-any-return]
        batches = score(texts, column=column, encoding=encoding)
        return _with_index_of(texts, pa.concat_tables(batches).to_pandas())

    def score_tokens(
        self,
        texts: Texts,
        *,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per token: its text's `row`, `token`, `log10_prob`, `ngram_length` and `oov`.

        With a Series or DataFrame, each row has its text's index.
        """
        import pyarrow as pa

        batches = self.score_batches(
            texts, tokens=True, adapt=adapt, column=column, encoding=encoding, prose=prose
        )
        frame = pa.concat_tables(batches).to_pandas()
        return _with_index_of(texts, frame, frame["row"])

    def score_batches(
        self,
        texts: Texts,
        *,
        tokens: bool = False,
        signals: bool = False,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Iterator["pa.Table"]:
        """The rows of `score`, or of `score_tokens`, as a stream of Arrow tables."""
        from lmstore.scoring.batches import token_scores
        from lmstore.scoring.signals import text_scorer

        model, row = self.stored(), 0
        scores_of = text_scorer(model, signals, tokens)
        for scored in model.scored(texts, Reading(column, encoding, prose), adapt):
            yield token_scores(scored, row) if tokens else scores_of(scored)
            row += len(scored.batch.texts)

    def write_scores(
        self,
        texts: Texts,
        output: PathLike,
        *,
        tokens: bool = False,
        signals: bool = False,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> None:
        """Write the input's rows, with their scores added, as CSV, TSV, JSON Lines or Parquet.

        With `tokens`, a row is written once for each of its tokens.
        """
        from lmstore.io.rows import RowWriter
        from lmstore.scoring.batches import annotated_scores
        from lmstore.scoring.signals import text_scorer

        model, reading = self.stored(), Reading(column, encoding, prose, keep_columns=True)
        writer = RowWriter(
            texts, output, self.store.path, needs_columns=True, for_spreadsheets=True
        )
        scored = model.scored(writer.texts, reading, adapt)
        writer.write(annotated_scores(scored, text_scorer(model, signals, tokens), tokens))

    def surprisal(
        self,
        texts: Texts,
        *,
        by: str | Sequence[str] = (),
        entropy: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> "pd.DataFrame":
        """A row per word as written: its text's `row`, `word`, `start`, `end`, `bits` and `oov`.

        A table's other columns come along. With `by`, each of its rows is a word or region, the rows
        that agree in those columns form one sentence, and `bits` and `oov` are added to them.
        """
        from lmstore.io.rows import as_frame
        from lmstore.tasks.surprisal import surprisals

        reading = Reading(column, encoding, keep_columns=True)
        frame = as_frame(surprisals(self.stored(), texts, reading, by, entropy))
        # `row` is followed by five or six more columns, and may have been renamed.
        return _with_index_of(texts, frame, slice(None) if by else frame.iloc[:, -6 - entropy])

    def write_surprisal(
        self,
        texts: Texts,
        output: PathLike,
        *,
        by: str | Sequence[str] = (),
        entropy: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        """Write the rows of `surprisal` as CSV, TSV, JSON Lines or Parquet."""
        from lmstore.io.rows import RowWriter
        from lmstore.tasks.surprisal import surprisals

        writer = RowWriter(
            texts, output, self.store.path, needs_columns=True, for_spreadsheets=True
        )
        reading = Reading(column, encoding, keep_columns=True)
        writer.write(surprisals(self.stored(), writer.texts, reading, by, entropy))

    def perplexity(
        self,
        texts: Texts,
        *,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Perplexity:
        """The perplexity of all the texts' tokens together."""
        from lmstore.scoring.batches import pool

        model = self.stored()
        model.entry.require_probabilities("give a perplexity")
        return pool(model.scored(texts, Reading(column, encoding, prose), adapt))

    def next(
        self, history: str = "", k: int = 10, *, prefix: str = "", unbounded: bool = False
    ) -> "pd.DataFrame":
        """The `k` likeliest next words that start with `prefix`: `word` and `prob`, best first.

        With `unbounded`, what follows the longest end of the history that occurs in the kept text.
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

        `dictionary` names word lists or Hunspell `.dic` files. A change needs `min_prob`.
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
        against: "Model | OpenStore | PathLike | None" = None,
        scores: bool = True,
        source: bool = False,
        skip_bad_rows: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Any:
        """Write the documents that pass, in order, with their other columns and their signals.

        `percentile` keeps that share, the best. `label` adds `head`, `middle` or `tail` by thirds,
        and `cuts` by given limits. `against` is a model, a store or its path. The result has the
        counts and the limits. A Spark DataFrame takes no `output`, and the result is a DataFrame.
        """
        from lmstore.tasks.filtering import FilterJob
        from lmstore.tasks.selection import Rater, Selection

        selection = Selection.among(locals())
        reading = Reading(column, encoding, prose, keep_columns=True)
        with as_model(against) as other:
            if is_spark_frame(texts):
                from lmstore.spark.scoring import filter_frame

                if output or source or skip_bad_rows:
                    raise UsageError(
                        "A Spark DataFrame takes no output, source or skip_bad_rows. Read and "
                        "write it with Spark."
                    )
                models = [model.stored for model in (self, other) if model]
                return filter_frame(texts, models, plain, selection, reading)
            if output is None:
                raise UsageError("Give an output: a file, or a folder whose name ends in /.")
            rater = Rater(self.stored(), other.stored() if other else None, plain)
            job = FilterJob(rater, selection, reading, skip_bad_rows, source)
            return job.run(as_source(texts), output)

    def as_kenlm(self) -> "KenlmModel":
        """This model as a `lmstore.kenlm.Model`, which has the interface of `kenlm.Model`."""
        from lmstore.kenlm import Model as KenlmModel

        return KenlmModel.over(self.store, self._key)


@contextmanager
def as_model(given: Model | OpenStore | PathLike | None) -> Iterator[Model | None]:
    """A store stands for its default model. One that is opened here is closed again."""
    if given is None or isinstance(given, Model):
        yield given
    else:
        with nullcontext(given) if isinstance(given, OpenStore) else OpenStore(given) as store:
            yield Model(store)


def _with_index_of(texts: Texts, frame: "pd.DataFrame", rows: Any = slice(None)) -> "pd.DataFrame":
    import pandas as pd

    return (
        frame.set_axis(texts.index[rows]) if isinstance(texts, pd.Series | pd.DataFrame) else frame
    )
