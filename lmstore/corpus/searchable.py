"""The methods of the public `Store` that answer from its kept text."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from lmstore.results import Rows
from lmstore.scoring import query
from lmstore.scoring.open_store import OpenStore
from lmstore.scoring.stored_model import StoredModel
from lmstore.settings import PathLike, Reading, Texts

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from lmstore.corpus.kept import KeptText


def kept_text(model: StoredModel) -> "KeptText":
    from lmstore.corpus.kept import KeptText

    return KeptText(model)


def count_in_text(model: StoredModel, pattern: query.Pattern) -> int:
    return model.derive(kept_text).count(pattern)


def _phrase_counter(model: StoredModel) -> Callable[[str], int] | None:
    if not model.snapshot.catalog.text or not model.tokenizer.yields_words:
        return None
    from lmstore.corpus.counting import phrase_counter

    return phrase_counter(model.derive(kept_text).stream("tokens"), model.tokenizer)


class SearchableStore(OpenStore):
    @property
    def _text(self) -> "KeptText":
        return self.stored((None, None)).derive(kept_text)

    def count(self, phrase: str) -> int:
        """How often a phrase occurs, with `*` for any token. One longer than the order needs kept text."""
        model = self.stored((None, None))
        counter = model.derive(_phrase_counter)
        is_plain = type(phrase) is str and not ("*" in phrase or "\\" in phrase or "<" in phrase)
        if counter and is_plain and phrase.isprintable() and (count := counter(phrase)) >= 0:
            return count
        pattern = query.parse_pattern(phrase, model.tokenizer)
        if query.text_can_count(model, pattern):
            return count_in_text(model, pattern)
        return query.count(model, pattern, count_in_text)

    def search(
        self,
        pattern: str,
        *,
        limit: int | None = 20,
        context: int = 6,
        where: str | Mapping[str, Any] | None = None,
        by: str | None = None,
        top: bool = False,
        ignore_punctuation: bool = False,
    ) -> "pd.DataFrame":
        """Concordance lines from the kept text. In the pattern, `*` is any one token.

        `top` gives the distinct matches, and `by` the frequency per value of a column. `where` is
        SQL on `documents` or, for input that you do not trust, a mapping of columns to values.
        """
        from lmstore.corpus.searching import search

        return search(
            self._text, pattern, limit, context, where, by, top, ignore_punctuation
        ).to_frame()

    def search_rows(self, pattern: str, **options: Any) -> Rows:
        """`search` without pandas."""
        from lmstore.corpus.searching import search

        return search(self._text, pattern, **options)

    def collocates(
        self,
        word: str,
        *,
        window: int = 5,
        where: str | Mapping[str, Any] | None = None,
        limit: int | None = 20,
        ignore_punctuation: bool = False,
    ) -> "pd.DataFrame":
        """The tokens within `window` of a word or pattern, by descending log likelihood."""
        from lmstore.corpus.collocates import collocates

        return collocates(self._text, word, window, where, limit, ignore_punctuation).to_frame()

    def collocates_rows(self, word: str, **options: Any) -> Rows:
        """`collocates` without pandas."""
        from lmstore.corpus.collocates import collocates

        return collocates(self._text, word, **options)

    def overlap(
        self,
        texts: Texts,
        *,
        n: int = 13,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> "pd.DataFrame":
        """A row per text: the share of its words that lie in a run of `n` found in the kept text.

        It also has the longest shared run, and the document that holds it.
        """
        import pandas as pd
        import pyarrow as pa

        tables = self.overlap_batches(texts, n=n, column=column, encoding=encoding, prose=prose)
        table = pa.concat_tables(tables)
        # An ordinary column of integers cannot be null.
        doc_ids = table["doc_id"].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
        return table.to_pandas().assign(doc_id=doc_ids)  # type: ignore[no-any-return]

    def overlap_batches(
        self,
        texts: Texts,
        *,
        n: int = 13,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> Iterator["pa.Table"]:
        """`overlap` as a stream of Arrow tables."""
        from lmstore.corpus.overlap import overlaps
        from lmstore.io.sources import read_texts

        batches = read_texts(texts, Reading(column, encoding, prose))
        return (table for _, table in overlaps(self._text, batches, n))

    def write_overlap(
        self,
        texts: Texts,
        output: PathLike,
        *,
        n: int = 13,
        column: str | None = None,
        encoding: str = "utf-8",
        prose: bool = False,
    ) -> None:
        """Write the input's rows, with their overlap added, as CSV, TSV, JSON Lines or Parquet."""
        from lmstore.corpus.overlap import overlaps
        from lmstore.io.rows import Annotated, RowWriter
        from lmstore.io.sources import read_texts

        writer = RowWriter(texts, output, self.path, needs_columns=True, for_spreadsheets=True)
        batches = read_texts(writer.texts, Reading(column, encoding, prose, keep_columns=True))
        writer.write(Annotated(*pair) for pair in overlaps(self._text, batches, n))
