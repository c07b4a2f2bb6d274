"""The tokenizers' rules, and the two engines that run them.

DuckDB is the authority: it runs the rules for `lm_tokenize` and for batches. Python's `re` runs
the same pattern for single texts, where a query would cost more than the scoring. No token spans
ASCII white space, so a batch applies the rules only to its distinct white-space chunks.
"""

import functools
import os
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import duckdb

from lmstore.errors import UsageError
from lmstore.symbols import SPECIAL_WORDS

TOKENIZERS = ("words", "whitespace", "chars")
ASCII_SPACE = "\x00\t\n\v\f\r "
SPACE_TOKEN = "\u2581"
CURLY_APOSTROPHE = "\u2019"

_MARKERS = "|".join(SPECIAL_WORDS)
BLANK = "".join(f"\\x{ord(space):02x}" for space in ASCII_SPACE)
_PATTERNS = {
    "words": _MARKERS + "|{letter}(?:{letter}|{mark}|['\u2019]{letter})*|[^{space}]{mark}*",
    "whitespace": f"[^{BLANK}]+",
    "chars": f"{_MARKERS}|[^{BLANK}]",
}
# Han and kana, with the long-vowel marks: each is a token, as punctuation is.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}\x{FF70}"
_UNICODE_CLASSES = {
    "letter": rf"(?:[^\P{{L}}{_SYLLABIC}]|[^\P{{N}}{_SYLLABIC}])",
    # Soft hyphens and joiners stay inside their word.
    "mark": r"[\p{M}\x{AD}\x{200C}\x{200D}]",
    # Zero-width spaces, direction marks and stray byte-order marks separate too.
    "space": r"\p{Z}\p{Cc}\x{200B}\x{200E}\x{200F}\x{FEFF}",
}
# `re` has no Unicode classes. It sees each non-ASCII character as a stand-in of the same class.
_STAND_INS = {"letter": "a", "mark": "\u0300", "space": " ", "other": "#"}
_STAND_IN_CLASSES = {"letter": "[A-Za-z0-9]", "mark": "\u0300", "space": r"\x00-\x20\x7f"}
_BLANKS = re.compile(f"[{BLANK}]+")


@dataclass(frozen=True)
class Tokenizer:
    name: str = "words"
    keep_case: bool = False

    def __post_init__(self) -> None:
        if self.name not in TOKENIZERS:
            raise UsageError(
                f"There is no tokenizer {self.name!r}. Choose one of {', '.join(TOKENIZERS)}."
            )
        # Only `words` changes case, so the others compare equal whatever was asked.
        object.__setattr__(self, "keep_case", self.keep_case or self.name != "words")

    def __str__(self) -> str:
        return self.name + " with --keep-case" * (self.name == "words" and self.keep_case)

    def sql(self, text: str) -> str:
        """A SQL expression for the list of tokens in the SQL expression `text`."""
        pattern = _PATTERNS[self.name].format(**_UNICODE_CLASSES).replace("'", "''")
        # A NUL would end the text for nfc_normalize.
        if self.name == "whitespace":
            return f"regexp_extract_all({text}, '{pattern}')"
        if self.name == "chars":
            spaced = f"regexp_replace({text}, '[{BLANK}]+', '{SPACE_TOKEN}', 'g')"
            return f"regexp_extract_all(nfc_normalize({spaced}), '{pattern}')"
        text = f"nfc_normalize(replace({text}, chr(0), ' '))"
        if not self.keep_case:
            text = f"nfc_normalize(lower({text}))"
        return (
            f"list_transform(regexp_extract_all({text}, '{pattern}'), lambda lm__token: "
            f"CASE lm__token WHEN '{CURLY_APOSTROPHE}' THEN lm__token "
            f"ELSE replace(lm__token, '{CURLY_APOSTROPHE}', '''') END)"
        )

    def split(self, text: str) -> list[str]:
        """The tokens of a text, with no sentence markers added. For `chars`, edge spaces count."""
        pattern = _python_pattern(self.name)
        if self.name == "whitespace":
            return pattern.findall(text)
        if self.name == "chars":
            text = _BLANKS.sub(SPACE_TOKEN, text)
        if text.isascii():
            return pattern.findall(text if self.keep_case else text.lower())
        cased = text if self.keep_case else text.translate(_LOWER_CASE)
        shape = cased.translate(_SHAPES)
        if _UNASSIGNED in shape or not (_is_composed(text) and _is_composed(cased)):
            return list(_ask_duckdb(self.sql("$text"), text))
        if self.name == "chars":
            return pattern.findall(text)
        tokens = (cased[match.start() : match.end()] for match in pattern.finditer(shape))
        return [t if t == CURLY_APOSTROPHE else t.replace(CURLY_APOSTROPHE, "'") for t in tokens]

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where the tokens lie in the text as it was given."""
        shape = text.translate(_SHAPES) if self.name == "words" else text
        return [match.span() for match in _python_pattern(self.name).finditer(shape)]


def scratch_cursor() -> duckdb.DuckDBPyConnection:
    """A cursor on an empty database, for running the rules."""
    return _scratch_database(os.getpid()).cursor()


@functools.cache
def _scratch_database(process: int) -> duckdb.DuckDBPyConnection:
    """One per process, because a connection does not survive a fork."""
    return duckdb.connect(config={"threads": 1, "temp_directory": ""})


def _ask_duckdb(expression: str, text: str) -> Any:
    return scratch_cursor().execute(f"SELECT {expression}", {"text": text}).fetchall()[0][0]


@functools.cache
def _python_pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name].format(**_STAND_IN_CLASSES))


def _is_composed(text: str) -> bool:
    return unicodedata.is_normalized("NFC", text)


# Marks a character too new for this Python to normalize. The pattern reads it as "other".
_UNASSIGNED = "\ufffd"
_PAGE = 2048  # the surrogates fill exactly one


class _CharacterMap(dict[int, str]):
    """A `str.translate` table that DuckDB fills, a page of code points at a time."""

    def __init__(self, expression: str) -> None:
        self._expression = expression

    def __missing__(self, code: int) -> str:
        if unicodedata.category(chr(code)) == "Cs":
            raise UnicodeEncodeError("utf-8", chr(code), 0, 1, "surrogates not allowed")
        first = code - code % _PAGE
        page = f"SELECT code, chr(code::INT) AS c FROM range({first}, {first + _PAGE}) AS t(code)"
        rows = scratch_cursor().execute(f"SELECT code, {self._expression} FROM ({page})").fetchall()
        self.update({known: self.adjusted(known, value) for known, value in rows})
        return self[code]

    def adjusted(self, code: int, value: str) -> str:
        return value


class _Shapes(_CharacterMap):
    def adjusted(self, code: int, value: str) -> str:
        character = chr(code)
        if character.isascii() or character == CURLY_APOSTROPHE:
            return character
        return _UNASSIGNED if unicodedata.category(character) == "Cn" else _STAND_INS[value]


_LOWER_CASE = _CharacterMap("lower(c)")
_SHAPES = _Shapes(
    "CASE WHEN regexp_matches(c, '{letter}') THEN 'letter' "
    "WHEN regexp_matches(c, '{mark}') THEN 'mark' "
    "WHEN regexp_matches(c, '[{space}]') THEN 'space' ELSE 'other' END".format(**_UNICODE_CLASSES)
)
