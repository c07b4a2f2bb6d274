"""The interface of the `kenlm` module, for pipelines that were written against it."""

from collections.abc import Iterator
from typing import Any

from lmstore.results import power_of_ten
from lmstore.text.symbols import BOS, EOS, UNK_ID


class KenlmModel:
    """As in KenLM, a text is one sentence, and without `<s>` it starts from the stored unigrams.

    Unlike KenLM, it applies the store's tokenizer.
    """

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def order(self) -> int:
        return int(self._model.order)

    def __contains__(self, word: str | bytes) -> bool:
        return _text(word) in self._model

    def __repr__(self) -> str:
        return f"<kenlm-style view of {self._model!r}>"

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of the sentence."""
        text = _text(sentence)
        if bos and eos and "\n" not in text and "\r" not in text:
            score: float = self._model.score_sentence(text)
            if score == score:  # noqa: PLR0124 (KenLM scores a blank line too)
                return score
        return sum(log10_prob for log10_prob, _, _ in self.full_scores(text, bos, eos))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, its n-gram's length, and whether it is an OOV."""
        model = self._model.stored()
        words = model.tokens(_text(sentence).strip())
        start = [BOS] if bos and words[:1] != [BOS] else []
        words = start + words + ([EOS] if eos and words[-1:] != [EOS] else [])
        ids = model.word_ids(words)
        log10_probs, lengths = model.lookup.walk(ids)
        rows = zip(words, log10_probs.tolist(), lengths.tolist(), ids.tolist(), strict=True)
        return iter([(p, n, word_id == UNK_ID) for word, p, n, word_id in rows if word != BOS])

    def perplexity(self, sentence: str | bytes) -> float:
        scores = [log10_prob for log10_prob, _, _ in self.full_scores(sentence)]
        return power_of_ten(-sum(scores) / len(scores))


def _text(sentence: str | bytes) -> str:
    return sentence.decode() if isinstance(sentence, bytes) else sentence
