"""A database that only workers reach is audited as fully as one that the service reaches."""

import sqlite3
from contextlib import closing

import pytest

from engine.executors.sqlite.capture import audit
from engine.model.names import Name
from engine.streams import registry
from tests.support.marks import on_sqlite


@pytest.mark.slow
@on_sqlite
async def test_a_blob_that_is_written_in_place_is_noticed(remote, connection, address):
    async def audited():
        async with remote.service.env.warehouse("main").connect() as borrowed:
            assert borrowed.is_remote
            await audit.audit(registry.capture_of(borrowed, Name("s")), again=True)
        return (await registry.get(registry.capture_of(connection, Name("s")), "s")).layout.gap

    await connection.execute("PRAGMA journal_mode = WAL")
    await connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, b BLOB)")
    await remote.sql("CREATE STREAM s ON TABLE t")
    await connection.execute("INSERT INTO t VALUES (1, zeroblob(1000))")
    assert not await audited()
    with closing(sqlite3.connect(address)) as app, app.blobopen("t", "b", 1) as blob:
        blob[900] = 1
    assert "no trigger firing" in await audited()
