"""Put seeded typos into clean text."""

import random

import regex

_WORD = regex.compile(r"(?<!\S)[\p{L}\p{M}]+(?=[,.;:?!।]?(?:\s|$))")


def words_of(text: str, shortest: int) -> list[regex.Match]:
    return [word for word in _WORD.finditer(text) if len(word[0]) >= shortest]


def mistyped(word: str, letters: str, rng: random.Random) -> str:
    """With one letter after the first dropped, added, replaced, or swapped with the next."""
    while True:
        i, letter = rng.randrange(1, len(word)), rng.choice(letters)
        head, tail = word[:i], word[i:]
        typed = head + rng.choice(
            [tail[1:], letter + tail, letter + tail[1:], tail[1:2] + tail[0] + tail[2:]]
        )
        if typed != word:
            return typed


def letters_of(texts: list[str]) -> str:
    return "".join(word[0] for text in texts for word in words_of(text, 1)).lower()


def with_typos(texts: list[str], seed: int, capitals: bool) -> tuple[list[str], dict]:
    """One typo in every fifth text, in a word of five letters or more. Also each one's word."""
    rng, letters = random.Random(seed), letters_of(texts)
    noisy, meant = list(texts), {}
    for row in range(seed % 5, len(texts), 5):
        text = texts[row]
        if words := [w for w in words_of(text, 5) if capitals or w[0] == w[0].lower()]:
            word = rng.choice(words)
            noisy[row] = text[: word.start()] + mistyped(word[0], letters, rng) + text[word.end() :]
            meant[row, word.start()] = word[0]
    return noisy, meant
