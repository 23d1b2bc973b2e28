"""Another node finishes an export whose own node went away just after the commit."""

import asyncio

import pytest

from engine.runs.attempts import body_run
from tests.exporting.outbox import files_in

pytestmark = pytest.mark.slow


async def test_the_node_that_takes_a_run_over_renames_its_file(node, tmp_path, monkeypatch):
    stage, committed = f'[stages.out]\nurl = "{tmp_path / "out"}"', asyncio.Event()

    async def stall(*args, **keywords):
        committed.set()
        await asyncio.Event().wait()

    first = await node("a", more=stage)
    with monkeypatch.context() as patch:
        patch.setattr(body_run, "publish", stall)
        await first.sql(
            "INSERT INTO t VALUES ('once');"
            "CREATE TASK x AS BEGIN COPY INTO @out/a.csv FROM t; DELETE FROM t; END; EXECUTE TASK x"
        )
        await committed.wait()
    second = await node("b", more=stage)
    assert "a.csv" not in files_in(tmp_path / "out")
    await first.stop()
    assert (await second.runs("x"))[0]["status"] == "SUCCEEDED"
    assert files_in(tmp_path / "out") == ["a.csv"]
    assert (tmp_path / "out" / "a.csv").read_text() == "x\nonce\n"
