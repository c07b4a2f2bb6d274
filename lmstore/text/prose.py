"""Split running text into sentences, one to a line."""

from collections.abc import Iterable, Iterator

import regex

from lmstore.errors import InputError
from lmstore.settings import MAX_LINE_CHARACTERS

_ABBREVIATIONS = (
    "mr mrs ms messrs mme mlle dr prof rev hon st jr sr gen col capt lt sgt gov mt "
    "vs cf fig vol ch pp e.g i.e a.m p.m u.s u.k z.b bzw ca nr".split()
)
_PARAGRAPH_BREAK = regex.compile(r"\n\s*\n")
# It matches the space, if any, between two sentences. `\K` keeps what comes before it.
_SENTENCE_BREAK = regex.compile(
    r"""
    {stop}
    (?: (?: {closer}++ | (?<=\..) ) \K {space}++ (?!{lower})    # not in: "Why?" he said.
      | (?<!\..) (?<! (?<!\S) {opener}* (?: (?i:{abbreviation}) | (?!I)\p{{Lu}} ) \. ) \K {space}++
      # ASCII's stops also stand inside numbers and addresses. Those of other scripts need no space.
      | (?<![.!?…]) (?! {closer}*+ {space} | (?<=\d．)\d ) (?: {stop} | [\p{{Pe}}\p{{Pf}}"'_*] )*+
        \K (?!\n) {space}*+
    )
    """.format(
        # Unicode leaves out the ellipsis and Tibetan's shad, since they also end clauses.
        stop=r"[\p{Sentence_Terminal}…།]",
        # Before a space any quote closes, whichever way it faces. French sets a space before it.
        closer=r"""(?:[\p{Pe}\p{Pf}\p{Pi}"'_*]|\p{Zs}[»›](?!\w))""",
        opener=r"""[\p{Ps}\p{Pi}\p{Pf}"'_]""",
        space=r"[^\S\n]",
        # Not `\p{Ll}`, which holds all Georgian letters.
        lower=r"\p{Sentence_Break=Lower}",
        abbreviation="|".join(map(regex.escape, _ABBREVIATIONS)),
    ),
    regex.VERBOSE,
)
# Whether a sentence ends at a place depends on no more than so many characters before it.
_CONTEXT = 64


def split_sentences(text: str) -> str:
    """Join wrapped lines, and break the line at each blank line and each end of a sentence."""
    paragraphs = (paragraph.replace("\n", " ") for paragraph in _PARAGRAPH_BREAK.split(text))
    return _SENTENCE_BREAK.sub("\n", "\n".join(paragraphs))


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
