"""Cut a line into tokens that keep their place, and mark those that may be changed."""

import re
import unicodedata
from typing import NamedTuple

from lmstore.tasks.spelling.lexicon import LONGEST_WORD, Lexicon, is_word
from lmstore.text.tokenizers import CURLY_APOSTROPHE, Words

# The English clitic that tokenized text splits off stays with its verb.
CHUNK = re.compile(r"\S+(?: n['’]t\b)?", re.IGNORECASE)
# Numbers, addresses, paths, file names, tags and code.
_NOT_PROSE = re.compile(r"[\d@#\\=<>{}|`]|://|\w[./_]\w|^/\w|^--?\w")
_WORDS = Words()


class Piece(NamedTuple):
    start: int  # within its chunk
    end: int
    token: str
    editable: bool


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace(CURLY_APOSTROPHE, "'")


def cut_chunk(chunk: str, lexicon: Lexicon) -> list[Piece]:
    """Whatever the store's tokenizer, raw text is split as `words` does unless the chunk is a word."""
    whole = normalized(chunk)
    if " " in chunk:
        verb = chunk.index(" ")
        if lexicon.id_of(joined := whole.replace(" ", "")):
            return [Piece(0, len(chunk), joined, False)]
        return [Piece(0, verb, whole[:-4], False), Piece(verb + 1, len(chunk), whole[-3:], False)]
    spans = [(0, len(chunk))] if lexicon.id_of(whole) else _WORDS.spans(chunk)
    is_prose = not _NOT_PROSE.search(chunk)
    pieces = []
    for start, end in spans:
        token = normalized(chunk[start:end])
        is_clitic = start == 1 and whole[0] == "'" and len(token) <= 2
        pieces.append(Piece(start, end, token, is_prose and not is_clitic and _is_editable(token)))
    return pieces


def _is_editable(token: str) -> bool:
    """Not single letters, acronyms or names such as iPhone."""
    if (
        not 2 <= len(token) <= LONGEST_WORD
        or len(token.lower()) != len(token)
        or not is_word(token)
    ):
        return False
    return token[1:] == token[1:].lower() or (token.isupper() and len(token) > 4)


def in_style_of(typed: str, correction: str) -> str:
    """The correction with the typed word's case and apostrophe."""
    if CURLY_APOSTROPHE in typed:
        correction = correction.replace("'", CURLY_APOSTROPHE)
    if typed.isupper():
        return correction.upper()
    return correction[0].upper() + correction[1:] if typed[0].isupper() else correction
