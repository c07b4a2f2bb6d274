"""The explorer, in a real browser."""

import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api", reason="needs the extra dev")
expect = sync_api.expect
expect.set_options(timeout=60_000)

TAGS = ["<script>window.ran=1</script>", "<img/src=x/onerror=window.ran=1>", "<b>bold</b>"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, serve):
    """Open a store's explorer. It must raise no error and ask no other host."""
    page, errors, requests, addresses = browser.new_page(), [], [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: requests.append(request.url))

    def visit(store):
        addresses.append(serve(store.path))
        page.goto(addresses[0])
        expect(page.locator("#next button").first).to_be_visible()
        return page

    yield visit
    expect(page.locator("#error")).to_be_hidden()
    page.close()
    assert not errors
    assert all(url.startswith(addresses[0]) for url in requests)


def test_a_tour_by_keyboard(visit, example):
    page = visit(example)
    page.keyboard.type("I like to wr")
    expect(page.locator("#next bdi").first).to_have_text("write")
    page.keyboard.type("ite this wird")
    expect(page.locator("#tokens bdi")).to_have_text(
        ["i", "like", "to", "write", "this", "wird", "</s>"]
    )
    heat = page.locator("#tokens button").evaluate_all(
        "all => all.map(b => +b.style.getPropertyValue('--heat'))"
    )
    assert heat.index(max(heat)) == 5
    for key in ("Tab", "End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#derivation bdi").first).to_have_text("like to write this wird")
    expect(page.locator("#alternatives bdi").first).to_have_text("word")
    expect(page.locator("#spelling button").first).to_have_text("word")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#text")).to_have_value("I like to write this word")


def test_models_and_ngrams(visit, cats):
    page = visit(cats)
    page.fill("#text", "the dog")
    page.select_option("#model", "mle")
    expect(page.locator("#tokens small").nth(1)).to_have_text("∞ bits")
    page.fill("#prefix", "cat ")
    expect(page.locator("#ngrams bdi")).to_have_text(["cat ran", "cat sat"])


def test_tags_in_a_corpus_stay_text(visit, make):
    store = make([" ".join(TAGS)] * 3)
    store.fit(TAGS[1])
    page = visit(store)
    page.fill("#text", " ".join(TAGS))
    expect(page.locator("#tokens bdi")).to_have_text([*TAGS, "</s>"])
    page.locator("#tokens button").nth(1).click()
    for place in ("#derivation", "#alternatives", "#ngrams", "#model"):
        expect(page.locator(place)).to_contain_text(TAGS[1])
    assert page.locator("body script, img, b").count() == 0
    assert page.evaluate("window.ran") is None


def test_right_to_left_and_dark(visit, make):
    page = visit(make(["שלום עולם"], tokenizer="words"))
    page.fill("#text", "שלום עולם")
    expect(page.locator("#tokens button")).to_have_count(3)
    first, second = (page.locator("#tokens button").nth(i).bounding_box()["x"] for i in (0, 1))
    assert first > second
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 245, 242)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
