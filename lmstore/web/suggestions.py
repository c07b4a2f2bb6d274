"""Likely words as edits to a text: spaced and cased as a person would write them."""

from dataclasses import dataclass

from lmstore.errors import UsageError
from lmstore.scoring.stored_model import StoredModel
from lmstore.tasks.prediction import next_words
from lmstore.text.symbols import BOS, EOS
from lmstore.text.tokenizers import Tokenizer
from lmstore.web.passages import (
    Breaks,
    Span,
    sentence_at,
    sentence_spans,
    sentences_of,
    written_after,
)

_SUGGESTIONS = 8
_ANY_WORD = "a"


@dataclass(frozen=True)
class Suggestion:
    word: str
    prob: float
    span: Span | None  # what `written` replaces, in code points
    written: str


@dataclass(frozen=True)
class Suggestions:
    words: list[Suggestion]
    completes: bool = False  # whether they finish the word at the caret


def at_caret(model: StoredModel, text: str, breaks: Breaks, caret: int) -> Suggestions:
    tokenizer, caret = model.tokenizer, min(caret, len(text))
    # The sentence that a word typed here would belong to.
    *_, (start, _) = sentence_spans(text[:caret] + _ANY_WORD.upper(), breaks)
    end = caret if tokenizer.space_token else max(len(text[:caret].rstrip()), start)
    sentence = sentence_at(tokenizer, text, start, end)
    before, last = sentence.tokens[:-1], [None, *sentence.spans][-2]
    if tokenizer.yields_words and last and last[1] == caret:
        typed, completions = text[last[0] : caret], []
        for word, prob in _likeliest(model, before[:-1], before[-1]):
            rest = word[len(before[-1]) :]
            rest = rest.upper() if _is_shouted(tokenizer, typed) else rest
            # Inside a word, the letters that already follow the caret are not doubled.
            span = last[0], caret + len(rest) * text.startswith(rest, caret)
            space = _space_after(tokenizer, [*before[:-1], word], text[span[1] :])
            completions.append(Suggestion(word, prob, span, typed + rest + space))
        if any(completion.word != before[-1] for completion in completions):
            return Suggestions(completions, completes=True)
    return _in_place(model, text, before, (caret, caret))


def in_place_of(
    model: StoredModel, text: str, breaks: Breaks, sentence: int, place: int
) -> Suggestions:
    try:
        tokens, spans = sentences_of(model.tokenizer, text, breaks)[sentence]
        span = spans[place]
    except IndexError:
        raise UsageError(f"The text has no token {place} in sentence {sentence}.") from None
    return _in_place(model, text, tokens[:place], span)


def _likeliest(model: StoredModel, before: list[str], prefix: str = "") -> list[tuple[str, float]]:
    history = model.lookup.recent([BOS, *before])
    found = next_words(model, history, _SUGGESTIONS, [prefix] if prefix else [])
    return [(word, prob) for word, prob in found.rows if prob]


def _in_place(model: StoredModel, text: str, before: list[str], span: Span | None) -> Suggestions:
    words = []
    for word, prob in _likeliest(model, before):
        edit = _edit(model.tokenizer, text, before, span, word) if span else (None, "")
        words.append(Suggestion(word, prob, *edit))
    return Suggestions(words)


def _edit(
    tokenizer: Tokenizer, text: str, before: list[str], span: Span, word: str
) -> tuple[Span | None, str]:
    start, end = span
    if word == EOS:
        return span, "\n"
    written, old = written_after(tokenizer, before, word), text[start:end]
    if "\ufffd" in written:  # a byte, which is only part of a character
        return None, ""
    if tokenizer.space_token:
        return span, written
    bare = written.lstrip(" ")
    space = " " * (bare != written and not text[start - 1 : start].isspace())
    clings = not bare[:1].isalnum() or written_after(tokenizer, [_ANY_WORD], word) == bare
    if before and bare == written and clings:
        start = len(text[:start].rstrip(" "))
    if _is_shouted(tokenizer, old):
        bare = bare.upper()
    elif not tokenizer.keep_case and (old[:1].isupper() or not (before or old)):
        bare = bare[:1].upper() + bare[1:]
    return (start, end), space + bare + _space_after(tokenizer, [*before, word], text[end:])


def _is_shouted(tokenizer: Tokenizer, written: str) -> bool:
    return not tokenizer.keep_case and len(written) > 1 and written.isupper()


def _space_after(tokenizer: Tokenizer, tokens: list[str], rest: str) -> str:
    if not tokenizer.yields_words or rest[:1].isspace():
        return ""
    return " " * written_after(tokenizer, tokens, rest[:1] or _ANY_WORD).startswith(" ")
