"""The driver parses all that it holds in one step, so it must never hold much."""

import asyncio

import pytest
import trustme
import uvloop

from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.wire import AHEAD_BYTES
from engine.warehouse.rows import Rows
from tests.support.mariadb import running_mariadb

pytestmark = pytest.mark.slow

ROWS = (
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150)"
    " SELECT repeat('x', 200) FROM n a, n b"
)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    with running_mariadb(options=[f"--ssl-cert={pem}", f"--ssl-key={pem}"]) as server:
        yield server.new_database()


@pytest.mark.parametrize("mode", ["DISABLED", "REQUIRED"])
@pytest.mark.parametrize("loop", [None, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def test_a_long_row_comes_whole_and_short_ones_a_few_at_a_time(url, mode, loop):
    async def fetch():
        connection = await MysqlConnection.open(f"{url}?ssl-mode={mode}")
        wire, held = connection._wire, []

        class Watched(Rows):
            def add(self, raw, size):
                held.append(wire._driver._proto.length)
                super().add(raw, size)

        try:
            [(text,)] = await connection.fetch("SELECT repeat('x', 3000000)")
            assert text == "x" * 3_000_000
            assert len((await wire.ask(ROWS, Watched)).rows) == 150 * 150
            assert max(held) <= 2 * AHEAD_BYTES
            assert wire._driver._transport.is_reading()
        finally:
            await connection.close()

    with asyncio.Runner(loop_factory=loop) as runner:
        runner.run(fetch())
