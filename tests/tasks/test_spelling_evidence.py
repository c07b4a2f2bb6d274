"""The speller's judgement, which needs a corpus of real text."""

import lzma

import pytest

import lmstore
from lmstore.tasks.spelling.morphology import Morphology


def sentences(path):
    return path.read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def lm(data, tmp_path_factory):
    text = lzma.decompress((data / "wikitext-2" / "train.txt.xz").read_bytes()).decode()
    path = tmp_path_factory.mktemp("wiki") / "lm.duckdb"
    return lmstore.ingest(text.replace(" <unk>", "").splitlines(), path, order=2).model(
        lookup="index"
    )


@pytest.fixture(scope="module")
def clean(data):
    return sentences(data / "clean" / "en.txt")[:250]


def test_clean_text_stays_but_for_a_slip(lm, clean):
    assert len(lm.spell_changes(clean)) <= 6
    assert lm.spell([*clean, "He went to teh station."])[-1] == "He went to the station."


@pytest.mark.parametrize(
    "text",
    [
        "I like the colour of it.",
        "I apologise for the delay.",
        "She texted me yesterday.",
        "We apply normalization to the data.",
        "It cost a billion dollars.",
        "They met Comey's friend González in a naïve mood.",
    ],
)
def test_right_words_stay_in_a_sentence_alone(lm, text):
    assert lm.spell(text) == text


def test_a_careful_writer_needs_stronger_evidence(lm, clean, tmp_path):
    careless = [text.replace(" the ", " teh ").replace(" and ", " adn ") for text in clean]
    doubtful = "He recieved a letter."

    def prob(texts):
        return lm.spell_changes(texts, min_prob=1e-6).query("original == 'recieved'").prob.item()

    assert prob([*clean, doubtful]) < prob(doubtful) < prob([*careless, doubtful])
    # A stream remembers its earlier batches, and each file starts afresh.
    assert prob(iter([*clean, *[""] * 5000, doubtful])) < prob(doubtful)
    for name, texts in (("a.txt", clean), ("b.txt", [doubtful])):
        (tmp_path / name).write_text("\n".join(texts), "utf-8")
    assert prob(tmp_path) == prob(doubtful)


def test_a_word_that_the_document_repeats_is_doubted_less(lm, clean):
    uses = [f"{start} goverment met." for start in ("The", "A new", "Our", "That")]
    copied, varied = (
        lm.spell_changes(clean + texts, min_prob=1e-6).query("original == 'goverment'").prob.iloc[0]
        for texts in (uses[:1] * 4, uses)
    )
    assert varied < copied


@pytest.mark.parametrize(
    ("code", "typed", "meant"),
    [("de", "Die Regeirung", "Die Regierung"), ("hi", "सरकरा ने कहा", "सरकार ने कहा")],
)
def test_other_languages(lm, data, make, code, typed, meant):
    texts = sentences(data / "languages" / f"{code}.txt")[:500]
    own = make(texts, tokenizer="words").model()
    assert own.spell([*texts, typed]) == [*texts, meant]
    assert len(lm.spell_changes(texts[:200])) <= 3


def test_rules_are_learned_from_the_vocabulary():
    verbs = ["walk", "talk", "jump", "lock"]
    forms = Morphology([*verbs, "text", *(f"{v}ed" for v in verbs), *(f"re{v}" for v in verbs)])
    assert forms.inflection("texted") > forms.inflection("textde") == 0
    assert forms.prefixation("retext") > forms.prefixation("ertext") == 0
    assert forms.composition("textlock") > forms.composition("textlcok") == 0
    assert forms.alternation("texted", "text") > forms.alternation("texted", "texte") == 0
