"""Render the SQL of `schema/` and `migrations/`, and install it in a store."""

import functools
import re
from importlib import resources
from typing import Any

import jinja2

from lmstore.methods import METHODS, TOP_PREFIX, Method
from lmstore.storage.catalog import Catalog, write_meta
from lmstore.storage.quoting import quote_name, quote_text
from lmstore.storage.snapshot import Database
from lmstore.symbols import BOS_ID, EOS_ID, UNK_ID
from lmstore.text.tokenizers import BLANK, SPACE_TOKEN

# In the order in which they depend on each other.
_VIEWS_AND_MACROS = (
    "private/tables",
    "private/estimates",
    "private/tokens",
    "private/walk",
    "private/factors",
    "private/distribution",
    "views/models",
    "views/sources",
    "views/ngrams",
    "views/relative_frequencies",
    "views/estimates",
    "views/probabilities",
    "views/all_orders",
    "views/count_of_counts",
    "views/collocations",
    "macros/lm_tokenize",
    "macros/lm_prob",
    "macros/lm_score",
    "macros/lm_score_table",
    "macros/lm_next",
)

_CREATED = re.compile(r"^CREATE (VIEW|MACRO) (\w+)", re.MULTILINE)


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lmstore.schema", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=quote_text, name=quote_name)
    environment.globals.update(
        each=each,
        top_parameters=_top_parameters,
        METHODS=METHODS,
        TOP_PREFIX=TOP_PREFIX,
        BLANK=BLANK,
        SPACE_TOKEN=SPACE_TOKEN,
        UNK_ID=UNK_ID,
        BOS_ID=BOS_ID,
        EOS_ID=EOS_ID,
    )
    return environment


def each(pattern: str, last: int, separator: str = ", ", first: int = 1) -> str:
    """`each("w{i}", 3)` is `w1, w2, w3`. The pattern may also use `{previous}` and `{next}`."""
    return separator.join(
        pattern.format(i=i, previous=i - 1, next=i + 1) for i in range(first, last + 1)
    )


def _top_parameters(methods: list[Method]) -> dict[str, str]:
    return {name: TOP_PREFIX + name for method in methods for name in method.parameters}


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.sql").render(**values)


def render_for(catalog: Catalog, template: str, **values: Any) -> str:
    about = {"p": catalog.prefix, "order": catalog.order, "tokenizer": catalog.tokenizer}
    return render(template, catalog=catalog, **about, **values)


def migrate(database: Database, version: int) -> None:
    """Run the steps that follow format `version`. Format 0 is an empty file."""
    for step in sorted(resources.files("lmstore.migrations").iterdir(), key=lambda s: s.name):
        if step.name.endswith(".sql") and (number := int(step.name[:4])) > version:
            database.rows(step.read_text("utf-8"))
            write_meta(database.cursor, format_version=number)


def install_methods(database: Database, prefix: str) -> None:
    for method in METHODS.values():
        _install(
            database, render(f"methods/{method.name}", p=prefix, m=method.macro_prefix(prefix))
        )


def install_views_and_macros(database: Database, catalog: Catalog) -> None:
    methods = [m for m in METHODS.values() if any(e.smoothing is m for e in catalog.models)]
    for template in _VIEWS_AND_MACROS:
        _install(database, render_for(catalog, template, methods=methods))


def _install(database: Database, script: str) -> None:
    database.rows(script)
    created = _CREATED.findall(script)
    if created:
        kinds, names = zip(*created, strict=True)
        database.rows("INSERT INTO _lm_objects SELECT unnest(?), unnest(?)", [kinds, names])


def drop_views_and_macros(database: Database, listed: list[tuple[str, str]]) -> None:
    for kind, name in listed:
        database.rows(f"DROP {'VIEW' if kind == 'VIEW' else 'MACRO'} IF EXISTS {quote_name(name)}")
