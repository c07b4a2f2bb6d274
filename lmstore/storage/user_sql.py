"""Run the user's own SQL, which may read anything but change nothing."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import StatementType

from lmstore.errors import QueryError
from lmstore.storage.catalog import PUBLIC_TABLES
from lmstore.storage.snapshot import Parameters, Snapshot

if TYPE_CHECKING:
    import sqlalchemy

# The store is attached read-only, but COPY, EXPORT or a second ATTACH could still reach its file.
_HARMLESS = (StatementType.SELECT, StatementType.TRANSACTION)
_ALLOWED_FORMS = {
    StatementType.MULTI: r".*\bPIVOT\b.*",
    StatementType.CREATE: r"\s*CREATE\s+(OR\s+REPLACE\s+)?TEMP(ORARY)?\s.*",
    StatementType.ATTACH: r".*\(\s*READ_ONLY\s*\)[\s;]*",
    StatementType.PRAGMA: r"\s*PRAGMA\s+(table_info|show_tables|database_size|version)\b.*",
}
_EXPLAIN = re.compile(r"\s*EXPLAIN\s+(ANALYZE\s+)?", re.IGNORECASE)
_WRITING_WORD = re.compile(r"\s*(--.*\n|\s)*(COPY|EXPORT|EXPLAIN|/\*)", re.IGNORECASE)


def reading_statements(cursor: duckdb.DuckDBPyConnection, sql: str) -> list[duckdb.Statement]:
    statements = cursor.extract_statements(sql)
    for statement in statements:
        text, form = statement.query, _ALLOWED_FORMS.get(statement.type)
        if explain := _EXPLAIN.match(text):
            reading_statements(cursor, text[explain.end() :])
        elif statement.type not in _HARMLESS and (
            not form
            or not re.fullmatch(form, text, re.IGNORECASE | re.DOTALL)
            or _WRITING_WORD.match(text)
        ):
            raise QueryError(
                f"The store is read-only here, so {text.strip()[:60]!r} is refused. Allowed are "
                "queries, CREATE TEMP and ATTACH ... (READ_ONLY). For the rest, open the file in "
                "a DuckDB client."
            )
    return statements


@contextmanager
def run_query(
    snapshot: Snapshot, sql: str, parameters: Parameters | None, tables: Mapping[str, Any]
) -> Iterator[duckdb.DuckDBPyRelation]:
    """The last statement's result. Tables and temporary objects last only for this call."""
    try:
        with closing(snapshot.new_cursor()) as cursor:
            for name, table in tables.items():
                if name.lower() in PUBLIC_TABLES:
                    raise QueryError(
                        f"The name {name!r} would hide the store's own table. Pick another."
                    )
                cursor.register(name, table)
            statements = reading_statements(cursor, sql)
            if not statements:
                raise QueryError("The SQL is empty. Try: SELECT * FROM ngrams_1 LIMIT 10")
            for statement in statements[:-1]:
                cursor.execute(statement)
            result = cursor.sql(statements[-1].query, params=parameters)
            yield cursor.sql("SELECT true AS done") if result is None else _with_narrow_sums(result)
    except duckdb.Error as error:
        raise QueryError(str(error)) from None


def _with_narrow_sums(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """A sum of counts is a 128-bit integer, which pandas would turn into a float."""
    is_wide = [kind.id == "hugeint" for kind in result.types]
    if not any(is_wide):
        return result
    columns = (
        duckdb.SQLExpression(f"#{i}::BIGINT" if wide else f"#{i}").alias(name)
        for i, (name, wide) in enumerate(zip(result.columns, is_wide, strict=True), 1)
    )
    return result.select(*columns)


def make_engine(snapshot: Snapshot) -> "sqlalchemy.Engine":
    import sqlalchemy
    from duckdb_sqlalchemy import ConnectionWrapper

    engine = sqlalchemy.create_engine(
        "duckdb://",
        creator=lambda: ConnectionWrapper(snapshot.new_cursor()),
        poolclass=sqlalchemy.NullPool,
    )

    @sqlalchemy.event.listens_for(engine, "before_cursor_execute")
    def refuse_writes(_connection: Any, _cursor: Any, statement: str, *_: Any) -> None:
        try:
            reading_statements(snapshot.cursor, statement)
        except duckdb.ParserException as error:
            raise QueryError(str(error)) from None

    return engine
