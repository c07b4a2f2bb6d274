import pytest
from support import EXAMPLE

import lmstore

EXTRA = [
    "We don't know, he said.",
    "Our service is open.",
    "See the bird in the wind.",
    "Please fill in the form.",
    "Мы любим читать книги.",
    "Un café noir.",
]


@pytest.fixture(scope="module", params=["words", "cased", "whitespace"])
def store(request, tmp_path_factory):
    lines = (EXAMPLE.read_text().splitlines() + EXTRA) * 50
    if request.param == "whitespace":
        lines = [line.lower().replace(".", " .").replace(",", " ,") for line in lines]
    options = {"keep_case": True} if request.param == "cased" else {"tokenizer": request.param}
    return lmstore.ingest(lines, tmp_path_factory.mktemp("spell") / "lm.duckdb", order=3, **options)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("I like to write this wird.", "I like to write this word."),
        (
            "Our  servce is open 24/7, see https://example.org/hlep!",
            "Our  service is open 24/7, see https://example.org/hlep!",
        ),
        ("I had a letter form my brother.", "I had a letter from my brother."),
        ("we do n't know , he said", "we do n't know , he said"),
        (
            "Teh libary has more BOOOKS\r\n\tthan I can raed",
            "The library has more BOOKS\r\n\tthan I can read",
        ),
        ("I walk along theriver in the mor ning.", "I walk along the river in the morning."),
        ("We do’nt know, he said.", "We don’t know, he said."),
        ("Мы любим четать книги.", "Мы любим читать книги."),
        ("Un cafe noir.", "Un café noir."),
        ("Ask Xiomara, bro@teh.org or my_wird.py", "Ask Xiomara, bro@teh.org or my_wird.py"),
        ("", ""),
    ],
)
def test_corrections(store, typed, meant):
    assert store.model(lookup="index").spell(typed) == meant


def test_lines_and_changes(store, cli, tmp_path):
    (tmp_path / "a.txt").write_text("fine\n\n😀 write this wird\n", "utf-8")
    arguments = ("spell", tmp_path / "a.txt", "--db", store.path, "--lookup", "sql")
    assert cli(*arguments).out.split("\n")[1:] == ["", "😀 write this word", ""]
    rows = [
        row
        for row in cli(*arguments, "--format", "jsonl", "--alternatives", 3).rows
        if row["row"] == 2
    ]
    assert [(r["start"], r["end"], r["original"], r["rank"]) for r in rows] == [
        (13, 17, "wird", n) for n in (1, 2, 3)
    ]
    assert rows[0]["correction"] == "word"
    assert 1 >= sum(row["prob"] for row in rows) > rows[0]["prob"] > rows[1]["prob"]
    assert store.model().spell([None, "my brothr"]) == [None, "my brother"]


def test_a_learned_error_model_is_kept(make, cli, tmp_path):
    store = make(["the bat", "the mat"] * 9, tokenizer="words")
    assert store.model().spell("the vat") == "the bat"  # the keys are neighbours
    (tmp_path / "pairs.csv").write_text("Noisy;Clean\n" + "a vouse;a mouse\nvoon;moon\n" * 30)
    assert (
        "Learned from 60" in cli("spell", "--tune", tmp_path / "pairs.csv", "--db", store.path).err
    )
    grown = lmstore.ingest(["the end"], store.path, append=True)
    assert grown.model().spell("the vat") == "the mat"


def test_compare_by_spelling(store):
    pairs = [("write this wird", "write this word"), ("my brother qqqq", "my brother came")]
    [row] = store.compare(pairs, task="spell").to_dict("records")
    assert row == {"model": "default", "error_rate": 1 / 6, "fixed": 1 / 2, "broken": 0}


def test_characters_cannot_spell(make):
    with pytest.raises(lmstore.ModelError, match="--tokenizer words"):
        make(["abc"], tokenizer="chars").model().spell("abd")
