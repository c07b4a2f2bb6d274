"""The public `Model`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmstore import query
from lmstore.bound import BoundModel
from lmstore.errors import UsageError
from lmstore.model_tasks import ModelTasks
from lmstore.results import Perplexity, Rows, power_of_ten
from lmstore.settings import PathLike, Reading, Texts, is_spark_frame
from lmstore.symbols import BOS

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from lmstore.analysis.explain import Explanation
    from lmstore.kenlm_style import KenlmModel
    from lmstore.scoring import Scored
    from lmstore.store import Store


class Model(ModelTasks):
    """A named model of a store. Get one from `Store.model`.

    It is safe across threads, pickles as a reference to its file, and follows `Store.refresh`.
    """

    def __init__(self, store: "Store", name: str | None = None, lookup: str | None = None) -> None:
        self.store = store
        self._key = name, lookup
        self.bound()

    def bound(self) -> BoundModel:
        """The model as it is in the store's current version. For lmstore's own use."""
        return self.store.bind(self._key)

    @property
    def name(self) -> str:
        """The model's name in its store."""
        return self.bound().entry.model

    @property
    def order(self) -> int:
        """The length of its longest n-grams."""
        return self.bound().order

    @property
    def method(self) -> str:
        """The smoothing method, or `arpa`, `mixed` or `pruned`."""
        return self.bound().entry.method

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
        model = self.bound()
        tokens = model.tokens(word)
        return len(tokens) == 1 and bool(model.word_ids(tokens)[0])

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the store's tokenizer makes of a text."""
        return self.bound().tokens(text)

    def log10_prob(self, word: str, history: str = "") -> float:
        """The log10 probability of a word after a history. No sentence markers are added.

        Several words are taken by the chain rule.
        """
        model = self.bound()
        return model.log10_prob(query.predicted_tokens(model, word), model.tokens(history))

    def prob(self, word: str, history: str = "") -> float:
        """The probability of a word after a history. No sentence markers are added."""
        return power_of_ten(self.log10_prob(word, history))

    def query(self, text: str, limit: int | None = None) -> Rows:
        """Answer `p(word | history)`, `p(some words)`, `p(* | history)` or `count(some words)`."""
        return query.answer(self.bound(), text, limit)

    def ngrams(self, prefix: str = "", n: int | None = None, k: int = 20) -> Rows:
        """The `k` commonest n-grams that start with the prefix, whose last word may be unfinished."""
        from lmstore.analysis.browsing import ngrams_starting_with

        return ngrams_starting_with(self.bound(), prefix, n, k)

    def answers_at_once(self, word: str, history: str) -> bool:
        """Whether this call of `prob` takes microseconds, so that async code can call it."""
        model = self.bound()
        index, words = model.chooser_after(model.tokens(history)).index, model.tokens(word)
        return index is not None and index.is_warm and len(words) == 1 and words != [BOS]

    def explain(self, text: str, history: str | None = None) -> "Explanation":
        """Derive a probability step by step.

        Give a query such as `p(word | history)`, a word and its history, or a sentence alone.
        """
        from lmstore.analysis.explain import explain

        model = self.bound()
        return explain(model, *query.tokens_to_explain(model, text, history))

    def score_sentence(self, text: str) -> float:
        """The log10 probability of a sentence, with its markers added. NaN if it is blank."""
        model = self.store.bind(self._key)
        if index := model.chooser.index:
            try:
                return index.score_sentence(text)
            except (AttributeError, UnicodeError, TypeError):
                pass  # the slower way says what is wrong with the text
        return model.score_sentence("" if text is None else text)

    def score(
        self,
        texts: Texts,
        *,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per text: `log10_prob`, `tokens`, `oovs` and `perplexity`.

        A Series or DataFrame keeps its index. A file has a row per line or record. A Spark
        DataFrame is scored on its executors, and comes back with these columns added.
        """
        import pandas as pd
        import pyarrow as pa

        if is_spark_frame(texts):
            from lmstore.spark.scoring import score_frame

            return score_frame(self, texts, column, prose, adapt)  # type: ignore[no-any-return]
        batches = self.score_batches(
            texts, adapt=adapt, column=column, encoding=encoding, prose=prose
        )
        frame: pd.DataFrame = pa.concat_tables(batches).to_pandas()
        if isinstance(texts, pd.Series | pd.DataFrame):
            frame.index = texts.index
        return frame

    def score_tokens(
        self,
        texts: Texts,
        *,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per token: its text's `row`, `token`, `log10_prob`, `ngram_length` and `oov`."""
        import pyarrow as pa

        batches = self.score_batches(
            texts, tokens=True, adapt=adapt, column=column, encoding=encoding, prose=prose
        )
        return pa.concat_tables(batches).to_pandas()  # type: ignore[no-any-return]

    def score_batches(
        self,
        texts: Texts,
        *,
        tokens: bool = False,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Iterator["pa.Table"]:
        """The rows of `score`, or of `score_tokens`, as a stream of Arrow tables."""
        from lmstore.scoring import text_scores, token_scores

        model, row = self.bound(), 0
        for scored in _scored(model, texts, Reading(column, encoding, prose), adapt):
            yield token_scores(scored, row) if tokens else text_scores(scored, model.entry)
            row += len(scored.batch.texts)

    def write_scores(
        self,
        texts: Texts,
        output: PathLike,
        *,
        adapt: bool = False,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> None:
        """Write the input's rows, with their scores added, as CSV, TSV, JSON Lines or Parquet."""
        from lmstore.scoring import text_scores
        from lmstore.text.outputs import write_rows
        from lmstore.text.sources import files_of
        from lmstore.text.tables import table_format

        if not table_format(Path(output)):
            raise UsageError(
                f"Cannot tell what to write to {output}. End it in .csv, .tsv, .jsonl or .parquet."
            )
        model, reading = self.bound(), Reading(column, encoding, prose, keep_columns=True)
        rows = (
            (s.batch, text_scores(s, model.entry), None)
            for s in _scored(model, texts, reading, adapt)
        )
        write_rows(Path(output), rows, [self.store.path, *files_of(texts)], for_spreadsheets=True)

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
        from lmstore.scoring import pool

        model = self.bound()
        model.entry.require_probabilities("give a perplexity")
        return pool(_scored(model, texts, Reading(column, encoding, prose), adapt))

    def as_kenlm(self) -> "KenlmModel":
        """An object with the methods of `kenlm.Model`."""
        from lmstore.kenlm_style import KenlmModel

        return KenlmModel(self)


def _scored(model: BoundModel, texts: Texts, reading: Reading, adapt: bool) -> Iterator["Scored"]:
    scored = model.scored(texts, reading)
    if not adapt:
        return scored
    from lmstore.adapt.mixture import adapted

    return adapted(scored, model.entry)
