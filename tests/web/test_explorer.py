"""The explorer, in a real browser. One server has every store, each under its own path."""

import re
import shutil
import socket
import threading
from urllib.parse import urlencode

import pytest
from support import EXAMPLE

import lmstore

sync_api = pytest.importorskip("playwright.sync_api", reason="needs the extra dev")
uvicorn = pytest.importorskip("uvicorn", reason="needs the extra serve")
expect = sync_api.expect
expect.set_options(timeout=15_000)

TAGS = ["<script>window.ran=1</script>", "<img/src=x/onerror=window.ran=1>", "<b>bold</b>"]
LINES = ['Mr. Darcy said, "Hello."', "She went to London today.", "美國總統", "שלום עולם"]
ARPA = "\\data\\\nngram 1=3\n\n\\1-grams:\n-99\t<s>\n-0.5\t</s>\n-0.2\thello\n\n\\end\\\n"
PHONE = {"width": 375, "height": 667}


class Server:
    def __init__(self, app):
        self.app, self.port = app, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.running = uvicorn.Server(uvicorn.Config(self.app, log_level="warning"))
        self.thread = threading.Thread(target=self.running.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self.running.should_exit = True
        self.thread.join()


@pytest.fixture(scope="module")
def stores(tmp_path_factory, cats):
    folder = tmp_path_factory.mktemp("explorer")
    rows = [f"{line},{1901 + i % 2}" for i, line in enumerate(["one likes to sing"] * 3)]
    (folder / "more.csv").write_text("\n".join(["text,year", *rows]))
    (folder / "lines.txt").write_text("\n".join(LINES * 3), encoding="utf-8")
    (folder / "tags.csv").write_text(f"text,{TAGS[2]}\n" + f"{' '.join(TAGS * 2)},{TAGS[1]}\n" * 3)
    (folder / "model.arpa").write_text(ARPA)
    texts, kept = [EXAMPLE, folder / "lines.txt", folder / "more.csv"], {"keep_text": True}
    made = {
        "words": lmstore.ingest(texts, folder / "words.duckdb", order=3, **kept),
        "tags": lmstore.ingest(
            folder / "tags.csv", folder / "tags.duckdb", order=2, tokenizer="whitespace", **kept
        ),
        "arpa": lmstore.import_file(folder / "model.arpa", folder / "arpa.duckdb"),
        "cats": lmstore.open(shutil.copy(cats.path, folder / "cats.duckdb")),
        "changing": lmstore.open(shutil.copy(cats.path, folder / "changing.duckdb")),
    }
    made["tags"].fit(TAGS[1])
    made["cats"].fit("stupid", "stupid-backoff")
    return made


@pytest.fixture(scope="module")
def server(stores):
    from fastapi import FastAPI

    from lmstore.web import create_app

    app = FastAPI()
    for name, store in stores.items():
        app.mount(f"/{name}", create_app(store.path, show_text=True))
    app.mount("/private", create_app(stores["words"].path))
    (server := Server(app)).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_context()


@pytest.fixture
def visit(browser, server):
    """Open a store's explorer. It must raise no error and ask no other host."""
    page, errors, requests = browser.new_page(), [], []
    home = f"http://127.0.0.1:{server.port}/"
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))

    def visit(store="words", **choices):
        page.goto(f"{home}{store}/#{urlencode(choices)}")
        expect(page.locator("#facts")).to_contain_text("tokenizer")
        return settled(page)

    yield visit
    page.close()
    assert not errors
    assert all(url.startswith(home) for url in requests)


def settled(page):
    expect(page.locator(".stale")).to_have_count(0)
    return page


def button(page, panel, word):
    return page.locator(f"#{panel} button", has=page.get_by_text(word, exact=True)).first


def choose(page, panel, word):
    button(settled(page), panel, word).click()


def test_slow_answers_show_and_their_suggestions_cannot_undo_typing(visit):
    page, held = visit(), []
    page.route("**/page/next", lambda route: held.append(route))  # noqa: PLW0108 (it takes no built-in)
    page.keyboard.type("I like to wr")
    expect(page.locator("#next")).to_have_attribute("aria-busy", "true")
    expect(page.locator("#next h2")).to_have_css("opacity", "0.4")
    page.locator("#next button").first.click(force=True)
    expect(page.locator("#text")).to_have_value("I like to wr")
    assert len(held) == 1
    with page.expect_request("**/page/next") as following:
        held[0].continue_()
    assert following.value.post_data_json["text"] == "I like to wr"
    page.unroute("**/page/next")
    choose(page, "next", "write")
    expect(page.locator("#text")).to_have_value("I like to write ")


def test_a_fix_changes_only_its_span_and_can_be_undone(visit):
    typed = '😀  Mr. Darcy siad, "Hello."'
    page = visit(text=typed)
    choose(page, "spelling", "said")
    expect(page.locator("#text")).to_have_value('😀  Mr. Darcy said, "Hello."')
    assert page.locator("#text").evaluate("box => box.selectionEnd") == 18
    page.keyboard.press("Control+z")
    expect(page.locator("#text")).to_have_value(typed)

    page.fill("#text", 'Mr. Bennet said,  "Hello."')
    choose(page, "reading", "bennet")
    choose(page, "alternatives", "darcy")
    expect(page.locator("#text")).to_have_value('Mr. Darcy said,  "Hello."')
    page.keyboard.press("Control+z")
    expect(page.locator("#text")).to_have_value('Mr. Bennet said,  "Hello."')


def test_suggestions_are_written_as_a_person_would_at_the_caret(visit):
    page = visit()
    for typed, word, expected in (
        ("Darcy said ", ",", "Darcy said, "),
        ("to Lond", "london", "to London "),
        ("美國", "總", "美國總"),
    ):
        page.fill("#text", typed)
        choose(page, "next", word)
        expect(page.locator("#text")).to_have_value(expected)
    page.fill("#text", "She went to today.")
    for _ in "today.":
        page.keyboard.press("ArrowLeft")
    expect(page.locator("#next h2")).to_have_text("Next word")
    choose(page, "next", "london")
    expect(page.locator("#text")).to_have_value("She went to london today.")


def test_a_long_text_is_scored_by_sentences_up_to_a_stated_limit(visit, stores):
    sentences = ["I like to write letters to my brother."] * 10
    page = visit(text="\n\n".join([" ".join(sentences)] * 3))
    perplexity = stores["words"].model().perplexity(sentences).perplexity
    summary = f"30 sentences, 300 tokens. Perplexity {perplexity:#.4g}."
    expect(page.locator(".summary")).to_have_text(summary)
    page.fill("#text", "word " * 4001)
    expect(page.locator("#notice")).to_contain_text("20,005 characters")
    expect(page.locator("#text")).to_have_value("word " * 4001)
    expect(page.locator(".tokens")).to_have_count(0)


def test_the_address_brings_back_text_model_and_selection(visit):
    page = visit("cats")
    page.fill("#text", "the cat & a #dog")
    choose(page, "reading", "cat")
    page.select_option("#model", "laplace")
    page.reload()
    expect(page.locator("#text")).to_have_value("the cat & a #dog")
    expect(page.locator("#derivation h3")).to_have_text("laplace (laplace)")
    page.go_back()
    expect(page.locator("#model")).to_have_value("default")
    expect(page.locator("[aria-pressed=true] bdi")).to_have_text("cat")


def test_a_rewritten_store_replaces_every_panel(visit, stores):
    page = visit("changing", text="the fox", model="mle")
    expect(page.locator(".tokens .oov")).to_have_text("fox")
    lmstore.ingest(["the fox"] * 9, stores["changing"].path, append=True)
    page.fill("#prefix", "the ")
    expect(page.locator("#ngrams bdi").first).to_have_text("the fox")
    assert page.locator(".tokens .oov").count() == 0
    stores["changing"].drop("mle")
    expect(page.locator("#model option")).to_have_count(2)
    expect(page.locator("#notice")).to_contain_text("no model “mle”")


def test_the_page_outlasts_a_stopped_or_failing_server(visit, server):
    page = visit("cats", text="the")
    server.stop()
    try:
        page.fill("#text", "the cat")
        expect(page.locator("#notice")).to_contain_text("The server does not answer")
        expect(page.locator("#notice")).to_be_in_viewport()
        expect(page.locator(".tokens")).to_have_css("opacity", "0.4")
    finally:
        server.start()
    expect(page.locator(".tokens bdi")).to_have_text(["the", "cat", "</s>"])
    expect(page.locator("#notice")).to_be_hidden()

    page.route("**/page/reading", lambda route: route.fulfill(status=500, body="Oops"))
    page.fill("#text", "a")
    expect(page.locator("#reading")).to_have_text("The server failed with status 500.")
    page.unroute("**/page/reading")
    expect(page.locator(".tokens bdi")).to_have_text(["a", "</s>"])


def test_an_arpa_store_says_what_it_lacks(visit):
    page = visit("arpa", text="hello Hello,")
    expect(page.locator("#ngrams")).to_contain_text("probabilities but no counts")
    expect(page.locator("#ngrams th")).to_have_text(["n-gram"])
    expect(page.locator(".summary")).to_contain_text("Perplexity 2.239 without the unknown words")
    expect(page.locator("#reading")).to_contain_text("Hello, is not in the vocabulary, but hello")


def test_each_method_speaks_in_its_own_terms_beside_another(visit):
    page = visit("cats", text="the dog", other="laplace")
    choose(page, "other-reading", "dog")
    expect(page.locator("#derivation")).to_contain_text("continuation counts")
    expect(page.locator("#other-derivation")).to_contain_text("(0 + 1) / (2 + 8)")
    left, right = (page.locator(".tokens").nth(i).bounding_box() for i in (0, 1))
    assert left["y"] == right["y"]
    page.select_option("#model", "mle")
    expect(page.locator("#reading .summary")).to_contain_text("gives dog probability 0")
    page.select_option("#model", "stupid")
    expect(page.locator("#derivation")).to_contain_text("S(dog | the)")
    expect(settled(page).locator("[aria-pressed=true] bdi")).to_have_text(["dog", "dog"])
    for panel in ("#reading", "#next", "#alternatives"):
        expect(page.locator(panel)).to_contain_text("score")
        expect(page.locator(panel)).not_to_contain_text(re.compile("%|bits"))


def test_a_prefix_gets_its_answer_or_the_reason(visit):
    page = visit(prefix="美國")
    expect(page.locator("#ngrams bdi")).to_have_text(["美 國 總"])
    page.fill("#prefix", "she went to london")
    expect(page.locator("#ngrams")).to_contain_text("4 tokens, and this model's n-grams have at")
    page.click("#ngrams button")
    expect(page.locator("#lines")).to_contain_text("3 places")


def test_on_a_phone_the_derivation_comes_into_view_whole(visit):
    page = visit(text="I like to write this word. " * 20)
    page.set_viewport_size(PHONE)
    choose(page, "reading", "write")
    # Three orders are taller than the window, so it shows their start, and nothing runs off its side.
    expect(settled(page).locator("#picked h2")).to_be_in_viewport(ratio=1)
    expect(page.locator("#derivation li").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_from_a_token_or_a_stretch_to_the_corpus(visit):
    page = visit(text="Zebras know she went to London, today!")
    expect(page.locator("#stretches a")).to_have_text(["she went to London, today"])
    page.click("#stretches a")
    expect(page.locator("#lines")).to_contain_text("3 places")
    page.go_back()
    choose(page, "reading", "london")
    page.click("#occurrences")
    expect(page.locator("#lines td:nth-child(3)")).to_have_text(["went to London"] * 3)

    page.fill("#pattern", "one likes to *")
    expect(page.locator("#fillers button")).to_have_text(["one likes to sing3"])
    page.select_option("#by", "year")
    choose(page, "chart", "1902")
    expect(page.locator("#lines")).to_contain_text("1 place.")
    page.fill("#pattern", "sing")
    expect(page.locator("#collocates")).to_contain_text("likes")


def test_text_that_is_not_served_stays_private(visit):
    page = visit("private", view="corpus", pattern="london")
    expect(page.locator("#no-corpus")).to_contain_text("Start the server with --show-text")
    home = page.url.partition("#")[0]
    assert page.request.post(home + "page/stretches", data={"text": "a"}).status == 403
    assert "year" not in page.request.get(home + "page/facts").text()


def test_markup_in_text_and_metadata_stays_text(visit):
    page = visit("tags", text=" ".join(TAGS * 2), pattern=f"{TAGS[0]} *", other=TAGS[1])
    choose(page, "reading", TAGS[1])
    for place in ("reading", "derivation", "alternatives", "ngrams", "model", "stretches"):
        expect(page.locator(f"#{place}")).to_contain_text(TAGS[1])
    page.click("#show-corpus")
    choose(page, "chart", TAGS[1])
    for place in ("lines", "fillers", "collocates", "where"):
        expect(page.locator(f"#{place}")).to_contain_text(TAGS[1])
    assert page.locator("body script, img, b").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_tour_by_keyboard(visit):
    page = visit()
    page.keyboard.type("I like to write this wird")
    heat = settled(page).locator(".tokens button")
    heat = heat.evaluate_all("all => all.map(b => +b.style.getPropertyValue('--heat'))")
    assert heat.index(max(heat)) == 5
    for key in ("Tab", "End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#derivation")).to_contain_text("wird is not in the vocabulary")
    for key in ("Tab", "Enter"):
        settled(page).keyboard.press(key)
    expect(page.locator("#text")).to_have_value("I like to write this word")


def test_right_to_left_text_and_an_input_method(visit, browser):
    page = visit(text="שלום עולם")
    first, second = (page.locator(".tokens button").nth(i).bounding_box()["x"] for i in (0, 1))
    assert first > second
    page.fill("#text", "")
    method = browser.new_cdp_session(page)
    for draft in ("mei", "meiguo"):
        caret = {"selectionStart": len(draft), "selectionEnd": len(draft)}
        method.send("Input.imeSetComposition", {"text": draft, **caret})
        expect(page.locator(".tokens bdi").first).to_have_text(draft)
    method.send("Input.insertText", {"text": "美國"})
    expect(page.locator(".tokens bdi")).to_have_text(["美", "國", "</s>"])
    expect(page.locator("#text")).to_have_value("美國")


def test_axe_finds_no_fault_in_either_view_or_theme(visit):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright", reason="needs the extra dev")
    text = "I like to write this wird"
    page = visit(text=text, pick="0.3.write", other="default", pattern="likes to *")
    for view in ("text", "corpus"):
        page.click(f"#show-{view}")
        for theme, colour in (("light", "rgb(245, 245, 242)"), ("dark", "rgb(20, 22, 26)")):
            page.emulate_media(color_scheme=theme)
            expect(settled(page).locator("body")).to_have_css("background-color", colour)
            found = axe.Axe().run(page)
            assert not found.violations_count, found.generate_report()
