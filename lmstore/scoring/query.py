"""The query language: `p(word | history)`, `p(some words)`, `p(* | history)`, `count(words)`."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from lmstore.errors import UsageError
from lmstore.results import Rows, power_of_ten
from lmstore.scoring.stored_model import StoredModel, checked_text
from lmstore.storage.catalog import grams_table
from lmstore.text.symbols import BOS, BOS_ID, EOS, EOS_ID, UNK
from lmstore.text.tokenizers import Text, Tokenizer

log = logging.getLogger("lmstore")

_FORMS = 'Write "p(word | history)", "p(some words)", "p(* | history)" or "count(some words)".'
_CALL = re.compile(r"\s*(p|count)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)
_ESCAPE_OR_BAR = re.compile(r"\\.|\|", re.DOTALL)
_ESCAPE_OR_STAR = re.compile(r"\\.|\*", re.DOTALL)
_ESCAPE = re.compile(r"\\([\\|*()])")
# Spaces beside a sentence marker are layout, even where a space is a token.
_MARKER_SPACE = re.compile(rf"(?<={BOS})\s+|(?<!\s)\s+(?={EOS})")


# Tokens, with None for a gap, which any token but a sentence marker fills.
Pattern = list[str | None]
TextCounter = Callable[[StoredModel, Pattern], int]


@dataclass(frozen=True)
class Query:
    kind: Literal["probability", "distribution", "count"]
    words: str
    history: str = ""


def parse(text: str, tokenizer: Tokenizer) -> Query:
    call = _CALL.fullmatch(text)
    if not call:
        raise UsageError(f"Cannot read the query {text[:80]!r}. {_FORMS}")
    if call[1].lower() == "count":
        return Query("count", call[2])
    body = _without_layout(call[2], tokenizer)
    bars = [match.start() for match in _ESCAPE_OR_BAR.finditer(body) if match[0] == "|"]
    if len(bars) > 1:
        raise UsageError(f"The query {text[:80]!r} has several bars. Write the word | as \\|.")
    words, history = (body[: bars[0]], body[bars[0] + 1 :]) if bars else (body, "")
    kind: Literal["probability", "distribution"] = (
        "distribution" if words.strip() == "*" else "probability"
    )
    return Query(kind, _plain(words), _plain(history))


def parse_pattern(text: str, tokenizer: Tokenizer) -> Pattern:
    """A token that is an unescaped `*` is a gap."""
    text = _without_layout(checked_text(text), tokenizer)
    pattern: Pattern = [*tokenizer.split(_plain(text))]
    if not pattern:
        raise UsageError(f"There is no word to look up in {text!r}.")
    if "*" in text:
        places = [i for i, word in enumerate(pattern) for _ in range((word or "").count("*"))]
        stars = [star for star in _ESCAPE_OR_STAR.findall(text) if "*" in star]
        for i, written in zip(places, stars, strict=False):
            if written == pattern[i] == "*":
                pattern[i] = None
    return pattern


def _without_layout(text: str, tokenizer: Tokenizer) -> str:
    return _MARKER_SPACE.sub("", text) if tokenizer.space_token else text


def _plain(side: str) -> str:
    """Without the spaces around it, and without the escapes."""
    return _ESCAPE.sub(r"\1", side.strip()) if "\\" in side else side.strip()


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


def answer(model: StoredModel, text: str, limit: int | None, count_in_text: TextCounter) -> Rows:
    query = parse(text, model.tokenizer)
    if query.kind == "count":
        pattern = parse_pattern(query.words, model.tokenizer)
        return Rows(["count"], [(count(model, pattern, count_in_text),)])
    words, history = words_and_history(model, query.words, query.history)
    if model.entry.is_score:
        log.warning("%s gives scores, not probabilities: they do not sum to 1.", model.entry.method)
    if query.kind == "distribution":
        log10_probs = model.lookup.distribution(history)
        best = (-log10_probs).argsort(kind="stable")
        best = best[best != BOS_ID][:limit]
        return model.word_rows(best, 10 ** log10_probs[best])
    log10_prob = model.lookup.log10_prob(words, history)
    return Rows(["prob", "log10_prob"], [(power_of_ten(log10_prob), log10_prob)])


def text_can_count(model: StoredModel, pattern: Pattern) -> bool:
    """Only the stored counts know which words became `<unk>`."""
    catalog = model.snapshot.catalog
    is_unknown = UNK in pattern and len(pattern) <= catalog.order
    return bool(catalog.text and model.tokenizer.yields_words and any(pattern) and not is_unknown)


def count(model: StoredModel, pattern: Pattern, count_in_text: TextCounter) -> int:
    """From the stored counts where they have the answer, since they need no index."""
    catalog = model.snapshot.catalog
    catalog.require_counts("count")
    known = "SELECT word, word_id FROM vocabulary WHERE list_contains(?::VARCHAR[], word)"
    ids = dict(model.snapshot.rows(known, [pattern]))
    is_left_out = catalog.has_closed_vocabulary and any(w and w not in ids for w in pattern)
    if (len(pattern) > catalog.order or is_left_out) and text_can_count(model, pattern):
        return count_in_text(model, pattern)
    if len(pattern) > catalog.order:
        remedy = "ingest with --keep-text, or with a higher --order"
        if catalog.text:
            remedy = "count words with `lmstore search --top`" if any(pattern) else "add a word"
        raise UsageError(
            f"The store counts n-grams of up to {catalog.order} tokens, and "
            f"{' '.join(word or '*' for word in pattern)[:80]!r} has {len(pattern)}. Ask for "
            f"fewer, or {remedy}."
        )
    matches = " AND ".join(
        f"w{i} NOT IN ({BOS_ID}, {EOS_ID})" if word is None else f"w{i} = {int(ids.get(word, -1))}"
        for i, word in enumerate(pattern, 1)
    )
    found = model.snapshot.value(
        f"SELECT coalesce(sum(count), 0) FROM {grams_table(len(pattern))} WHERE {matches}"
    )
    if catalog.has_cutoff and len(pattern) > 1 and (None in pattern or not found):
        log.warning("The store's counts have a cut-off, so rare matches are not counted.")
    return int(found)
