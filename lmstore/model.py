"""The public `Model`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from lmstore.corpus.searchable import count_in_text
from lmstore.model_tasks import ModelTasks
from lmstore.results import Perplexity, Rows, power_of_ten
from lmstore.scoring import query
from lmstore.scoring.open_store import OpenStore
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import PathLike, Reading, Texts, is_spark_frame
from lmstore.text.tokenizers import Text

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from lmstore.analysis.explain import Explanation
    from lmstore.kenlm import Model as KenlmModel


class Model(ModelTasks):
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

        If `word` is several tokens, their probabilities are multiplied by the chain rule.
        """
        model = self.stored()
        return model.lookup.log10_prob(*query.words_and_history(model, word, history))

    def prob(self, word: Text, history: Text = "") -> float:
        """The probability of a word after a history. No sentence markers are added."""
        return power_of_ten(self.log10_prob(word, history))

    def query(self, text: str, limit: int | None = None) -> Rows:
        """`Store.query` for this model."""
        return query.answer(self.stored(), text, limit, count_in_text)

    def ngrams(self, prefix: str = "", n: int | None = None, k: int = 20) -> Rows:
        """The `k` commonest n-grams that start with the prefix, whose last word may be unfinished."""
        from lmstore.analysis.browsing import ngrams_starting_with

        return ngrams_starting_with(self.stored(), prefix, n, k)

    def bigrams(self, words: Text, *, counts: bool = False) -> "pd.DataFrame":
        """A table with the probability, or count, of each column's word after each row's word."""
        table = self.bigrams_rows(words, counts=counts)
        return table.to_frame().set_index(table.columns[0]).rename_axis(index=None)

    def bigrams_rows(self, words: Text, *, counts: bool = False) -> Rows:
        """`bigrams` without pandas."""
        from lmstore.analysis.bigrams import bigram_table

        return bigram_table(self.stored(), words, counts)

    def answers_at_once(self, word: str, history: str) -> bool:
        """Whether `prob(word, history)` would take microseconds, and so not block an event loop."""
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
        if is_spark_frame(texts):
            from lmstore.spark.scoring import score_frame

            score = partial(self.score_batches, signals=signals, adapt=adapt, prose=prose)
            return score_frame(texts, column, self.stored, score, signals)  # type: ignore[no-any-return]
        from lmstore.runtime.frames import frame_of
        from lmstore.scoring.batches import joined
        from lmstore.scoring.signals import text_scorer

        model = self.stored()
        scores_of = text_scorer(model, signals, tokens=False)
        scored = model.scored(texts, Reading(column, encoding, prose), adapt, spelled=signals)
        return _with_index_of(texts, frame_of(joined(list(map(scores_of, scored)))))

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
        from lmstore.scoring.batches import as_table, token_scores
        from lmstore.scoring.signals import text_scorer

        model, row = self.stored(), 0
        scores_of = text_scorer(model, signals, tokens)
        for scored in model.scored(
            texts, Reading(column, encoding, prose), adapt, tokens or signals
        ):
            yield token_scores(scored, row) if tokens else as_table(scores_of(scored))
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
        scored = model.scored(writer.texts, reading, adapt, spelled=tokens or signals)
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
        return pool(model.scored(texts, Reading(column, encoding, prose), adapt, spelled=False))

    def as_kenlm(self) -> "KenlmModel":
        """This model as a `lmstore.kenlm.Model`, which has the interface of `kenlm.Model`."""
        from lmstore.kenlm import Model as KenlmModel

        return KenlmModel.over(self.store, self._key)


def _with_index_of(texts: Texts, frame: "pd.DataFrame", rows: Any = slice(None)) -> "pd.DataFrame":
    import pandas as pd

    return (
        frame.set_axis(texts.index[rows]) if isinstance(texts, pd.Series | pd.DataFrame) else frame
    )
