"""The routes under /api. Each calls one method of the public API."""

import logging
import threading
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.concurrency import run_in_threadpool

from lmstore.analysis.info import Info
from lmstore.errors import StoreError, UsageError
from lmstore.io.tables import as_strings
from lmstore.model import Model
from lmstore.results import power_of_ten
from lmstore.settings import MAX_ORDER
from lmstore.store import Store
from lmstore.tasks.spelling.streams import with_changes
from lmstore.web import shapes
from lmstore.web.page_routes import add_page_routes
from lmstore.web.searching import add_text_routes
from lmstore.web.shapes import Listed, ModelName, Text, json_response

log = logging.getLogger("lmstore")


def add_routes(app: FastAPI, store: Store, show_text: bool) -> None:
    refreshing = threading.Lock()

    def current(name: str | None = None) -> Model:
        if store.is_outdated:
            with refreshing:
                try:
                    store.refresh()
                except StoreError as error:
                    log.warning("Still serving the store as it was. %s", error)
        return store.model(name)

    @app.get("/api/prob", response_model=shapes.Probability)
    async def prob(word: Text, history: Text = "", model: ModelName = None) -> Response:
        """The probability of a word after a history. No sentence markers are added."""
        # The index answers in microseconds, less than it takes to hand over to a thread.
        if not store.is_outdated and (lm := store.model(model)).answers_at_once(word, history):
            log10_prob = lm.log10_prob(word, history)
        else:
            log10_prob = await run_in_threadpool(lambda: current(model).log10_prob(word, history))
        return json_response({"prob": power_of_ten(log10_prob), "log10_prob": log10_prob})

    # Texts go in as Arrow arrays, which are never taken for the names of files.
    @app.post("/api/score", response_model=list[shapes.TextScore] | list[shapes.TokenScore])  # type: ignore[valid-type]
    def score(request: shapes.ScoreRequest) -> Response:
        """Score each text as a sentence."""
        texts = as_strings(request.texts)
        tables = current(request.model).score_batches(
            texts, tokens=request.tokens, adapt=request.adapt
        )
        return shapes.rows_response(tables)

    @app.post("/api/perplexity", response_model=shapes.PooledPerplexity)
    def perplexity(request: shapes.TextsRequest) -> Response:
        """The perplexity of all the texts together."""
        lm = current(request.model)
        return json_response(lm.perplexity(as_strings(request.texts), adapt=request.adapt))

    @app.get("/api/next", response_model=list[shapes.Word])
    def next_words(
        history: Text = "", prefix: Text = "", k: Listed = 10, model: ModelName = None
    ) -> Response:
        """The likeliest next words, best first."""
        return json_response(current(model).next_rows(history, k, prefix=prefix))

    @app.get("/api/fill", response_model=list[shapes.Word])
    def fill(
        text: Text,
        choices: Annotated[list[str] | None, Query(max_length=100)] = None,
        k: Listed = 10,
        model: ModelName = None,
    ) -> Response:
        """The likeliest words for the gap `___` in a sentence, best first."""
        return json_response(current(model).fill_rows(text, choices, k=k))

    @app.post("/api/spell", response_model=shapes.Spelling)
    def spell(request: shapes.SpellRequest) -> Response:
        """The corrected text, and each change with its alternatives."""
        lm, texts = current(request.model), as_strings([request.text])
        [rows] = lm.spell_change_batches(texts, alternatives=request.alternatives)
        return json_response({"text": with_changes(request.text, rows), "changes": rows.to_dicts()})

    @app.get("/api/explain")
    def explain(
        word: Text,
        history: Annotated[str | None, Query(max_length=shapes.MAX_QUERY_CHARACTERS)] = None,
        model: ModelName = None,
    ) -> Any:
        """The derivation of a word's probability after a history or, with no history, a sentence's."""
        lm = current(model)
        if (tokens := len(lm.tokenize(word))) > (most := shapes.MAX_EXPLAINED_STEPS // lm.order):
            raise UsageError(
                f"That is {tokens} tokens, and a request can explain {most}. Send it in parts."
            )
        return json_response(lm.explain(word, history))

    @app.get("/api/ngrams", response_model=list[shapes.Ngram])
    def ngrams(
        prefix: Text = "",
        n: Annotated[int | None, Query(ge=1, le=MAX_ORDER)] = None,
        k: Listed = 20,
        model: ModelName = None,
    ) -> Response:
        """The commonest n-grams that start with a prefix."""
        return json_response(current(model).ngrams(prefix, n, k))

    @app.get("/api/info", response_model=Info)
    def info() -> Response:
        """What is in the store."""
        current()
        return json_response(store.info())

    add_text_routes(app, store, current, show_text)
    add_page_routes(app, store, current, show_text)
