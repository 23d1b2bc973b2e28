"""What must happen once happens once, and goes on when its node has gone."""

import time

from tests.sinks.chat_services import WebhookReceiver
from tests.support.flows import FAIL, MEND, task
from tests.support.service import eventually


async def test_a_change_in_a_stream_starts_one_run(node):
    a, b = await node("a"), await node("b")
    await b.sql("""
        CREATE TABLE source (x TEXT); CREATE STREAM s ON TABLE source;
        CREATE TASK copy WHEN stream_has_data('s') AS INSERT INTO t SELECT x FROM s;
        INSERT INTO source VALUES ('first')""")
    await b.runs("copy")
    await a.stop()
    await b.sql("INSERT INTO source VALUES ('second')")
    assert [run["status"] for run in await b.runs("copy", 2)] == ["SUCCEEDED"] * 2
    assert await b.column("SELECT x FROM t") == ["first", "second"]


async def test_a_flow_that_keeps_failing_on_two_nodes_raises_one_alert(node):
    with WebhookReceiver(time.time) as hook:
        a, b = [await node(name, more=hook.toml("ops")) for name in "ab"]
        await a.sql(task("f NOTIFY = (ops)", FAIL))
        for name in "abab":
            await b.sql(f"ALTER TASK f SET NODE = {name}")
            await b.run("f")
        await eventually(lambda: hook.types)
        await a.stop()
        await b.sql(f"{MEND}; EXECUTE TASK f AWAIT")
        await eventually(lambda: len(hook.types) > 1)
        assert hook.types == ["run.failed", "run.recovered"]
