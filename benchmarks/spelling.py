"""Spelling: harm to clean text, typos mended, learners' errors, and speed."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Bench, command, lines, medians, race, row, run, seconds, table, versus, write
from typos import with_typos

import lmstore
from lmstore.tasks.spelling.pairs import read_pairs

WORD_LISTS = [Path("/usr/share/dict", f"{name}-english") for name in ("american", "british")]
HUNSPELL = [Path("/usr/share/hunspell/en_US.dic")]
DICTIONARIES = {"None": [], "Word lists": WORD_LISTS, "Hunspell": HUNSPELL}
LANGUAGES = {"de": "German", "hi": "Hindi"}
# Of a text, with typos in every fifth sentence. So each sentence gets four in all.
COPIES = 20
JAMSPELL = """import sys, jamspell
corrector = jamspell.TSpellCorrector()
corrector.LoadLangModel(sys.argv[1])
for line in sys.stdin:
    print(corrector.FixFragment(line))"""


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
) -> tuple[str, str]:
    """The share of typos mended, and the other changes in a copy. `only` names the words that count."""
    hits, others = [], 0
    for seed in range(COPIES):
        noisy, meant = with_typos(texts, seed, capitals)
        changes = lm.spell_changes(noisy, dictionary=dictionary)
        made = {(change.row, change.start): change.correction for change in changes.itertuples()}
        hits += [made.get(at) == w for at, w in meant.items() if not only or w.lower() in only]
        others += len(made.keys() - meant.keys())
    return f"{np.mean(hits):.1%}", f"{others / COPIES:.1f}"


def clean_text(bench: Bench) -> None:
    lm = english(bench).model(lookup="index")
    headings = "Changes", "Typos mended", "Other changes beside them", "With capitalized words"
    table("Edited English", "Dictionary", "Part", *headings)
    for name, files in DICTIONARIES.items():
        for part, texts in parts_of(lines(bench.data / "clean" / "en.txt")).items():
            changes = len(lm.spell_changes(texts, dictionary=files))
            typos = mended(lm, texts, False, files)
            row(name, part, changes, *typos, mended(lm, texts, True, files)[0])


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
            typos = "" if corpus == "English" else mended(lm, second, True, [], known)[0]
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
        "All of `jfleg.tsv` from Python, against JamSpell",
        float(np.median([first_pass(bench, noisy) for _ in range(5)])),
        seconds(lambda: list(map(peer.FixFragment, noisy))),
    )
    calls = lines(bench.data / "ctc" / "earnings-train.txt")
    for name, texts in (("`jfleg.tsv`", noisy), ("`earnings-train.txt`", calls)):
        path = write(bench.work / "to-spell.txt", texts)
        ours, theirs = medians(
            partial(command, "spell", path, "--db", bench.work / "spelling.duckdb"),
            partial(
                run, sys.executable, "-c", JAMSPELL, bench.work / "jamspell-books.bin", stdin=path
            ),
        )
        race(f"{name} by the command, against a JamSpell process", ours.seconds, theirs.seconds)


def measure(bench: Bench) -> None:
    for part in (clean_text, other_languages, learners_text, speed):
        part(bench)
