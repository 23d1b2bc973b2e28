"""How this database's values and results reach a session."""

import re

from engine.executors.mysql.connection import MysqlConnection
from tests.support.marks import on_mysql
from tests.support.rewriter import rewriting


@on_mysql
async def test_values_as_the_mysql_client_shows_them(connection):
    await connection.execute("SET sql_mode = ''")
    await connection.execute(
        "CREATE TABLE t (a TIME(1), b TIME, c DATE, d FLOAT, e BIT(3), f YEAR)"
    )
    await connection.execute("INSERT INTO t VALUES ('-100:00:01.5', '24:00', 0, 0.1, 5, 2027)")
    assert (await connection.show("SELECT * FROM t", 1)).rows == [
        ("-100:00:01.500000", "24:00:00", "0000-00-00", 0.1, b"\x05", 2027)
    ]


@on_mysql
async def test_a_vector_comes_as_its_bytes(address, mariadb):
    def as_vector(data):  # in a column's description, the type follows the name and 7 bytes
        return re.sub(rb"(?s)(\x09embedding\x00\x0c.{6}).", b"\\1\xf2", data)

    async with rewriting(f"{address}?ssl-mode=DISABLED", mariadb.port, answers=as_vector) as url:
        connection = await MysqlConnection.open(url)
        result = await connection.show("SELECT X'0000803F' AS embedding", 1)
        await connection.close()
    assert result.rows == [(b"\x00\x00\x80\x3f",)]
