"""The warehouse goes away during an export, or during its commit."""

import asyncio

import pytest

from engine.model.errors import ConnectionLost
from tests.exporting.outbox import STAGE, Outbox, numbers
from tests.support.marks import on_mysql, on_servers
from tests.support.proxy import proxied
from tests.support.service import Served, eventually

pytestmark = pytest.mark.slow

EXPORT = "COPY INTO @out/a.csv FROM (SELECT id FROM changes)"


@pytest.fixture
async def proxy(request, dialect, address):
    server = request.getfixturevalue("mariadb" if dialect == "mysql" else "postgres")
    async with proxied(address, server.port) as opened:
        yield opened


@pytest.fixture
async def out(proxy, tmp_path):
    service = await Served(tmp_path, proxy.url, more=STAGE).start()
    await service.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE STREAM changes ON TABLE t;"
        f"INSERT INTO t VALUES (1); CREATE TASK x AS {EXPORT}"
    )
    yield Outbox(service)
    await service.stop()


@on_servers
@pytest.mark.parametrize("arrives", [True, False])
async def test_the_receipt_says_whether_a_file_appears(out, proxy, arrives):
    caught = proxy.catch_commit(b"a.csv")
    await out.sql("EXECUTE TASK x")
    link = await caught
    link.mute() if arrives else link.cut()
    [run] = await out.service.runs("x")
    outcome = run["status"], out.files(), await out.service.column("SELECT id FROM changes")
    assert outcome == (("SUCCEEDED", ["a.csv"], []) if arrives else ("FAILED", [], [1]))


@on_mysql
async def test_a_typed_commit_with_no_answer_keeps_the_hidden_file_and_names_it(out, proxy):
    caught = proxy.catch_commit(b"consumed_at =")
    typed = asyncio.create_task(out.sql(EXPORT))
    (await caught).mute()
    with pytest.raises(ConnectionLost, match="If the commit happened, rename") as failure:
        await typed
    [hidden] = out.files()
    assert hidden in failure.value.message
    assert out.text(hidden) == "id\n1\n"


@on_servers
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
async def test_a_result_that_is_cut_short_is_no_file(out, proxy, suffix):
    rows = f"SELECT a.n FROM ({numbers(10_000)}) AS a, ({numbers(10_000)}) AS b"
    typed = asyncio.create_task(out.sql(f"COPY INTO @out/a.{suffix} FROM ({rows})"))
    await eventually(out.files)
    proxy.cut_all()
    with pytest.raises(ConnectionLost):
        await typed
    assert out.files() == []
