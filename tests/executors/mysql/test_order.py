"""A bulk read keeps its query's order, although it selects from that query."""

import pytest

from engine.model.errors import HeadraceError
from engine.warehouse.bulk import Raw

ROWS = 300


@pytest.fixture
async def ragged(connection):
    """Rows of very different sizes, which MariaDB shuffles in a temporary table."""
    await connection.execute("CREATE TABLE k (id INT PRIMARY KEY, n INT, f FLOAT, v TEXT)")
    rows = (f"({n}, {n * 7 % ROWS}, 0.5, repeat('x', {n * 977 % 3000}))" for n in range(ROWS))
    await connection.execute(f"INSERT INTO k VALUES {', '.join(rows)}")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM k ORDER BY id DESC",
        "SELECT id, f, v, v FROM k ORDER BY 2, 1 DESC LIMIT 250",
        "SELECT id, f, v, -n AS n FROM k ORDER BY `N`",
        "SELECT id, f, v FROM k ORDER BY k.n % 7 DESC, n ASC",
        "SELECT id, f, v, -id AS x FROM k ORDER BY x % 3, n",
        "SELECT id, f, v FROM k GROUP BY id ORDER BY sum(n)",
        "SELECT DISTINCT k.* FROM k ORDER BY k.n",
        "SELECT DISTINCT id, f, v, concat(n, '') AS x FROM k ORDER BY CONCAT(n,'')",
        "SELECT id, f, v FROM k UNION ALL SELECT id + 500, f, v FROM k ORDER BY -id",
        "WITH w AS (SELECT * FROM k ORDER BY id) SELECT id, f, v FROM w ORDER BY n -- last",
        "(SELECT id, f, v FROM k USE INDEX FOR ORDER BY (PRIMARY) ORDER BY n)",
    ],
)
async def test_rows_come_in_the_order_of_their_query(connection, ragged, query):
    expected = [row[0] for row in (await connection.show(query, 2 * ROWS)).rows]
    assert expected != sorted(expected)
    async with connection.bulk.read(query) as stream:
        rows = [row async for batch in stream for row in batch]
    assert [row[0] for row in rows] == expected
    assert {len(row) for row in rows} == {len(stream.columns)}
    async with connection.bulk.read_raw(query, stream.columns, Raw.LINES) as chunks:
        lines = b"".join([chunk async for chunk in chunks]).splitlines()
    assert [int(line.partition(b"\t")[0]) for line in lines] == expected


async def test_a_variable_numbers_the_rows_in_their_order(connection, ragged):
    await connection.execute("SET @place = -1")
    query = "SELECT @place := @place + 1, n, f, v FROM k ORDER BY n"
    async with connection.bulk.read(query) as stream:
        rows = [row[:2] async for batch in stream for row in batch]
    assert rows == [(n, n) for n in range(ROWS)]


async def test_an_order_that_cannot_be_kept_is_refused(connection, ragged):
    query = "SELECT DISTINCT f, v FROM k ORDER BY k.n"
    cause = r"order of k\.n\. Select it" if connection.is_mariadb else "incompatible with DISTINCT"
    with pytest.raises(HeadraceError, match=cause):
        async with connection.bulk.read(query):
            pass
