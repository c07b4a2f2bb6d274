"""Everything that a task can ask of a model. SQL and the index each answer all of it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from lmstore.storage.catalog import ModelEntry
from lmstore.text.symbols import BOS, BOS_ID, BOUNDARY_ID, UNK_ID
from lmstore.text.tokenizers import Tokenizer, Whitespace

# A single probability by SQL takes less time than importing these.
if TYPE_CHECKING:
    import pyarrow as pa

    from lmstore.runtime.arrays import Bytes, Floats, Ids
    from lmstore.text.sentences import Sentences

# The ids of the words that the next one is predicted from, as `Lookup.state_after` gives them.
State = tuple[int, ...]
# A token's log10 probability, the length of its n-gram, and whether it is unknown.
Row = tuple[float, int, bool]

_GAP_WORDS_AT_ONCE = 2**19


class Lookup(ABC):
    """The walks, `step` and `gap_scores` read the stored values as they are, as KenLM does.

    `log10_prob` and `distribution` give a short history the method's model of that lower order.
    """

    # How much text a batch should hold, if each call has a large fixed cost.
    batch_bytes = 0

    def __init__(self, entry: ModelEntry) -> None:
        self.entry = entry

    @abstractmethod
    def word_ids(self, words: "pa.Array") -> "Ids":
        """The id of each word of a `large_string` array, or that of `<unk>`."""

    @abstractmethod
    def walk(self, ids: "Ids") -> tuple["Floats", "Bytes"]:
        """Each token's log10 probability, and the length of the n-gram that gave it.

        A history starts at `<s>` or after BOUNDARY_ID. The results at those two mean nothing.
        """

    @abstractmethod
    def score_sentence(self, text: str) -> float:
        """The log10 probability of a text with its markers added, or NaN if it is blank."""

    @abstractmethod
    def log10_prob(self, words: list[str], history: list[str]) -> float:
        """The chain rule over the words, with no markers added."""

    @abstractmethod
    def distribution(self, history: list[str]) -> "Floats":
        """Every word's log10 probability after the history, by word id."""

    @abstractmethod
    def context(self, words: tuple[int, ...]) -> tuple[float, bool]:
        """A context's log10 backoff, and whether the model has longer n-grams that start with it."""

    def known_sentences(self, texts: "pa.Array", tokenizer: Tokenizer) -> "Sentences | None":
        """Sentences in the model's own ids, with `<unk>` for unknown words, if that is the quicker way."""
        return None

    def backoffs(self, state: State) -> list[float]:
        """The log10 backoffs of the state's last word, of its last two words, and so on.

        The list ends with the longest of these contexts that makes a difference to some word.
        """
        found = []
        for n in range(1, len(state) + 1):
            if state[-n] == BOUNDARY_ID or BOS_ID in state[-n:][1:]:
                break
            found.append(self.context(state[-n:]))
        while found and found[-1] == (0, False):
            found.pop()
        return [log10_backoff for log10_backoff, _ in found]

    def word_id(self, word: str) -> int:
        from lmstore.runtime.arrays import strings_of

        return int(self.word_ids(strings_of([word]))[0])

    def walk_rows(self, tokens: str) -> list[Row]:
        """A row for each token but `<s>`. White space separates them, and no markers are added."""
        from lmstore.runtime.arrays import strings_of

        if not (words := Whitespace().split(tokens)):
            return []
        ids = self.word_ids(strings_of(words))
        rows = zip(*(column.tolist() for column in (*self.walk(ids), ids)), strict=True)
        return [(prob, length, word == UNK_ID) for prob, length, word in rows if word != BOS_ID]

    def walk_total(self, tokens: str) -> float:
        """The sum of the log10 probabilities in `walk_rows`."""
        return sum((row[0] for row in self.walk_rows(tokens)), 0.0)

    def gap_scores(self, left: "Ids", right: "Ids") -> "Floats":
        """By the id of a word between `left` and `right`: its log10 probability plus theirs after it.

        Each side has fewer words than the order.
        """
        import numpy as np

        parts = []
        for first in range(0, self.entry.ngrams[0], _GAP_WORDS_AT_ONCE):
            words = np.arange(first, min(first + _GAP_WORDS_AT_ONCE, self.entry.ngrams[0]))
            rows = np.tile(np.r_[BOUNDARY_ID, left, 0, right].astype(np.int32), (len(words), 1))
            rows[:, len(left) + 1] = words
            parts.append(self.walk(rows.ravel())[0].reshape(rows.shape)[:, len(left) + 1 :].sum(1))
        return np.concatenate(parts)

    def step(self, state: State, word: int) -> tuple[float, int, State]:
        """As in `walk`, the word's log10 probability and its n-gram's length. Then the next state."""
        import numpy as np

        ids = (*state, word)
        log10_probs, lengths = self.walk(np.array(ids, np.int32))
        return float(log10_probs[-1]), int(lengths[-1]), ids[1:]

    def state_after(self, *ids: int) -> State:
        """It has one id less than the order. BOUNDARY_ID fills the places before a short history."""
        return ((BOUNDARY_ID,) * (self.entry.max_order - 1) + ids)[len(ids) :]

    def ngram_scores(self, columns: "list[Ids]") -> "Floats":
        """The log10 probability of each row's last word after its others."""
        import numpy as np

        rows = np.column_stack([np.full(len(columns[0]), BOUNDARY_ID, np.int32), *columns])
        return self.walk(rows.ravel())[0][len(columns) :: len(columns) + 1]

    def prepared_for(self, tokens: int) -> "Lookup":
        """The lookup to give a job of this size to, before that job spreads over threads."""
        return self

    def recent(self, history: list[str]) -> list[str]:
        """The part of a history that matters."""
        words = history[max(len(history) - self.entry.max_order + 1, 0) :]
        return words[-1 - words[::-1].index(BOS) :] if BOS in words else words
