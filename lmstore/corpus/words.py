"""What a word is where case and punctuation are ignored."""

from lmstore.text.tokenizers import Words

WORDS = Words(keep_case=False)


def is_word(token: str) -> bool:
    return token[0].isalnum()
