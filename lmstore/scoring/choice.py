"""The one place that chooses between SQL and the index. `docs/embedding.md` states the rule."""

import logging
import math
import threading
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from lmstore.errors import UsageError
from lmstore.scoring.lookup import Lookup, Row, State
from lmstore.scoring.sql_lookup import SqlLookup
from lmstore.settings import Resources
from lmstore.storage.catalog import ModelEntry
from lmstore.storage.sidecars import index_path
from lmstore.storage.snapshot import Snapshot
from lmstore.text.symbols import BOS

if TYPE_CHECKING:
    import pyarrow as pa

    from lmstore.runtime.arrays import Bytes, Floats, Ids
    from lmstore.scoring.index.lookup import IndexLookup

log = logging.getLogger("lmstore")

MODES = ("auto", "sql", "index")

# Once a model has been asked more than this, an index that is on disk takes over from SQL.
OPEN_AFTER_CALLS, OPEN_AFTER_TOKENS = 2, 100
# Once it has been asked more than this, a missing index is built.
BUILD_AFTER_CALLS, BUILD_AFTER_TOKENS = 20, 100_000
# Before a text is split, so many of its bytes count as a token.
BYTES_PER_TOKEN = 4
_INDEX_BYTES_PER_NGRAM = 16


class ChoosingLookup(Lookup):
    """Hands each call to SQL or to an index.

    The model has an index at its own order. Where the stored values do not hold the answers for
    short histories, it has one more at each lower order, which is chosen by the same rule.
    """

    def __init__(self, snapshot: Snapshot, entry: ModelEntry, mode: str) -> None:
        if mode not in MODES:
            raise UsageError(f"There is no lookup {mode!r}. Choose one of {', '.join(MODES)}.")
        super().__init__(entry)
        self._snapshot, self._mode, self._sql = snapshot, mode, SqlLookup(snapshot, entry)
        recomputes = entry.smoothing and entry.smoothing.recomputes_short_histories
        self._orders = range(1 if recomputes else entry.max_order, entry.max_order + 1)
        # By order: the lookup that has been settled on, and what was asked until then.
        self._settled: dict[int, Lookup] = dict.fromkeys(
            self._orders if mode == "sql" else (), self._sql
        )
        self._calls, self._tokens = Counter[int](), Counter[int]()
        self._lock = threading.Lock()

    def _choose(self, tokens: int, order: int) -> Lookup:
        if order not in self._settled:
            with self._lock:
                self._calls[order] += 1
                self._tokens[order] += tokens
                if order not in self._settled and (lookup := self._settle(order)):
                    self._settled[order] = lookup
        return self._settled.get(order, self._sql)

    def _settle(self, order: int) -> Lookup | None:
        calls, tokens = self._calls[order], self._tokens[order]
        builds = self._mode == "index" or calls > BUILD_AFTER_CALLS or tokens > BUILD_AFTER_TOKENS
        opens = calls > OPEN_AFTER_CALLS or tokens > OPEN_AFTER_TOKENS
        if not builds and not (
            opens and index_path(self._snapshot.path, self.entry.fingerprint, order).exists()
        ):
            return None
        from lmstore.runtime.budget import allowed_memory
        from lmstore.scoring.index.keeping import IndexKeeper
        from lmstore.storage.index_file import IndexWriteError

        keeper = IndexKeeper(self._snapshot, self.entry, order)
        if (index := keeper.open()) or not builds:
            return index
        if self._mode == "index":
            return keeper.build_somewhere()
        # An index that the machine cannot hold would be slower than SQL's scans.
        if sum(self.entry.ngrams[:order]) * _INDEX_BYTES_PER_NGRAM < allowed_memory() * 0.75:
            try:
                return keeper.build_somewhere()
            except IndexWriteError as error:
                log.warning("Scoring by SQL. %s", error)
        return self._sql

    def _order_after(self, history: list[str]) -> int:
        order = len(history) + 1
        return order if order in self._orders and BOS not in history else self.entry.max_order

    def build_indexes(self, short_histories: bool, resources: Resources) -> Path:
        from lmstore.scoring.index.keeping import IndexKeeper

        for order in self._orders if short_histories else self._orders[-1:]:
            keeper = IndexKeeper(self._snapshot, self.entry, order)
            index = keeper.build(resources)
            if self._mode != "sql":
                self._settled[order] = index
        return keeper.path

    def index(self) -> "IndexLookup":
        """The index at the model's own order, whatever the mode, for work that SQL cannot do."""
        from lmstore.scoring.index.keeping import IndexKeeper
        from lmstore.scoring.index.lookup import IndexLookup

        order = self.entry.max_order
        with self._lock:
            index = self._settled.get(order)
            if not isinstance(index, IndexLookup):
                keeper = IndexKeeper(self._snapshot, self.entry, order)
                index = keeper.open() or keeper.build_somewhere()
                if self._mode != "sql":
                    self._settled[order] = index
        return index

    def is_instant(self, words: list[str], history: list[str]) -> bool:
        """Whether `log10_prob` would take microseconds."""
        lookup = self._settled.get(self._order_after(self.recent(history)))
        return len(words) == 1 and getattr(lookup, "is_warm", False)

    def prepared_for(self, tokens: int) -> Lookup:
        return self._choose(tokens, self.entry.max_order)

    def word_ids(self, words: "pa.Array") -> "Ids":
        return self.prepared_for(len(words)).word_ids(words)

    def walk(self, ids: "Ids") -> tuple["Floats", "Bytes"]:
        return self.prepared_for(len(ids)).walk(ids)

    def _direct(self, method: str, text: str = "") -> Lookup:
        """Once the index is chosen, its method replaces this class's, which would add to each call."""
        lookup = self.prepared_for(len(text.encode()) // BYTES_PER_TOKEN)
        if lookup is not self._sql:
            setattr(self, method, getattr(lookup, method))
        return lookup

    def word_id(self, word: str) -> int:
        return self._direct("word_id").word_id(word)

    def step(self, state: State, word: int) -> tuple[float, int, State]:
        return self._direct("step").step(state, word)

    def context(self, words: tuple[int, ...]) -> tuple[float, bool]:
        return self._direct("context").context(words)

    def walk_rows(self, tokens: str) -> list[Row]:
        return self._direct("walk_rows", tokens).walk_rows(tokens)

    def walk_total(self, tokens: str) -> float:
        return self._direct("walk_total", tokens).walk_total(tokens)

    def score_sentence(self, text: str) -> float:
        return self._direct("score_sentence", text).score_sentence(text)

    def log10_prob(self, words: list[str], history: list[str]) -> float:
        if words[-1] == BOS:
            return -math.inf
        if words[0] == BOS:
            return self.log10_prob(words[1:], [BOS])
        history = self.recent(history)
        order = self._order_after(history)
        lookup = self._choose(len(words), order)
        if lookup is self._sql or order == self.entry.max_order or len(words) == 1:
            return lookup.log10_prob(words, history)
        # The next word has a longer history, and so another index.
        return lookup.log10_prob(words[:1], history) + self.log10_prob(
            words[1:], history + words[:1]
        )

    def log10_probs(self, words: "pa.Array", histories: "pa.Array") -> "Floats":
        """`log10_prob` for each pair of lists of tokens."""
        import numpy as np

        from lmstore.scoring.questions import Questions

        asked = Questions(words, histories, self.word_ids)
        is_short = (asked.depths + 1 >= self._orders[0]) & ~asked.follows_start
        orders = np.where(is_short, asked.depths + 1, self._orders[-1]).clip(max=self._orders[-1])
        sizes = np.bincount(orders[asked.is_predicted]).tolist()
        lookups = {order: self._choose(size, order) for order, size in enumerate(sizes) if size}
        if self._sql in lookups.values():
            return self._sql.log10_probs(words, histories)
        log10_probs = np.zeros(len(orders))
        for order, lookup in lookups.items():
            np.copyto(log10_probs, lookup.walk(asked.ids)[0], where=orders == order)
        return asked.totals(log10_probs)

    def distribution(self, history: list[str]) -> "Floats":
        history = self.recent(history)
        return self._choose(len(history), self._order_after(history)).distribution(history)

    def gap_scores(self, left: "Ids", right: "Ids") -> "Floats":
        tokens = self.entry.ngrams[0] * (len(left) + 1 + len(right))
        return self.prepared_for(tokens).gap_scores(left, right)
