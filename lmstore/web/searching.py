"""The routes that answer from the kept text. Even its counts would let a caller read it."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Response

from lmstore.errors import UsageError
from lmstore.io.tables import as_strings
from lmstore.model import Model
from lmstore.store import Store
from lmstore.web import shapes
from lmstore.web.shapes import Listed, Text, json_response

Span = Annotated[int, Query(ge=0, le=shapes.MAX_CONTEXT, description="Tokens on each side.")]
Columns = Annotated[
    list[str] | None,
    Query(max_length=20, description="COLUMN=VALUE: only documents with that value. Not SQL."),
]


def _values(pairs: list[str] | None) -> dict[str, str]:
    values = {
        name.strip(): value for name, sign, value in (p.partition("=") for p in pairs or []) if sign
    }
    if len(values) < len(pairs or []):
        raise UsageError("Write each `where` as COLUMN=VALUE, and name a column only once.")
    return values


def admission(current: Callable[[str | None], Model], show_text: bool) -> Callable[[], None]:
    def admit() -> None:
        if not show_text:
            raise HTTPException(
                403, "The kept text is not served. Start the server with --show-text."
            )
        current(None)

    return admit


def add_text_routes(
    app: FastAPI, store: Store, current: Callable[[str | None], Model], show_text: bool
) -> None:
    admit = admission(current, show_text)
    router = APIRouter(dependencies=[Depends(admit)], responses={403: {"model": shapes.Problem}})

    @router.get("/api/count", response_model=shapes.Count)
    def count(phrase: Text) -> Response:
        """How often a phrase of any length occurs. `*` is any one token."""
        return json_response({"count": store.count(phrase)})

    @router.get("/api/search", response_model=list[dict[str, Any]])
    def search(
        pattern: Text,
        limit: Listed = 20,
        context: Span = 6,
        where: Columns = None,
        by: Text = "",
        top: bool = False,
        ignore_punctuation: bool = False,
    ) -> Response:
        """Concordance lines or, with `top`, the distinct matches or, with `by`, their frequency."""
        rows = store.search_rows(
            pattern,
            limit=limit,
            context=context,
            where=_values(where),
            by=by or None,
            top=top,
            ignore_punctuation=ignore_punctuation,
        )
        if len(rows.rows) > shapes.MAX_LISTED:
            raise UsageError(
                f"The column {by!r} has more than {shapes.MAX_LISTED:,} values. Narrow it with `where`."
            )
        return json_response(rows)

    @router.get("/api/collocates", response_model=list[shapes.Collocate])
    def collocates(
        word: Text,
        window: Span = 5,
        where: Columns = None,
        limit: Listed = 20,
        ignore_punctuation: bool = False,
    ) -> Response:
        """The tokens near a word, by descending log likelihood."""
        options = {"window": window, "limit": limit, "ignore_punctuation": ignore_punctuation}
        return json_response(store.collocates_rows(word, where=_values(where), **options))

    @router.post("/api/overlap", response_model=list[shapes.Overlap])
    def overlap(request: shapes.OverlapRequest) -> Response:
        """What each text shares with the kept text."""
        tables = store.overlap_batches(as_strings(request.texts), n=request.n)
        return shapes.rows_response(tables)

    @router.get("/api/next/unbounded", response_model=list[shapes.Continuation])
    def next_unbounded(history: Text = "", prefix: Text = "", k: Listed = 10) -> Response:
        """What follows the longest end of the history that occurs, commonest first."""
        return json_response(store.model().next_rows(history, k, prefix=prefix, unbounded=True))

    app.include_router(router)
