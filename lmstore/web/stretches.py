"""The stretches of a text that the kept text has too."""

from typing import Any

from lmstore.corpus.words import WORDS, is_word
from lmstore.io.tables import as_strings
from lmstore.store import Store


def shared_stretches(store: Store, text: str, n: int) -> list[dict[str, Any]]:
    """Shared runs of `n` words, joined where they overlap, each with its longest `match`."""

    def overlaps(spans: list[tuple[int, int]]) -> list[dict[str, Any]]:
        texts = as_strings([text[start:end] for start, end in spans])
        return [row for table in store.overlap_batches(texts, n=n) for row in table.to_pylist()]

    words = [(start, end) for start, end in WORDS.spans(text) if is_word(text[start:end])]
    runs = [(first[0], last[1]) for first, last in zip(words, words[n - 1 :], strict=False)]
    joined: list[tuple[int, int]] = []
    for (start, end), found in zip(runs, overlaps(runs), strict=True):
        if found["longest"] >= n:
            joined.append((joined.pop()[0] if joined and start < joined[-1][1] else start, end))
    return [
        {"span": span, "match": found["match"], "source": found["source"]}
        for span, found in zip(joined, overlaps(joined), strict=True)
    ]
