"""Spelling: harm to clean text, typos mended, learners' errors, and speed."""

import time
from pathlib import Path

import numpy as np
from harness import Bench, lines, race, row, seconds, table, versus, write
from typos import with_typos

import lmstore
from lmstore.tasks.spelling.pairs import read_pairs

WORD_LISTS = [Path("/usr/share/dict", f"{name}-english") for name in ("american", "british")]
HUNSPELL = [Path("/usr/share/hunspell/en_US.dic")]
DICTIONARIES = {"None": [], "Word lists": WORD_LISTS, "Hunspell": HUNSPELL}
LANGUAGES = {"de": "German", "hi": "Hindi"}


def english(bench: Bench) -> lmstore.Store:
    return bench.store("spelling", *bench.raw_texts(), "--prose", "--index")


def small_store(bench: Bench, name: str, texts: list[str]) -> lmstore.Store:
    return bench.store(name, write(bench.work / f"{name}.txt", texts), "--order", 3, "--index")


def learners(bench: Bench) -> list[tuple[str, str]]:
    pairs = read_pairs(bench.data / "spelling" / "jfleg.tsv", "utf-8")
    return [(noisy.lower(), clean.lower()) for noisy, clean in pairs]


def parts_of(items: list) -> dict[str, list]:
    half = len(items) // 2
    return {"First half": items[:half], "Second half": items[half:], "All": items}


def mended(
    lm: lmstore.Model,
    texts: list[str],
    capitals: bool,
    dictionary: list[Path],
    only: set[str] | None = None,
) -> str:
    """Over five copies, so that each sentence gets one typo. `only` names the words that count."""
    hits = []
    for seed in range(5):
        noisy, meant = with_typos(texts, seed, capitals)
        changes = lm.spell_changes(noisy, dictionary=dictionary)
        made = {(change.row, change.start): change.correction for change in changes.itertuples()}
        hits += [made.get(at) == w for at, w in meant.items() if not only or w.lower() in only]
    return f"{np.mean(hits):.1%}"


def clean_text(bench: Bench) -> None:
    lm = english(bench).model(lookup="index")
    headings = "Dictionary", "Part", "Changes", "Typos mended", "With capitalized words"
    table("Edited English", *headings)
    for name, files in DICTIONARIES.items():
        for part, texts in parts_of(lines(bench.data / "clean" / "en.txt")).items():
            changes = len(lm.spell_changes(texts, dictionary=files))
            row(name, part, changes, *(mended(lm, texts, c, files) for c in (False, True)))


def other_languages(bench: Bench) -> None:
    table("German and Hindi", "Text", "Corpus", "Changes", "Typos mended, of words in the corpus")
    for code, name in LANGUAGES.items():
        first, second, texts = parts_of(lines(bench.data / "languages" / f"{code}.txt")).values()
        for corpus, store in (
            ("Both halves", small_store(bench, f"{code}-all", texts)),
            ("The first half", small_store(bench, f"{code}-half", first)),
            ("English", english(bench)),
        ):
            lm = store.model(lookup="index")
            known = set(store.sql("FROM vocabulary").word)
            typos = "" if corpus == "English" else mended(lm, second, True, [], known)
            row(f"{name}, second half", corpus, len(lm.spell_changes(second)), typos)


def learners_text(bench: Bench) -> None:
    table("`jfleg.tsv`, lower-cased", "Part", "Errors fixed", "Right tokens broken")
    for name, part in parts_of(learners(bench)).items():
        found = english(bench).compare(part, task="spell").iloc[0]
        row(name, f"{found.fixed:.1%}", f"{found.broken:.3%}")


def first_pass(bench: Bench, texts: list[str]) -> float:
    """With the model loaded, but no word's candidates known."""
    lm = english(bench).model(lookup="index")
    lm.spell("loadd")
    started = time.perf_counter()
    lm.spell(texts)
    return time.perf_counter() - started


def speed(bench: Bench) -> None:
    from peers import jamspell_for

    noisy = [text for text, _ in learners(bench)]
    peer = jamspell_for(bench, "jamspell-books", bench.raw_texts())
    versus("Spelling speed")
    race(
        "All of `jfleg.tsv`, against JamSpell",
        float(np.median([first_pass(bench, noisy) for _ in range(3)])),
        seconds(lambda: list(map(peer.FixFragment, noisy))),
    )


def measure(bench: Bench) -> None:
    for part in (clean_text, other_languages, learners_text, speed):
        part(bench)
