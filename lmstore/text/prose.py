"""Split running text into sentences, one to a line."""

from collections.abc import Iterable, Iterator

import regex

from lmstore.errors import InputError
from lmstore.settings import MAX_LINE_CHARACTERS

_ABBREVIATIONS = frozenset(
    "mr mrs ms messrs mme mlle dr prof rev hon st jr sr gen col capt lt sgt gov mt "
    "vs cf fig vol ch pp e.g i.e a.m p.m u.s u.k z.b bzw ca nr".split()
)
_LONGEST_ABBREVIATION = max(map(len, _ABBREVIATIONS))
_PARAGRAPH_BREAK = regex.compile(r"\n\s*\n")
# Unicode does not count the ellipsis and Tibetan's shad as terminals, since they also end clauses.
_STOP = r"[\p{Sentence_Terminal}\N{HORIZONTAL ELLIPSIS}\N{TIBETAN MARK SHAD}]"
# Before a space any quote closes, whichever way it faces. French puts a space before its own.
_CLOSER = r"""(?:[\p{Pe}\p{Pf}\p{Pi}"'_*]|\p{Zs}[»›](?!\w))"""
# ASCII's stops also stand inside numbers and addresses. Those of other scripts need no space.
_CANDIDATE = regex.compile(
    rf"""{_STOP}(?:{_CLOSER}*+\s+|(?<![.!?…])(?!(?<=\d．)\d)(?:{_STOP}|[\p{{Pe}}\p{{Pf}}"'_*])*+\s*)"""
)
# Not `islower`, which is true of all Georgian letters.
_LOWER_CASE = regex.compile(r"\p{Sentence_Break=Lower}")
_OPENERS = regex.compile(r"""^[\p{Ps}\p{Pi}\p{Pf}"'_]+""")
# Whether a sentence ends at a place depends on no more than so many characters before it.
_CONTEXT = 64


def split_sentences(text: str) -> str:
    """Join wrapped lines, and break the line at each blank line and each end of a sentence."""
    paragraphs = (paragraph.replace("\n", " ") for paragraph in _PARAGRAPH_BREAK.split(text))
    return "\n".join(_CANDIDATE.sub(_break_if_final, paragraph) for paragraph in paragraphs)


def _break_if_final(match: "regex.Match[str]") -> str:
    text, (stop, end), found = match.string, match.span(), match[0]
    ending = found.rstrip()
    # As in: "Why?" he said.
    may_go_on = ending != found and (len(ending) > 1 or text[stop - 1] == ".")
    if may_go_on and _LOWER_CASE.match(text, end):
        return found
    if ending == "." and _is_abbreviation(text[max(stop - _LONGEST_ABBREVIATION - 1, 0) : stop]):
        return found
    return ending + "\n"


def _is_abbreviation(before: str) -> bool:
    word = before.rpartition(" ")[2]
    if not word.isalpha():
        word = _OPENERS.sub("", word)
    is_initial = len(word) == 1 and word.isupper() and word != "I"
    return is_initial or word.lower() in _ABBREVIATIONS


def stream_sentences(blocks: Iterable[tuple[str, bool]], name: str) -> Iterator[tuple[str, bool]]:
    """Like `split_sentences`, for blocks of whole lines that may end in mid-sentence.

    Each block's flag goes with the sentences that it completes.
    """
    # The unfinished sentence: the start, in which no sentence ends, and the rest.
    start: list[str] = []
    rest, size = "", 0
    for block, flag in blocks:
        text = rest + block
        body = text.rstrip()
        breaks = min(text.count("\n", len(body)), 2)
        finished, _, rest = split_sentences(body).rstrip().rpartition("\n")
        if breaks == 2:
            finished, rest = f"{finished}\n{rest}".removeprefix("\n"), ""
        if finished:
            yield "".join([*start, finished]), flag
            start, size = [], 0
        # What follows the last words decides whether they end a sentence, so they are split again.
        cut = max(rest.rfind(" ", 0, -_CONTEXT), 0)
        start.append(rest[:cut])
        rest, size = rest and rest[cut:] + "\n" * breaks, size + cut
        if size + len(rest) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name} has more than {MAX_LINE_CHARACTERS:,} characters without the end of a "
                "sentence. If each line is a sentence, leave out --prose."
            )
    if rest.strip():
        yield "".join([*start, rest.rstrip()]), False
