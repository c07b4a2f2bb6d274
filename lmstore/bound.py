"""One model of one version of a store: what every task works with."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from lmstore.errors import InputError, UsageError
from lmstore.lookup.choice import LookupChooser
from lmstore.settings import Reading, Texts
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.snapshot import Snapshot
from lmstore.symbols import BOS

if TYPE_CHECKING:
    import pyarrow as pa

    from lmstore.arrays import Floats, Ids
    from lmstore.scoring import Scored


T = TypeVar("T")

# A whole distribution by SQL takes about as long as scoring this many tokens.
_DISTRIBUTION_TOKENS = 100


class BoundModel:
    def __init__(self, snapshot: Snapshot, entry: ModelEntry, lookup: str | None) -> None:
        self.snapshot = snapshot
        self.entry = entry
        self.tokenizer = snapshot.catalog.tokenizer
        self.prefix = snapshot.catalog.prefix
        self.chooser = LookupChooser(snapshot, entry, lookup, self.order)
        recomputes = entry.smoothing and entry.smoothing.recomputes_short_histories
        # For each length of history that the stored values do not answer for.
        self.short_choosers = [
            LookupChooser(snapshot, entry, lookup, n) for n in range(1, self.order) if recomputes
        ]
        self._derived: dict[Any, Any] = {}
        self._deriving = threading.RLock()

    def derive(self, make: Callable[["BoundModel"], T]) -> T:
        """What a task makes of the model, made once and kept as long as the model is."""
        with self._deriving:
            if make not in self._derived:
                self._derived[make] = make(self)
            return self._derived[make]  # type: ignore[no-any-return]

    @property
    def order(self) -> int:
        return self.entry.max_order

    @cached_property
    def words(self) -> "pa.Array":
        from lmstore.storage.arrays import read_words

        return read_words(self.snapshot)

    @cached_property
    def word_list(self) -> list[str]:
        return self.words.to_pylist()  # type: ignore[no-any-return]

    def tokens(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise UsageError(
                f"Expected a string, not {type(text).__name__}. Join tokens with spaces."
            )
        try:
            text.encode()
        except UnicodeError:
            raise InputError(f"{text[:40]!r} is not valid Unicode. Decode it again.") from None
        return self.tokenizer.split(text)

    def relevant(self, history: list[str]) -> list[str]:
        """The part of a history that matters."""
        recent = history[max(len(history) - self.order + 1, 0) :]
        return recent[-1 - recent[::-1].index(BOS) :] if BOS in recent else recent

    def chooser_after(self, history: list[str]) -> LookupChooser:
        if len(history) < len(self.short_choosers) and BOS not in history:
            return self.short_choosers[len(history)]
        return self.chooser

    def log10_prob(self, words: list[str], history: list[str]) -> float:
        """The chain rule over the words, with no markers added."""
        history = self.relevant(history)
        if words[0] == BOS and len(words) > 1:
            words, history = words[1:], [BOS]
        chooser = self.chooser_after(history)
        index = chooser.index_for(len(words), one_off=True)
        if not index or words[-1] == BOS:
            query = f"SELECT sum(log10_prob) FROM {self.prefix}factors(?, ?, ?)"
            return float(self.snapshot.value(query, [words, history, self.entry.model]))
        if chooser is self.chooser or len(words) == 1:
            return index.log10_prob(words, history)
        return index.log10_prob(words[:1], history) + self.log10_prob(
            words[1:], history + words[:1]
        )

    def distribution(self, history: list[str]) -> "Floats":
        """Every word's log10 probability after the history, by word id."""
        from lmstore.arrays import strings_of, to_numpy

        history = self.relevant(history)
        if index := self.chooser_after(history).index_for(_DISTRIBUTION_TOKENS, one_off=True):
            return index.distribution(index.word_ids(strings_of(history)))
        query = f"SELECT log10_prob FROM {self.prefix}distribution(?, ?) ORDER BY word_id"
        return to_numpy(self.snapshot.table(query, [history, self.entry.model])[0]).copy()

    def score_sentence(self, text: str) -> float:
        tokens = len(self.tokens(text))
        if index := self.chooser.index_for(tokens):
            return index.score_sentence(text)
        score = self.snapshot.value("SELECT lm_score(?, model := ?)", [text, self.entry.model])
        return math.nan if score is None else float(score)

    def scored(self, texts: Texts, reading: Reading) -> Iterator["Scored"]:
        from lmstore.scoring import score_batches
        from lmstore.text.sources import read_texts

        return score_batches(read_texts(texts, reading), self.tokenizer, self.chooser)

    def word_ids(self, words: list[str]) -> "Ids":
        from lmstore.arrays import strings_of

        return self.chooser.current().word_ids(strings_of(words))
