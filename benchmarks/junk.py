"""A seeded mix of prose and junk. The halves `dev` and `test` share no passage and no seed."""

import base64
import random
import re
import string
import sysconfig
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from harness import Bench, lines

PROSE = ("books", "wikipedia")
GIBBERISH = ("blob", "random letters", "shuffled words")
_PROSE_DOCUMENTS, _JUNK_DOCUMENTS = 1000, 200  # of each kind


def wikipedia(bench: Bench, part: str) -> list[str]:
    """WikiText's paragraphs with ordinary spacing, and without the words that it masks."""
    texts = (text.replace(" <unk>", "").strip() for text in lines(bench.wikitext(part)))
    joined = (re.sub(r" @(.)@ ", r"\1", text) for text in texts if len(text) > 100)
    return [re.sub(r" (?=[.,;:)%]|'s)|(?<=\() ", "", text) for text in joined]


def make_mix(bench: Bench, half: str) -> pd.DataFrame:
    """The columns are `kind` and `text`. Half of the rows are prose."""
    rng, place = random.Random(half), ("dev", "test").index(half)
    books, wiki = lines(bench.books(f"{half}.txt")), wikipedia(bench, half)
    short = [text for text in books if 8 < len(text) < 60]
    languages = [lines(path)[place::2] for path in sorted((bench.data / "languages").glob("*.txt"))]
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[place::2]
    code = [line for path in modules for line in lines(path)]

    def passage(texts: list[str]) -> str:
        start, size, taken = rng.randrange(len(texts) - 50), rng.randint(200, 2500), []
        while size > 0 and start + len(taken) < len(texts):
            taken.append(texts[start + len(taken)])
            size -= len(taken[-1])
        return "\n".join(taken)

    def phrase() -> str:
        words = rng.choice(short).split()
        return " ".join(words[rng.randrange(len(words)) :][: rng.randint(1, 5)])

    def several(make: Callable[[int], str], between: str = "\n") -> str:
        return between.join(map(make, range(1, rng.randint(5, 60))))

    def repeated_lines() -> str:
        some = rng.sample(short, rng.randint(1, 3))
        return several(lambda _: "\n".join(rng.sample(some, len(some))))

    def repeated_phrase() -> str:
        return " ".join([phrase()] * rng.randint(6, 100))

    def rules() -> str:
        marks = rng.sample(["-", "=", "*", "* ", ".", ". ", "_", "#", "~", "- ", "!", "+-"], 2)
        return several(lambda _: rng.choice(marks) * rng.randint(3, 70))

    def numbered_list() -> str:
        form = rng.choice(["{}.", "Chapter {}", "Page {}", "{}. " + phrase(), phrase() + " ({})"])
        first = rng.choice([0, 0, 100, 1900])
        return several(lambda n: form.replace("{}", str(first + n)), rng.choice("\n "))

    def blob() -> str:
        data = rng.randbytes(rng.randint(100, 2000))
        return rng.choice([data.hex(), base64.b64encode(data).decode()])

    def letters(_: int) -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 12)))

    def shuffled() -> str:
        words = passage(rng.choice([books, wiki])).split()
        return " ".join(rng.sample(words, len(words)))

    makers = {
        "books": lambda: passage(books),
        "wikipedia": lambda: passage(wiki),
        "repeated lines": repeated_lines,
        "repeated phrase": repeated_phrase,
        "rules": rules,
        "numbered list": numbered_list,
        "blob": blob,
        "blob in a sentence": lambda: f"{rng.choice(short)} {blob()} {rng.choice(short)}",
        "random letters": lambda: several(letters, " "),
        "shuffled words": shuffled,
        "code": lambda: passage(code),
        "other language": lambda: passage(rng.choice(languages)),
    }
    rows = [
        (kind, make())
        for kind, make in makers.items()
        for _ in range(_PROSE_DOCUMENTS if kind in PROSE else _JUNK_DOCUMENTS)
    ]
    return pd.DataFrame(rng.sample(rows, len(rows)), columns=["kind", "text"])
