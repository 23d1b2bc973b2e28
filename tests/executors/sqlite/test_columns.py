"""The types of a query's columns, which SQLite does not always declare."""

import pytest

from engine.model.errors import WarehouseError
from engine.warehouse.types import Kind


@pytest.fixture
def dialect():
    return "sqlite"


@pytest.mark.parametrize(
    ("declared", "values", "kind"),
    [
        ("", "('a')", Kind.TEXT),
        ("", "(1), (NULL)", Kind.INTEGER),
        ("BLOB", "('a'), (1)", Kind.TEXT),
        ("BLOB", "('a'), (x'00')", Kind.BINARY),
        ("BLOB", "(NULL)", Kind.BINARY),
        ("NUM", "(1), (1.5)", Kind.FLOAT),
    ],
)
async def test_a_column_that_takes_any_value_has_the_kind_of_those_it_holds(
    connection, declared, values, kind
):
    await connection.execute(f"CREATE TABLE t (v {declared})")
    await connection.execute(f"INSERT INTO t VALUES {values}")
    [(_, column)] = await connection.bulk.columns("SELECT v FROM t")
    assert column.kind is kind


async def test_a_union_of_text_and_numbers_is_text(connection):
    await connection.execute("CREATE TABLE t (name TEXT, n INTEGER)")
    await connection.execute("INSERT INTO t VALUES ('a', 1)")
    [(_, column)] = await connection.bulk.columns("SELECT name FROM t UNION ALL SELECT n FROM t")
    assert column.kind is Kind.TEXT


async def test_a_query_that_fails_does_not_keep_tables_from_being_renamed(connection):
    await connection.execute("CREATE TABLE t (v)")
    with pytest.raises(WarehouseError, match="no such table"):
        await connection.bulk.columns("SELECT * FROM missing")
    await connection.execute("ALTER TABLE t RENAME TO u")
    assert await connection.fetch("SELECT count(*) FROM u") == [(0,)]
