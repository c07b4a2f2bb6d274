"""CCNet's normalization (Wenzek et al. 2020), which its published models expect of their input.

It strips a text, lower-cases it, drops accents, turns each digit into 0 and some punctuation into
ASCII, and drops control characters. Line breaks are among those, so a text becomes one line.
"""

import unicodedata

from lmstore.text.marks import with_sorted_marks

# By what replaces them.
PUNCTUATION = {
    '"': "„”“«»」「《》", "'": "´’", ",": "，、", ".": "。", ". ": "．", "...": "…", ":": "∶：",
    ";": "；", "?": "？", "!": "！", "(": "（", ")": "）", "[": "【", "]": "】", "<": "\u3008",
    ">": "\u3009", "-": "–━►", " - ": "—", "~": "～", "%": "％",
}  # fmt: skip


class _Replacements(dict[int, str | None]):
    """A `str.translate` table for all the steps that take one character at a time."""

    def __missing__(self, code: int) -> str | None:
        category = unicodedata.category(chr(code))
        self[code] = None if category in ("Mn", "Cc") else "0" if category == "Nd" else chr(code)
        return self[code]


_TABLE = _Replacements({ord(old): new for new, olds in PUNCTUATION.items() for old in olds})
_ASCII_BYTES = bytes(
    ord("0") if chr(code).isdigit() and code < 128 else code for code in range(256)
)
_ASCII_CONTROLS = bytes([*range(32), 127])


def normalize(text: str) -> str:
    text = text.strip().lower()
    if text.isascii():
        return text.encode().translate(_ASCII_BYTES, _ASCII_CONTROLS).decode()
    return unicodedata.normalize("NFD", with_sorted_marks(text)).translate(_TABLE)
