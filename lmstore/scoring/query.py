"""The query language: `p(word | history)`, `p(some words)`, `p(* | history)`, `count(words)`."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from lmstore.errors import UsageError
from lmstore.results import Rows, power_of_ten
from lmstore.scoring.stored_model import StoredModel
from lmstore.storage.catalog import grams_table
from lmstore.text.symbols import BOS, BOS_ID, EOS, EOS_ID
from lmstore.text.tokenizers import Text, Tokenizer

log = logging.getLogger("lmstore")

_FORMS = 'Write "p(word | history)", "p(some words)", "p(* | history)" or "count(some words)".'
_CALL = re.compile(r"\s*(p|count)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)
_ESCAPE_OR_BAR = re.compile(r"\\.|\|", re.DOTALL)
_ESCAPE_OR_STAR = re.compile(r"\\.|\*", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\|*()])")
# Spaces beside a sentence marker are layout, even where a space is a token.
_MARKER_SPACE = re.compile(rf"(?<={BOS})\s+|(?<!\s)\s+(?={EOS})")


@dataclass(frozen=True)
class Query:
    kind: Literal["probability", "distribution", "count"]
    words: str
    history: str = ""
    stars: tuple[str, ...] = ()  # of a count: each `*` in it as it was written, escaped or not


def parse(text: str, tokenizer: Tokenizer) -> Query:
    call = _CALL.fullmatch(text)
    if not call:
        raise UsageError(f"Cannot read the query {text[:80]!r}. {_FORMS}")
    body = _MARKER_SPACE.sub("", call[2]) if tokenizer.space_token else call[2]
    if call[1].lower() == "count":
        return Query(
            "count", _plain(body), stars=tuple(s for s in _ESCAPE_OR_STAR.findall(body) if "*" in s)
        )
    bars = [match.start() for match in _ESCAPE_OR_BAR.finditer(body) if match[0] == "|"]
    if len(bars) > 1:
        raise UsageError(f"The query {text[:80]!r} has several bars. Write the word | as \\|.")
    words, history = (body[: bars[0]], body[bars[0] + 1 :]) if bars else (body, "")
    kind: Literal["probability", "distribution"] = (
        "distribution" if words.strip() == "*" else "probability"
    )
    return Query(kind, _plain(words), _plain(history))


def _plain(side: str) -> str:
    """Without the spaces around it, and without the escapes."""
    return _ESCAPE.sub(r"\1", side.strip())


def words_and_history(model: StoredModel, text: Text, history: Text) -> tuple[list[str], list[str]]:
    before = model.tokens(history)
    if not (words := model.tokens(text, before)):
        raise UsageError(f"There is no word to look up in {text!r}. {_FORMS}")
    return words, before


def tokens_to_explain(
    model: StoredModel, text: str, history: str | None
) -> tuple[list[str], list[str]]:
    """The words and the history of a query, of a word with its history, or of a sentence."""
    if history is None and _CALL.fullmatch(text):
        query = parse(text, model.tokenizer)
        if query.kind != "probability":
            raise UsageError("Only a probability can be explained, not * or count().")
        text, history = query.words, query.history
    if history is not None:
        return words_and_history(model, text, history)
    words, _ = words_and_history(model, text.strip(), "")
    return words + [EOS] * (words[-1] != EOS), [BOS]


def answer(model: StoredModel, text: str, limit: int | None = None) -> Rows:
    query = parse(text, model.tokenizer)
    words, history = words_and_history(model, query.words, query.history)
    if model.entry.is_score and query.kind != "count":
        log.warning("%s gives scores, not probabilities: they do not sum to 1.", model.entry.method)
    if query.kind == "count":
        return Rows(["count"], [(count(model, words, _wildcards(words, query)),)])
    if query.kind == "distribution":
        log10_probs = model.lookup.distribution(history)
        best = (-log10_probs).argsort(kind="stable")
        best = best[best != BOS_ID][:limit]
        return model.word_rows(best, 10 ** log10_probs[best])
    log10_prob = model.lookup.log10_prob(words, history)
    return Rows(["prob", "log10_prob"], [(power_of_ten(log10_prob), log10_prob)])


def _wildcards(words: list[str], query: Query) -> set[int]:
    """The places of the tokens that are an unescaped `*`."""
    places = [i for i, word in enumerate(words) for _ in range(word.count("*"))]
    stars = zip(places, query.stars, strict=False)
    return {i for i, written in stars if written == words[i] == "*"}


def count(model: StoredModel, words: list[str], wildcards: Collection[int] = ()) -> int:
    """The tokens at the places `wildcards` match any token but a sentence marker."""
    catalog = model.snapshot.catalog
    catalog.require_counts("count")
    if len(words) > catalog.order:
        raise UsageError(
            f"The store counts n-grams of up to {catalog.order} tokens, and {' '.join(words)[:80]!r} "
            f"has {len(words)}. Ask for fewer, or ingest with a higher --order."
        )
    known = "SELECT word, word_id FROM vocabulary WHERE list_contains(?, word)"
    ids = dict(model.snapshot.rows(known, [words]))
    matches = " AND ".join(
        f"w{i + 1} NOT IN ({BOS_ID}, {EOS_ID})"
        if i in wildcards
        else f"w{i + 1} = {int(ids.get(word, -1))}"
        for i, word in enumerate(words)
    )
    found = model.snapshot.value(
        f"SELECT coalesce(sum(count), 0) FROM {grams_table(len(words))} WHERE {matches}"
    )
    if catalog.has_cutoff and len(words) > 1 and (wildcards or not found):
        log.warning("The store's counts have a cut-off, so rare matches are not counted.")
    return int(found)
