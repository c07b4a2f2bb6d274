"""Split running text into sentences, one to a line."""

import re
from collections.abc import Iterable, Iterator

from lmstore.errors import InputError
from lmstore.settings import MAX_LINE_CHARACTERS

_ABBREVIATIONS = frozenset(
    "mr mrs ms messrs mme mlle dr prof rev hon st jr sr gen col capt lt sgt gov mt "
    "vs cf fig vol ch pp e.g i.e a.m p.m u.s u.k z.b bzw ca nr".split()
)
_CLOSERS = "\"')\\]_*\u2019\u201d\u00bb\u300d\u300f\uff09"
_FULL_WIDTH_STOPS = "\u3002\uff01\uff1f"
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
# Stops, closing quotes and a space. Chinese and Japanese put no space after their stops.
_CANDIDATE = re.compile(
    rf"[.!?\u2026\u0964\u061f{_FULL_WIDTH_STOPS}]"
    rf"(?:(?<=[{_FULL_WIDTH_STOPS}])[{_FULL_WIDTH_STOPS}{_CLOSERS}]*|[{_CLOSERS}]*\s+)"
)
_LONGEST_ABBREVIATION = max(map(len, _ABBREVIATIONS))


def split_sentences(text: str) -> str:
    """Join wrapped lines, and break the line at each blank line and each end of a sentence."""
    paragraphs = (paragraph.replace("\n", " ") for paragraph in _PARAGRAPH_BREAK.split(text))
    return "\n".join(_CANDIDATE.sub(_break_if_final, paragraph) for paragraph in paragraphs)


def _break_if_final(match: re.Match[str]) -> str:
    text, stop, found = match.string, match.start(), match[0]
    ending = found.rstrip()
    # As in: "Why?" he said.
    if (len(ending) > 1 or text[stop - 1] == ".") and text[match.end() : match.end() + 1].islower():
        return found
    if ending == "." and _is_abbreviation(text[max(stop - _LONGEST_ABBREVIATION - 1, 0) : stop]):
        return found
    return ending + "\n"


def _is_abbreviation(before: str) -> bool:
    word = before.rpartition(" ")[2].lstrip("\"'([_\u2018\u201c")
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    return is_initial or word.lower() in _ABBREVIATIONS


def stream_sentences(blocks: Iterable[str], name: str) -> Iterator[str]:
    """Like `split_sentences`, for blocks of whole lines that may end in mid-sentence."""
    unfinished = ""
    for block in blocks:
        text = unfinished + block
        # What follows the last words decides whether they end a sentence, so they wait.
        body = text.rstrip()
        finished, _, last = split_sentences(body).rstrip().rpartition("\n")
        unfinished = last + text[len(body) :]
        if len(unfinished) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name} has more than {MAX_LINE_CHARACTERS:,} characters without the end of a "
                "sentence. If each line is a sentence, leave out --prose."
            )
        if finished:
            yield finished
    if unfinished.strip():
        yield unfinished.rstrip()
